"""How well generated questions match an image's own, by what they ask about."""

from functools import lru_cache

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric
from evaluator.metrics.benchmarks.vqa_med import stemmer
from evaluator.metrics.benchmarks.vqa_med_words import STOP_WORDS
from evaluator.metrics.texts.rouge import subsequence_f1
from evaluator.reading.words import Tokens, words

_EMPTY_WORDS = STOP_WORDS - {"no", "not", "where"}


@lru_cache(maxsize=8192)
def _content(text: str) -> Tokens:
    own = words(text)
    return tuple(stemmer().stem(word) for word in own if word not in _EMPTY_WORDS) or own


class QuestionF1(MeanMetric):
    """Questions are paired one to one, so neither a padded list nor a repeated question gains."""

    name, title = "question_f1", "Question F1"

    def item_score(self, item: Item, answer: Answer) -> float:
        from scipy.optimize import linear_sum_assignment

        ours, theirs = (
            [_content(text) for text in answer.texts if text.strip()],
            list(map(_content, item.references)),
        )
        likeness = np.array(
            [[subsequence_f1(question, other) for other in theirs] for question in ours], ndmin=2
        )
        return float(
            2 * likeness[linear_sum_assignment(likeness, maximize=True)].sum() / (len(ours) + len(theirs))
        )
