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
from evaluator.metrics.vqa_med_words import STOP_WORDS
from evaluator.metrics.words import Tokens, essence

_DOUBT = (
    r"maybe|perhaps|possibly|probably|may|might|could|unsure|not sure|unclear|uncertain|cannot|can't|unable"
)
_HEDGE = re.compile(rf"(?i)\b(?:or|either|{_DOUBT})\b|或|可能|也许|无法")
# After a plain yes or no, only what takes it back counts.
_PLAIN_START = re.compile(rf"(?i)(?:yes|no)\b(?!\W*(?:or|and|but|likely|{_DOUBT})\b)")
_NEGATIONS = {
    *(
        "no",
        "not",
        "without",
        "never",
        "neither",
        "nor",
        "non",
        "t",
        "absent",
        "negative",
        "ruled",
        "unlikely",
    ),
    *("excluded", "except", "but", "<", ">", "<=", ">=", "不", "没", "无"),
}
_FILLERS = STOP_WORDS | {
    "image",
    "picture",
    "scan",
    "shows",
    "shown",
    "seen",
    "visible",
    "appears",
    "located",
}
_LONGEST_ANSWER = 8
# More words than this, beyond the question's and the reference's, make a list of guesses.
_MOST_FURTHER_WORDS = 4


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
        return _decision(reply, question) in map(yes_or_no, item.references)
    if _HEDGE.search(said) or "?" in said or words == question:
        return False
    return any(_only_says(words, reference, question, known) for reference in item.references)


def _decision(reply: str, question: Tokens) -> str:
    """Yes, no, or nothing."""
    said, given = final_answer(reply), yes_or_no(reply)
    if _PLAIN_START.match(said):
        return given
    if _HEDGE.search(said) or "likely" in said or "?" in said:
        return ""
    words = essence(said.partition(".")[0])
    if not said.isascii() or len(words) < 2 or "yes" in words:
        return given
    # "There is a fracture" and "There is no fracture" answer only a question about a fracture.
    about = set(words) - _FILLERS - _NEGATIONS
    if not about or not about <= set(question) or "there" not in words + question:
        return ""
    return (
        "no" if _NEGATIONS.intersection(words) else "yes" * ("there" in words and question[:2] != words[:2])
    )


def _only_says(words: Tokens, reference: str, question: Tokens, known: set[Tokens]) -> bool:
    """It holds each label, and what is left neither denies that nor is another row's answer."""
    rest: list[str] = list(words)
    for label in sorted(map(essence, labels(reference.replace(", ", ";"))), key=len, reverse=True):
        at = next((at for at in range(len(rest)) if tuple(rest[at : at + len(label)]) == label), None)
        if at is None:
            return False
        rest[at : at + len(label)] = [""]
    # A question that offers alternatives does not excuse repeating them.
    asked = set() if {"or", "还"}.intersection(question) else set(question)
    if (
        sum(word not in (*question, "") and word not in _FILLERS and word.isascii() for word in rest)
        > _MOST_FURTHER_WORDS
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
        is_closed = is_yes_or_no(reference) or re.match(r"(?i)(yes|no)[,.]", reference)
        if not is_closed or yes_or_no(reference) != self._truth:
            return None
        if item.inputs.get("options"):
            return _is_right(item, answer.text, set())
        return _decision(answer.text, essence(item.inputs.get("question") or "")) == self._truth
