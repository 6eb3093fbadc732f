"""The share of a question's keywords that an answer holds. No benchmark defines this officially."""

from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows
from evaluator.reading.words import words


def _phrase(text: str) -> str:
    return f" {' '.join(words(text))} "


class KeywordRecall(Metric):
    name, title, version = "keyword_recall", "Keyword recall", 2

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        """A question without keywords is left out."""
        rows = np.zeros((len(items), 2))
        for row, item, answer in zip(rows, items, answers, strict=True):
            if keywords := {_phrase(keyword) for keyword in item.keywords}:
                reply = _phrase(answer.text)
                row[:] = sum(keyword in reply for keyword in keywords) / len(keywords), 1
        return rows
