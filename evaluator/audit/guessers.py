"""Guessing answers from features. Each case is guessed by what the other folds' cases teach."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evaluator.audit.features import crossed, of_wording, question_pools, together
from evaluator.items import Item
from evaluator.metrics.answers.labels import labels
from evaluator.metrics.base import Floats, Rows
from evaluator.reading.words import words
from evaluator.reliance.exchanges import Numbers, numbered, one_hot

FOLDS = 5
# A feature that was seen fewer times than this counts less than half.
_PRIOR_ROWS = 10


@lru_cache(maxsize=8192)
def label_of(text: str) -> str:
    return "; ".join(sorted(labels(text)))


class Guesser(ABC):
    # For each row, how often a blind guess among its possible answers is right.
    chance: Floats
    # What the commonest answer is learned from, and the same for each question.
    commonest: Rows
    by_question: Rows

    def __init__(self, items: Sequence[Item], cases: Numbers) -> None:
        self._items, self._folds, self._pools = items, cases % FOLDS, question_pools(items)

    @abstractmethod
    def given(self, facts: Rows) -> Rows:
        """Features for one who knows these facts of each row, and its question."""

    @abstractmethod
    def guess(self, features: Rows) -> Numbers: ...

    @abstractmethod
    def hits(self, guesses: Numbers) -> Floats: ...

    @abstractmethod
    def texts(self, guesses: Numbers) -> list[str]: ...

    def of_options(self) -> Iterator[tuple[str, Rows]]:
        yield from ()


class AnswerGuesser(Guesser):
    """A decision list: the row's surest feature names the answer."""

    def __init__(self, items: Sequence[Item], cases: Numbers) -> None:
        super().__init__(items, cases)
        names = [label_of(item.references[0]) for item in items]
        self._labels, possible = numbered(names), _possible_answers(self._pools, names)
        self._families = numbered([str(sorted(own)) for own in possible])[self._pools]
        self.chance = 1 / np.array(list(map(len, possible)))[self._pools]
        self.commonest = one_hot(self._families)
        self.by_question = together(self.commonest, one_hot(self._pools))

    def given(self, facts: Rows) -> Rows:
        return together(self.by_question, crossed(facts, self._families), crossed(facts, self._pools))

    def guess(self, features: Rows) -> Numbers:
        guesses, answers = np.full(len(self._labels), -1), one_hot(self._labels)
        for fold in np.unique(self._folds):
            held = self._folds == fold
            counts = (features[~held].T @ answers[~held]).tocoo()
            # Wilson's lower bound, so that a feature seen twice does not outvote one seen often.
            seen = np.bincount(counts.row, counts.data)[counts.row]
            spread = np.sqrt(counts.data * (seen - counts.data) / seen + 1)
            order = np.argsort((counts.data + 2 - 2 * spread) / (seen + 4), kind="stable")
            rank = np.zeros(features.shape[1])
            np.maximum.at(rank, counts.row[order], np.arange(1, len(order) + 1))
            own = features[held]
            own.data = rank[own.indices]
            guesses[held] = np.append(-1, counts.col[order])[own.max(axis=1).toarray().astype(int)]
        return guesses

    def hits(self, guesses: Numbers) -> Floats:
        return np.asarray(guesses == self._labels, float)

    def texts(self, guesses: Numbers) -> list[str]:
        text = {
            label: item.references[0] for label, item in zip(self._labels.tolist(), self._items, strict=True)
        }
        return [text.get(guess, "") for guess in guesses.tolist()]


class OptionGuesser(Guesser):
    """Each feature adds how much more often than by chance its options were right."""

    def __init__(self, items: Sequence[Item], cases: Numbers) -> None:
        super().__init__(items, cases)
        options = [
            (row, letter, str(text), letter in item.references)
            for row, item in enumerate(items)
            for letter, text in item.inputs["options"].items()
        ]
        rows, self._letters, self._texts, right = zip(*options, strict=True)
        self._rows, self._right = np.array(rows), np.array(right, float)
        self._labels = numbered([text.casefold() for text in self._texts])
        self.chance = np.asarray(np.bincount(self._rows, self._right) / np.bincount(self._rows))
        self.commonest = one_hot(self._labels)
        self.by_question = together(self.commonest, self._with_options(one_hot(self._pools)))

    def given(self, facts: Rows) -> Rows:
        return together(self.by_question, self._with_options(facts))

    def of_options(self) -> Iterator[tuple[str, Rows]]:
        yield "option position", one_hot(numbered(self._letters))
        lengths = np.array(list(map(len, self._texts)), float)
        yield "option length", together(one_hot(self._ranks(lengths)), one_hot(self._ranks(-lengths)))
        asked = [set(words(str(item.inputs.get("question", "")))) for item in self._items]
        echo = [
            len(asked[row].intersection(words(text)))
            for row, text in zip(self._rows, self._texts, strict=True)
        ]
        yield "option wording", together(of_wording(self._texts), one_hot(self._ranks(np.array(echo, float))))

    def guess(self, features: Rows) -> Numbers:
        merit, surprise = np.zeros(len(self._rows)), self._right - self.chance[self._rows]
        for fold in np.unique(self._folds):
            held: NDArray[np.bool_] = self._folds[self._rows] == fold
            weights = (surprise * ~held) @ features / (~held @ features + _PRIOR_ROWS)
            merit[held] = (features @ weights)[held]
        best = np.flatnonzero(self._ranks(merit + np.random.default_rng(0).random(len(merit)) * 1e-9) == 0)
        return best[np.unique(self._rows[best], return_index=True)[1]]

    def hits(self, guesses: Numbers) -> Floats:
        return np.asarray(self._right[guesses])

    def texts(self, guesses: Numbers) -> list[str]:
        return [self._letters[guess] for guess in guesses]

    def _with_options(self, facts: Rows) -> Rows:
        own = facts[self._rows]
        return together(crossed(own, self._labels), crossed(own, numbered(self._letters)))

    def _ranks(self, values: Floats) -> Numbers:
        """Among the row's options, from 0 for the greatest. Equal ones share a rank."""
        order = np.lexsort((-values, self._rows))
        rows, places, ranks = self._rows[order], np.arange(len(order)), np.zeros(len(order), np.int64)
        is_new = np.append(True, (np.diff(rows) != 0) | (np.diff(values[order]) != 0))
        ranks[order] = np.maximum.accumulate(places * is_new) - np.searchsorted(rows, rows)
        return ranks


def _possible_answers(pools: Numbers, names: Sequence[str]) -> list[set[str]]:
    """For each pool. A question that always has one answer could have had that answer's usual rivals."""
    seen: list[set[str]] = [set() for _ in range(pools.max() + 1)]
    for pool, name in zip(pools.tolist(), names, strict=True):
        seen[pool].add(name)
    varied = sorted([*(own for own in seen if len(own) > 1), {"yes", "no"}], key=len, reverse=True)
    rivals = {name: own for own in varied for name in own}
    constant = {name for own in seen for name in own if name not in rivals}
    rest = constant if len(constant) > 1 else {*constant, "anything else"}
    return [own if len(own) > 1 else rivals.get(min(own), rest) for own in seen]
