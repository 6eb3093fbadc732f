"""What can be learnt from a run's replies to published rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluator.card.model import ReviewedRow

_MOST_CONFUSIONS = 8


@dataclass(frozen=True)
class Mistakes:
    rows: Sequence[ReviewedRow]
    # By key, whether an earlier run was right. Empty if there is none.
    earlier: Mapping[str, bool]

    @property
    def wrong(self) -> list[ReviewedRow]:
        """Those that the earlier run had right come first."""
        return sorted(
            (row for row in self.rows if not row.is_right), key=lambda row: not self.earlier.get(row.key)
        )

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The reference, what was said in its place, and how often. One that happened once is no pattern."""
        pairs = Counter((row.reference, row.reading) for row in self.rows if not row.is_right)
        return [(*pair, count) for pair, count in pairs.most_common(_MOST_CONFUSIONS) if count > 1]

    @property
    def mended(self) -> list[ReviewedRow]:
        return [row for row in self.rows if row.is_right and self.earlier.get(row.key) is False]

    @property
    def broken(self) -> list[ReviewedRow]:
        return [row for row in self.rows if not row.is_right and self.earlier.get(row.key)]

    @property
    def summary(self) -> str:
        text = f"{len(self.wrong):,} of {len(self.rows):,} answers are wrong."
        if any(row.key in self.earlier for row in self.rows):
            mended, broken = len(self.mended), len(self.broken)
            text += f" Since the last time, {mended:,} became right and {broken:,} became wrong."
        return text
