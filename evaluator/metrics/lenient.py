"""Metrics for short references, which models answer in sentences."""

import re
from collections import Counter
from collections.abc import Sequence

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric, Metric, Rows, mean_rows
from evaluator.metrics.chosen import chosen_letter
from evaluator.metrics.labels import labels
from evaluator.metrics.overlap import BestPair
from evaluator.metrics.readings import is_yes_or_no, yes_or_no
from evaluator.metrics.replies import final_answer
from evaluator.metrics.words import Tokens, essence

_HEDGE = re.compile(
    r"(?i)\b(?:or|either|maybe|perhaps|possibly|may|might|could|unsure|not sure|unclear|uncertain"
    r"|cannot|can't|unable)\b|或|可能|也许|无法"
)
_NEGATIONS = {"no", "not", "without", "never", "neither", "nor", "non", "t", "absent", "不", "没", "无"}
_LONGEST_ANSWER = 8
# More words than this beyond the question's and the reference's make a list of guesses.
_MOST_FURTHER_WORDS = 12


def leniently_right(items: Sequence[Item], answers: Sequence[Answer]) -> list[bool]:
    known = {
        essence(label)
        for item in items
        if not is_yes_or_no(item.references[0])
        for label in labels(item.references[0])
    }
    return [_is_right(item, answer.text, known) for item, answer in zip(items, answers, strict=True)]


def _is_right(item: Item, reply: str, known: set[Tokens]) -> bool:
    if options := item.inputs.get("options"):
        return chosen_letter(reply, options) in item.references
    said, question = final_answer(reply), essence(item.inputs.get("question") or "")
    words = essence(said)
    if words and (words in map(essence, item.references) or labels(reply) in map(labels, item.references)):
        return True
    if is_yes_or_no(item.references[0]):
        first_sentence = re.split(r"[.!\n]", said)[0]
        return not _HEDGE.search(first_sentence) and yes_or_no(reply) in map(yes_or_no, item.references)
    if _HEDGE.search(said) or "?" in said:
        return False
    return any(_only_says(words, reference, question, known) for reference in item.references)


def _only_says(words: Tokens, reference: str, question: Tokens, known: set[Tokens]) -> bool:
    """It holds each label, and what is left neither denies that nor is another row's answer."""
    rest: list[str] = list(words)
    for label in sorted(map(essence, labels(reference)), key=len, reverse=True):
        at = next((at for at in range(len(rest)) if tuple(rest[at : at + len(label)]) == label), None)
        if at is None:
            return False
        rest[at : at + len(label)] = [""]
    # A question that offers alternatives does not excuse repeating them.
    asked = set() if {"or", "还"}.intersection(question) else set(question)
    if (
        sum(word not in question for word in rest) > _MOST_FURTHER_WORDS
        or _NEGATIONS.intersection(rest) - asked
    ):
        return False
    phrases = (tuple(rest[at : at + n]) for at in range(len(rest)) for n in range(1, _LONGEST_ANSWER + 1))
    return not any(phrase in known and not asked.issuperset(phrase) for phrase in phrases)


class LenientAccuracy(Metric):
    name, title = "lenient_accuracy", "Lenient accuracy"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        return mean_rows(leniently_right(items, answers))


class TokenOverlap(BestPair):
    def __init__(self, *, counts_length: bool) -> None:
        self._counts_length = counts_length
        self.name, self.title = (
            ("token_f1", "Token F1") if counts_length else ("token_recall", "Token recall")
        )

    def pair_score(self, candidate: str, reference: str) -> float:
        ours, theirs = Counter(essence(candidate)), Counter(essence(reference))
        both = (ours & theirs).total()
        return both and both / (
            (ours.total() + theirs.total()) / 2 if self._counts_length else theirs.total()
        )


class Screening(MeanMetric):
    """Of the rows whose reference is yes, or no, the share that are answered so."""

    def __init__(self, truth: str) -> None:
        self._truth, self.name = truth, "sensitivity" if truth == "yes" else "specificity"
        self.title = self.name.capitalize()

    def item_score(self, item: Item, answer: Answer) -> float | None:
        reference = (item.inputs.get("options") or {}).get(item.references[0], item.references[0])
        if not is_yes_or_no(reference) or yes_or_no(reference) != self._truth:
            return None
        return _is_right(item, answer.text, set())
