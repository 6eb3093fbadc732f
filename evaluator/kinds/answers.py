"""Visual question answering: one text for each question."""

from functools import lru_cache

from evaluator.items import Answer
from evaluator.kinds.base import TaskKind
from evaluator.kinds.faults import BadValue, Fault
from evaluator.limits import Limits

# Replies repeat, and a large run then holds each once.
_shared_answer = lru_cache(maxsize=4096)(Answer)


def checked_text(value: object, limits: Limits) -> str:
    if not isinstance(value, str):
        raise BadValue(
            Fault.NOT_TEXT, f"must be text, not {'null' if value is None else type(value).__name__}"
        )
    if len(value) > limits.answer_characters:
        raise BadValue(
            Fault.TOO_LONG, f"has {len(value):,} characters, and the limit is {limits.answer_characters:,}"
        )
    return value


class Answers(TaskKind):
    name = "answers"
    title = "Answers in words"
    columns: tuple[str, ...] = ("question",)
    takes_models = True

    def answer(self, value: object, limits: Limits) -> Answer:
        return _shared_answer(checked_text(value, limits))
