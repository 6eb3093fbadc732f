"""Reading an option's letter from a reply with care, which the benchmarks' own readers do not."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric, one_text

_MARKED_LETTER = (
    re.compile(r"\W*+([A-Za-z])\W*+\Z"),
    re.compile(r"(?i:\b(?:answer|option|choice)(?: is)?)\W++([A-Z])\b(?! or [A-Z]\b)"),
    re.compile(r"\A\W*+([A-Z])[.):,]"),
)


def without_thinking(reply: str) -> str:
    kept = []
    while "<think>" in reply:
        before, _, rest = reply.partition("<think>")
        kept.append(before)
        reply = rest.partition("</think>")[2]
    return "".join([*kept, reply]).strip()


@lru_cache(maxsize=4096)
def stated_letter(reply: str) -> str:
    """The letter that a reply plainly gives, or nothing."""
    reply = without_thinking(reply)
    bare, named, leading = _MARKED_LETTER
    found = bare.match(reply) or named.search(reply) or leading.match(reply)
    return found[1].upper() if found else ""


def misreading(answers: Sequence[Answer], official: Callable[[str], str]) -> str | None:
    """A warning where a benchmark's reader takes another letter than the reply states."""
    replies = Counter(map(one_text, answers))
    wrong = [reply for reply in replies if official(reply) != stated_letter(reply)]
    if not wrong:
        return None
    return (
        f"The official reader takes {sum(map(replies.__getitem__, wrong))} of {len(answers)} replies "
        "for a letter not stated: "
        f"{wrong[0][:60]!r} counts as {official(wrong[0]) or 'no answer'}. Reply with the bare letter."
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").split()).rstrip(".")


def chosen_letter(reply: str, options: Mapping[str, str]) -> str:
    """The option that a reply gives by its letter or its text, or nothing."""
    if stated := stated_letter(reply):
        return stated if stated in options or not options else ""
    text = _plain(without_thinking(reply))
    return next((letter for letter, option in options.items() if text and _plain(option) == text), "")


class ChoiceAccuracy(MeanMetric):
    name, title = "choice_accuracy", "Choice accuracy"

    def item_score(self, item: Item, answer: Answer) -> float:
        return chosen_letter(one_text(answer), item.inputs.get("options") or {}) == item.references[0]
