"""DeepTumorVQA's free-form answers, read as they are meant."""

from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows
from evaluator.metrics.deeptumor import relative_error, threshold_accuracy
from evaluator.metrics.deeptumor_types import answer_type
from evaluator.metrics.readings import number_in, yes_or_no
from evaluator.metrics.words import essence


class TypedAccuracy(Metric):
    name, title = "typed_accuracy", "Typed accuracy"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        cases: dict[tuple[str, tuple[str, ...], str], int] = {}
        case_of_item = [
            cases.setdefault((item.first_group("question_subtype"), item.references, answer.text), len(cases))
            for item, answer in zip(items, answers, strict=True)
        ]
        scores = [
            max([_score(subtype, one, reply) for one in references]) for subtype, references, reply in cases
        ]
        return np.column_stack([np.array(scores, float)[case_of_item], np.ones(len(items))])


def _score(subtype: str, reference: str, reply: str) -> float:
    kind = answer_type(subtype, reference)
    if kind == "numeric" and (wanted := number_in(reference)) is not None:
        return threshold_accuracy(relative_error(number_in(reply), wanted))
    if kind == "binary" and (truth := yes_or_no(reference)):
        return yes_or_no(reply) == truth
    return bool(given := essence(reply)) and given == essence(reference)
