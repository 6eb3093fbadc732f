"""DeepTumorVQA's free-form answers, read as they are meant."""

from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows
from evaluator.metrics.benchmarks.deeptumor import distinct_cases, relative_error, threshold_accuracy
from evaluator.metrics.benchmarks.deeptumor_types import answer_type
from evaluator.reading.decisions import stated_decision
from evaluator.reading.quantities import quantity_in
from evaluator.reading.words import essence


class TypedAccuracy(Metric):
    name, title = "typed_accuracy", "Typed accuracy"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        cases, case_of_item = distinct_cases(items, answers)
        scores = [
            max([_score(subtype, reference, reply) for reference in references])
            for subtype, references, reply in cases
        ]
        return np.column_stack([np.array(scores, float)[case_of_item], np.ones(len(items))])


def _score(subtype: str, reference: str, reading: str) -> float:
    kind = answer_type(subtype, reference)
    if kind == "numeric" and (wanted := quantity_in(reference)):
        given = quantity_in(reading)
        return threshold_accuracy(relative_error(given.values[0] if given else None, wanted.values[0]))
    if kind == "binary" and (truth := stated_decision(reference)):
        return stated_decision(reading) == truth
    words = essence(reading)
    return bool(words) and words == essence(reference)
