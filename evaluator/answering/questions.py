"""From a row of a script's inputs to what a model is asked."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..reading.chosen import answer_in, chosen_letter
from ..reading.replies import final_answer
from .settings import Asking

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_IMAGE_MARK = re.compile(r"(?i)<\|?/?(?:image|img|video)(?:[ _]?(\d+)|_pad)?\|?>|<start_of_image>|\[IMG\]")
_Lines = Sequence[Mapping[str, Any]]
_USUAL_OPEN: _Lines = ({"text": "{question}"}, {"text": "Answer briefly."})
_USUAL_CHOICE: _Lines = (
    {"text": "{question}"},
    {"text": "{options}"},
    {"text": "Answer with one letter: {letters}."},
)


@dataclass(frozen=True)
class Question:
    # Names what is shown. Questions that show the same have the same.
    scan: Hashable
    prompt: str
    # The question alone, for a model that follows no instruction.
    bare: str
    # By letter.
    options: Mapping[str, str]
    # The only answers to a closed question. Empty for an open one.
    allowed: Sequence[str]
    # The row's, by which tools know it.
    index: int = 0

    def lacks_answer(self, reply: str) -> bool:
        """Whether it is closed, and the reply states none of its answers."""
        if self.options:
            return not chosen_letter(reply, self.options)
        text = final_answer(reply)
        is_named = [re.search(rf"(?i)(?<!\w){re.escape(answer)}(?!\w)", text) for answer in self.allowed]
        return bool(self.allowed) and not any(is_named)

    def answer(self, reply: str) -> str:
        """What is handed in: the option's letter, or else the reply without its thinking."""
        return answer_in(reply, self.options)


def question_of(row: Mapping[str, Any], asking: Asking, scan: Hashable) -> Question:
    """A line of the prompt is left out where its `when` does not hold, or the row lacks what it names."""
    options = row.get("options") or {}
    values = _values(row, asking)
    lines, allowed = [], list(options)
    for line in asking.prompt or (_USUAL_CHOICE if options else _USUAL_OPEN):
        conditions = line.get("when", {}).items()
        if any(values.get(name, "").casefold() != wanted.casefold() for name, wanted in conditions):
            continue
        if all(values.get(name) for name in PLACEHOLDER.findall(line["text"])):
            lines.append(PLACEHOLDER.sub(lambda name: values[name[1]], line["text"]))
            allowed = allowed or list(line.get("allowed", ()))
    return Question(scan, "\n".join(lines), values["question"], options, allowed, row.get("index", 0))


def view_of(views: Sequence[str], wanted: str) -> str:
    """The one that the task asks for, where the case has it."""
    return wanted if wanted in views else next(iter(views), "")


def files_of(row: Mapping[str, Any], asking: Asking) -> tuple[str, ...]:
    """Those of the row's view. Each view is one file, but the last, which may have many frames."""
    if not row.keys() & {"file_name", "file_names"}:
        return ()
    names, views = row.get("file_names") or [row["file_name"]], row.get("views")
    if not isinstance(views, list) or not views:
        return tuple(names)
    position = views.index(view_of(views, asking.view))
    return tuple(names[position:] if position == len(views) - 1 else names[position : position + 1])


def _values(row: Mapping[str, Any], asking: Asking) -> dict[str, str]:
    values = {name: _text(value) for name, value in row.items()}
    # Data sets mark the image's place as LLaVA does, and the processor adds its own mark.
    question = _IMAGE_MARK.sub(lambda mark: f" image {mark[1]} " if mark[1] else "", values["question"])
    options, views = row.get("options") or {}, row.get("views")
    # Some benchmarks have the options in the question already.
    listed = [f"{letter}. {text}" for letter, text in options.items() if f"{letter}: {text}" not in question]
    return values | {
        "question": question.strip(),
        "options": "\n".join(listed),
        "letters": ", ".join(options),
        "view": view_of(views, asking.view) if isinstance(views, list) else "",
    }


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else str(value)
