"""Visual question answering: one text for each question."""

from evaluator.items import Answer
from evaluator.kinds.base import TaskKind
from evaluator.limits import Limits


def checked_text(value: object, limits: Limits) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {'null' if value is None else type(value).__name__}")
    if len(value) > limits.answer_characters:
        raise ValueError(f"has {len(value):,} characters, and the limit is {limits.answer_characters:,}")
    return value


class Answers(TaskKind):
    name = "answers"
    columns: tuple[str, ...] = ("question",)

    def answer(self, value: object, limits: Limits) -> Answer:
        return checked_text(value, limits)
