"""What tables call their columns, best name first, and what to do where two could hold the same thing."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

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
    r"|type|format|path|file|dir|config|correct|is|n|num|gt|true|gold|ref|reference|expected|target)(_|$)"
)


def is_reference(name: str) -> bool:
    return name in ("answer", *_REFERENCE.split())


def is_named_reply(name: str) -> bool:
    return name in REPLY.split()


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
                names = row.own_name("answer"), row.own_name(rival)
                error = LacksColumns(
                    f"{row.source}, {row.place}: the columns {names[0]} ({taken[:30]!r}) and {names[1]} "
                    f"({other[:30]!r}) could both hold the {what}. Keep one."
                )
                error.first = role
                raise error
        yield row
