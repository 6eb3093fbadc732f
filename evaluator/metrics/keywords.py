"""The share of a question's keywords that an answer holds. No benchmark defines this officially."""

import re
from collections.abc import Sequence

import numpy as np

from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows


def _words(text: str) -> str:
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", text.casefold())))


class KeywordRecall(Metric):
    name, title = "keyword_recall", "Keyword recall"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        """A question without keywords is left out."""
        rows = np.zeros((len(items), 2))
        for row, item, answer in zip(rows, items, answers, strict=True):
            if keywords := {_words(keyword) for keyword in item.keywords}:
                reply = _words(answer.text)
                row[:] = sum(keyword in reply for keyword in keywords) / len(keywords), 1
        return rows
