"""Question generation: a list of questions for each image."""

from evaluator.items import Answer
from evaluator.kinds.answers import checked_text
from evaluator.kinds.base import TaskKind
from evaluator.kinds.faults import BadValue, Fault
from evaluator.limits import Limits


class Questions(TaskKind):
    name = "questions"
    title = "Questions written for an image"
    light_starter = "questions"
    columns = ()

    def answer(self, value: object, limits: Limits) -> Answer:
        given = value if isinstance(value, list | tuple) else [value]
        # Blank ones stay: officially they match a reference that is all stop words.
        questions = tuple(checked_text(text, limits) for text in given)
        if not any(map(str.strip, questions)):
            raise BadValue(Fault.QUESTION_COUNT, "holds no question")
        if len(questions) > limits.candidates:
            raise BadValue(
                Fault.QUESTION_COUNT,
                f"holds {len(questions):,} questions, and the limit is {limits.candidates:,}",
            )
        return Answer(" ".join(questions), questions)
