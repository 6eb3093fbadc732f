"""Metrics for short references, which models answer in sentences."""

import re
from collections import Counter

from evaluator.items import Answer, Item
from evaluator.metrics.answers.labels import labels
from evaluator.metrics.answers.numeric import is_near
from evaluator.metrics.answers.overlap import BestPair
from evaluator.metrics.answers.terms import rivals_of, terms
from evaluator.metrics.base import MeanMetric
from evaluator.reading.decisions import is_yes_or_no, stated_decision
from evaluator.reading.quantities import in_digits, quantity_in
from evaluator.reading.words import essence

_DENIALS = {
    "no",
    "not",
    "without",
    "never",
    "neither",
    "nor",
    "non",
    "absent",
    "negative",
    "ruled",
    "unlikely",
}
_DENIALS |= {"excluded", "except", "but", "than", "<", ">", "<=", ">=", "不", "没", "无"}
_BETWEEN_GUESSES = re.compile(r"(?i)[,;/\n]|\b(?:and|or|vs|versus)\b|[和或]")
# More words than this, beyond the question's and the reference's, make a list of guesses.
_MOST_FURTHER_WORDS = 3
# In a script without spaces, each character is a word.
_CHARACTERS_A_WORD = 3


def is_leniently_right(item: Item, answer: Answer) -> bool:
    """`answer` has been read, so of a closed question it holds the decision alone."""
    reading, question = answer.text, str(item.inputs.get("question") or "")
    if reading in item.references:
        return True
    if not essence(reading) or is_yes_or_no(item.references[0]) or item.references[0] in _options(item):
        return False
    return any(_says(reading, reference, question) for reference in item.references)


def _options(item: Item) -> dict[str, str]:
    return dict(item.inputs.get("options") or {})


def _says(reading: str, reference: str, question: str) -> bool:
    """It has the reference's terms, and what else it has neither denies them nor is another guess."""
    if essence(reading) == essence(reference) or labels(reading) == labels(reference):
        return True
    wanted_quantity = quantity_in(reference)
    if wanted_quantity and wanted_quantity.text == in_digits(reference):
        given_quantity = quantity_in(reading)
        return given_quantity is not None and is_near(given_quantity, wanted_quantity, tolerance=0)
    given, wanted, asked = terms(reading), terms(reference), terms(question)
    offered = _alternatives_in(question)
    # "Which lung?" is answered by "left" as well as by "left lung".
    needed = wanted - (asked - offered) or wanted
    if not needed or not needed <= given or "?" in reading:
        return False
    further = given - wanted
    if further & (_DENIALS | offered) or (further - asked) & rivals_of(needed):
        return False
    if not all(terms(guess) & wanted for guess in _BETWEEN_GUESSES.split(reading) if terms(guess)):
        return False
    words = sum(1 if word.isascii() or len(word) > 1 else 1 / _CHARACTERS_A_WORD for word in further - asked)
    return words <= _MOST_FURTHER_WORDS


def _alternatives_in(question: str) -> frozenset[str]:
    """The terms on either side of its "or", and of the commas that lead up to that."""
    parts = re.split(r"(?i)\bor\b|还是", question)
    if len(parts) < 2:
        return frozenset()
    listed = [phrase for part in parts[:-1] for phrase in part.split(",")]
    last_words = [word for phrase in listed for word in essence(phrase)[-1:]]
    first_words = [word for part in parts[1:] for word in essence(part)[:1]]
    return frozenset().union(
        *map(terms, last_words + first_words), rivals_of(terms(question)) & terms(question)
    )


class LenientAccuracy(MeanMetric):
    name, title = "lenient_accuracy", "Lenient accuracy"

    def item_score(self, item: Item, answer: Answer) -> float:
        return is_leniently_right(item, answer)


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
        options = _options(item)
        reference = options.get(item.references[0], item.references[0])
        if not re.match(r"(?i)(yes|no)(?:[,.]|\Z)", reference) or stated_decision(reference) != self._truth:
            return None
        return answer.text in item.references if options else stated_decision(answer.text) == self._truth
