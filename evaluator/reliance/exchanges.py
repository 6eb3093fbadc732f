"""Pairs of rows that ask the same of two cases. Each one's answer is the other's answer to a wrong image."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evaluator.items import Item
from evaluator.metrics.base import Floats, Rows
from evaluator.reading.words import words

Numbers: TypeAlias = NDArray[np.int64]
_MOST_ROUNDS = 4
# When another question on the image counts as giving the answer away.
_TELLING_Z, _TELLING_ROWS, _MOST_TELLING = 4, 5, 4


class Swaps(NamedTuple):
    """Each row is scored with the answer for its donor's image. Every swap is here in both directions."""

    rows: Numbers
    donors: Numbers
    # How many of the split's rows each stands for.
    weights: Floats


def numbered(values: Sequence[str]) -> Numbers:
    """Alike for equal values, and the same in whatever order they come."""
    number = {value: at for at, value in enumerate(sorted(set(values)))}
    return np.fromiter(map(number.__getitem__, values), np.int64, len(values))


def joined(one: Numbers, other: Numbers) -> Numbers:
    """A number for each distinct pair."""
    return np.unique(one * (other.max(initial=0) + 1) + other, return_inverse=True)[1]


def one_hot(numbers: Numbers) -> Rows:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(numbers)), numbers, np.arange(len(numbers) + 1)))


def bags(tokens: Iterable[Iterable[str]]) -> Rows:
    """A row for each list of tokens, and a column for each token."""
    from scipy.sparse import csr_array

    column: dict[str, int] = {}
    starts, columns = [0], []
    for own in tokens:
        columns += [column.setdefault(token, len(column)) for token in dict.fromkeys(own)]
        starts.append(len(columns))
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, len(column) or 1))


class Exchanges:
    """Donors look alike to a script that opens no image, so such a script gains nothing by any trick."""

    def __init__(self, items: Sequence[Item], columns: Sequence[str]) -> None:
        self._items = items
        self.pictures = numbered([item.picture for item in items])
        cases = numbered([item.case for item in items]) if any(i.named_case for i in items) else self.pictures
        self.cases = np.random.default_rng(0).permutation(cases.max() + 1)[cases]
        self.questions = np.zeros(len(items), np.int64)
        for column in columns:
            own = numbered([str(item.inputs.get(column)) for item in items])
            self.questions = joined(self.questions, own) if self.questions.any() else own

    @cached_property
    def is_repeated(self) -> NDArray[np.bool_]:
        return self._has_donor(self._strata)

    @cached_property
    def asked_of_picture(self) -> Rows:
        """For each picture, a column for each question, and then one for each number of questions."""
        from scipy.sparse import hstack

        asked = (one_hot(self.pictures).T @ one_hot(self.questions)).astype(bool).astype(float).tocsr()
        return hstack([asked, one_hot(np.diff(asked.indptr).astype(np.int64))], format="csr")

    @cached_property
    def words_of_row(self) -> Rows:
        """A column for each word of the questions."""
        texts = [str(item.inputs.get("question") or "") for item in self._items]
        return bags(map(words, sorted(set(texts))))[numbered(texts)]

    @cached_property
    def words_of_picture(self) -> Rows:
        """In how many of its questions each word stands."""
        return (one_hot(self.pictures).T @ self.words_of_row).tocsr()

    def swaps(self, most: int) -> Swaps:
        """At most so many. A small split gives each row several donors, and a large one a sample of rows."""
        chosen = np.flatnonzero(self.is_repeated)
        repeated_rows = len(chosen)
        if repeated_rows > most:
            firsts, seconds = self._pairs(chosen, self._strata[chosen], rounds=1)
            kept = np.random.default_rng(0).permutation(len(firsts))[: most // 2]
            chosen = np.concatenate([firsts[kept], seconds[kept]])
        if not len(chosen):
            return Swaps(rows=chosen, donors=chosen, weights=np.zeros(0))
        strata = np.zeros(len(self._items), np.int64)
        strata[chosen] = self._told_apart(chosen)
        firsts, seconds = self._pairs(chosen, strata[chosen], rounds=min(most // len(chosen), _MOST_ROUNDS))
        rows = np.concatenate([firsts, seconds])
        # Each stratum counts by its number of rows, however many swaps it has got.
        rows_a_stratum, swaps_a_stratum = np.bincount(strata[chosen]), np.bincount(strata[rows])
        weights = rows_a_stratum[strata[rows]] / swaps_a_stratum[strata[rows]]
        return Swaps(
            rows=rows,
            donors=np.concatenate([seconds, firsts]),
            weights=weights * repeated_rows / (weights.sum() or 1),
        )

    @cached_property
    def _strata(self) -> Numbers:
        """A number for each row. Rows of one stratum look alike to a script that opens no image."""
        # The sum of a random mark for each of its questions names all that is asked of a picture.
        marks = np.random.default_rng(0).integers(1 << 30, size=self.questions.max() + 1)
        _, context_of_picture = np.unique(
            np.bincount(self.pictures, marks[self.questions]), return_inverse=True
        )
        contexts = context_of_picture[self.pictures]
        _, first_rows = np.unique(self.pictures, return_index=True)
        file_types = numbered([self._items[row].file_types for row in first_rows])[self.pictures]
        shown = joined(self.questions, file_types) if file_types.any() else self.questions
        # The context counts only where another case has the same. Otherwise a row would have no donor.
        has_twin = self._has_donor(joined(shown, contexts))
        return joined(shown, np.where(has_twin, contexts + 1, 0))

    def _has_donor(self, strata: Numbers) -> NDArray[np.bool_]:
        some_case = np.zeros(strata.max() + 1, np.int64)
        some_case[strata] = self.cases
        return np.asarray(np.bincount(strata, self.cases != some_case[strata])[strata] > 0)

    def _told_apart(self, rows: Numbers) -> Numbers:
        """The strata, split where a further question or a word of one tells: only polyps have a colour."""
        from scipy.sparse import hstack

        strata, pictures = self._strata[rows], self.pictures[rows]
        other_words = (self.words_of_picture[pictures] - self.words_of_row[rows]) > 0
        siblings = hstack([self.asked_of_picture[pictures], other_words.astype(float)], format="csr")
        answers = numbered([self._items[row].references[0].casefold() for row in rows])
        for _ in range(_MOST_TELLING):
            telling = _telling(strata, answers, siblings)
            if not telling.any():
                break
            is_asked = siblings[np.arange(len(rows)), (telling[strata] - 1).clip(min=0)] > 0
            strata = joined(strata, is_asked * (telling[strata] > 0))
        return strata

    def _pairs(self, rows: Numbers, strata: Numbers, *, rounds: int) -> tuple[Numbers, Numbers]:
        order = np.lexsort((self.pictures[rows], self.cases[rows], strata))
        rows, strata = rows[order], strata[order]
        start, size = np.searchsorted(strata, strata), np.bincount(strata)[strata]
        place = np.arange(len(rows)) - start
        # A round robin, in which a case's own rows, being neighbours, seldom meet.
        turns = [(start + (size - 1 - 2 * turn - place) % size)[:, None] for turn in range(rounds)]
        partners: Numbers = np.hstack(turns)
        is_new = (partners > np.arange(len(rows))[:, None]) & (2 * np.arange(rounds) < size[:, None])
        one, other = rows[np.nonzero(is_new)[0]], rows[partners[is_new]]
        differ = self.cases[one] != self.cases[other]
        return one[differ], other[differ]


def _telling(strata: Numbers, answers: Numbers, siblings: Rows) -> Numbers:
    """For each stratum, one more than the column of `siblings` that goes best with an answer, or 0."""
    # A cell is the rows of one stratum that have one answer.
    cells = joined(strata, answers)
    stratum_of_cell = np.zeros(cells.max() + 1, np.int64)
    stratum_of_cell[cells] = strata
    best_column = np.zeros(strata.max() + 1, np.int64)
    together = (one_hot(cells).T @ siblings).tocoo()
    is_frequent = together.data >= _TELLING_ROWS
    if not is_frequent.any():
        return best_column
    cell, column = together.row[is_frequent], together.col[is_frequent]
    stratum = stratum_of_cell[cell]
    # A two-by-two table for each cell and column, and its z score.
    with_both = together.data[is_frequent]
    with_answer = np.bincount(cells)[cell]
    with_column = (one_hot(strata).T @ siblings).tocsr()[stratum, column]
    size = np.bincount(strata)[stratum]
    spread = np.sqrt(with_column * (size - with_column) * with_answer * (size - with_answer) / size)
    z = (with_both * size - with_column * with_answer) / spread.clip(min=1)
    # In rising order, so that each stratum keeps its highest.
    clear = np.argsort(z, kind="stable")[np.count_nonzero(z < _TELLING_Z) :]
    best_column[stratum[clear]] = column[clear] + 1
    return best_column
