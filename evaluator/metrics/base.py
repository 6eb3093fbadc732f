"""A metric turns items into additive rows of statistics, and summed rows into a value.

A split, a group or a bootstrap sample is then only a weighted sum of the same rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from evaluator.arrays import Floats as Floats
from evaluator.arrays import np
from evaluator.items import Answer, Item

# One row an item: a NumPy array, or a SciPy sparse array where there is a column for each label.
Rows: TypeAlias = Any
Direction: TypeAlias = Literal["higher", "lower"]


class Measure:
    name: str
    title: str
    direction: Direction = "higher"
    range: tuple[float, float] = (0, 1)
    # Raise it with any change that can alter a score, so that stored scores are not taken for current ones.
    version = 1
    # What it is given for each item: the answer's text, or the prompt's images as an encoder sees them.
    reads: Literal["text", "encoder", "inception", "pixels"] = "text"

    # Whether it needs a model or a program, and is therefore scored apart.
    is_slow = False
    # Whether the columns that scripts do not see can change its value.
    reads_columns = False
    # Whether it is a benchmark's own, quirks included.
    is_official = False
    # Whether it goes by a benchmark's rules, or its own, and so needs the reply as it was given.
    takes_whole_reply = False
    # Whether it has a value only for answers that mark a region of the image.
    needs_regions = False

    @property
    def scores_reading(self) -> bool:
        return self.reads == "text" and not (self.is_official or self.takes_whole_reply)

    @property
    def heading(self) -> str:
        return f"{self.title} (official)" if self.is_official else self.title

    def caution(self, answers: Sequence[Answer]) -> str | None:
        """A warning, if these answers meet a quirk that would mislead."""
        return None

    @property
    def signature(self) -> str:
        """All else that its values depend on, such as options and files."""
        return ""

    def prepare(self) -> None:
        """Load what the metric needs, or raise with the command that provides it."""


class SetMetric(Measure, ABC):
    """A metric of whole sets, which has no value for one item or one group."""

    @abstractmethod
    def score(self, items: Sequence[Item], answers: Sequence[Any]) -> float: ...


class Metric(Measure, ABC):
    # A metric whose statistics this one's are a part of, so that they are computed once.
    source: "Metric | None" = None

    def derive(self, rows: Rows) -> Rows:
        """From the statistics of `source`."""
        return rows

    @abstractmethod
    def statistics(self, items: Sequence[Item], answers: Sequence[Any]) -> Rows: ...

    def value(self, sums: Floats) -> Floats:
        """The metric for summed rows along the last axis; leading axes are kept."""
        return mean_of(sums)

    def value_as_of(self, version: int) -> Callable[[Floats], Floats]:
        """For statistics that an earlier version has stored."""
        return self.value

    def details(self, sums: Floats) -> dict[str, int | float]:
        """Further figures that the benchmark reports for one group."""
        return {}


class MeanMetric(Metric):
    """The mean of a score for each item."""

    @abstractmethod
    def item_score(self, item: Item, answer: Answer) -> float | None:
        """None leaves the item out."""

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        return mean_rows([self.item_score(item, answer) for item, answer in zip(items, answers, strict=True)])


def mean_rows(scores: Sequence[float | None]) -> Floats:
    values = np.array(scores, dtype=np.float64)
    return np.column_stack([np.nan_to_num(values), ~np.isnan(values)])


def share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and 0 for a whole of 0. Rows that sum to nothing are given no value at all."""
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole != 0))


def mean_of(sums: Floats) -> Floats:
    """For rows that are a score and a count."""
    return share(sums[..., 0], sums[..., 1])


def sign_of(direction: str) -> int:
    """Multiplied by it, the best score is the smallest."""
    return -1 if direction == "higher" else 1


def rounded(values: Floats, decimals: int) -> Floats:
    """As Python's `round`, which the official evaluators use. NumPy's differs from it near a half."""
    result = np.array(np.round(values, decimals))
    near_half = np.abs(values * 10**decimals % 1 - 0.5) < 1e-6
    result[near_half] = [round(value, decimals) for value in np.asarray(values)[near_half].tolist()]
    return result
