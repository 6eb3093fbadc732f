"""What tables call their columns, best name first, and what to do where two could hold the same thing."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from evaluator.items import Item
from evaluator.tables.rows import LacksColumns, Row

IMAGE = (
    "image image_path img_path file_name filename file image_name img_name image_file img figure_path images "
    "image_paths image_names image_files file_names file_path filepath video video_path dicom dicom_path path"
)
IMAGE_ID = "img_id image_id imageid image_ids img_ids"
_KEY = "qid question_id id key uid sample_id index idx"
_REFERENCE = (
    "reference_answer reference references ground_truth gt gt_answer correct_answer true_answer gold_answer"
)
REPLY = (
    "prediction pred pred_answer predicted_answer response output model_output model_pred model_answer "
    "model_response generated_answer generated_text generation completion reply predictions answer text"
)
QUESTIONS = {
    "key": _KEY,
    "image": IMAGE,
    "image_id": IMAGE_ID,
    "question": "question questions query question_text",
    "answer": f"answer answers {_REFERENCE} label labels answer_label correct_option gold target",
    "options": "options choices",
    "keywords": "keywords eval_keywords",
    "question_type": "question_type type category question_class question_category q_type",
}
PREDICTIONS = {"key": _KEY, "image": f"{IMAGE_ID} {IMAGE}", "question": "question", "answer": REPLY}
_LIKE_A_REPLY = re.compile(r"pred|output|respon|reply|generat|completion|hypothes|(^|_)(answer|ans)$")
_ABOUT_A_REPLY = re.compile(
    r"(^|_)(id|ids|idx|len|length|tokens?|time|ms|seconds|score|probs?|probability|logprobs?|logits|conf|confidence"
    r"|type|format|path|file|dir|config|correct|is|n|num|gt|true|gold|ref|reference|expected|target|at|date|by|version"
    r"|explanation|reason|reasoning|rationale|evidence)(_|$)"
)


def is_reference(name: str) -> bool:
    return name in ("answer", *_REFERENCE.split())


def is_named_reply(name: str) -> bool:
    # `text` is as often the question.
    return name != "text" and name in REPLY.split()


def may_be_reply(name: str) -> bool:
    return is_named_reply(name) or bool(_LIKE_A_REPLY.search(name) and not _ABOUT_A_REPLY.search(name))


def unambiguous(
    rows: Iterable[Row], could_hold: Callable[[str], bool], role: str, what: str
) -> Iterator[Row]:
    """Refuses a row in which another column could hold the answer, and says something else."""
    layout: Mapping[str, str] | None = None
    rivals: list[str] = []
    for row in rows:
        if row.names is not layout:
            layout = row.names
            rivals = [ours for name, ours in layout.items() if ours not in QUESTIONS and could_hold(name)]
        for rival in rivals:
            other, taken = (str(row.cells.get(name) or "").strip() for name in (rival, "answer"))
            if other and other != taken:
                raise _ambiguity(row, rival, role, what)
        yield row


class CopyCheck:
    """An `answer` that is the reference in every row, beside an unknown column of texts, may be a copy."""

    def __init__(self, items: Sequence[Item], reference_names: Sequence[str]) -> None:
        self._items, self._names = {item.key: item for item in items}, reference_names
        self._all_copies = True
        self._suspect: tuple[Row, str] | None = None

    def see(self, row: Row, key: str, reply: str) -> None:
        name, item = row.own_name("answer"), self._items.get(key)
        self._all_copies = (
            self._all_copies and name in ("answer", *self._names) and bool(item and reply in item.references)
        )
        if not (self._all_copies and item) or self._suspect:
            return
        known = {*QUESTIONS, *(item.inputs if name == "answer" else ())}
        told = (reply, key, item.image_key, item.inputs.get("question"))
        for column, value in row.cells.items():
            is_text = type(value) is str and re.search(r"[^\W\d]", value)
            is_new = is_text and value.strip() not in told
            if is_new and column not in known and not _ABOUT_A_REPLY.search(column):
                self._suspect = row, column

    def refuse_if_all(self) -> None:
        if self._all_copies and self._suspect:
            raise _ambiguity(*self._suspect, "prediction", "reply")


def _ambiguity(row: Row, rival: str, role: str, what: str) -> LacksColumns:
    one, other = (
        f"{row.own_name(name)} ({str(row.cells.get(name) or '')[:30]!r})" for name in ("answer", rival)
    )
    error = LacksColumns(
        f"{row.source}, {row.place}: the columns {one} and {other} could both hold the {what}. Keep one."
    )
    error.first = role
    return error
