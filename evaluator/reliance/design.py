"""Which rows of a test set are scored with a wrong image, and where a run has its answers to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from evaluator.items import Item
from evaluator.reliance.controls import CONTROL_KEY, Control, likely_donors, plan_controls

if TYPE_CHECKING:
    from evaluator.reliance.exchanges import Exchanges, Swaps

# A tenth of the rows are scored a second time, within these bounds.
_FEWEST_SWAPS, _MOST_SWAPS = 2_000, 10_000


@dataclass(frozen=True)
class RelianceDesign:
    items: Sequence[Item]
    # Those that a script sees.
    columns: Sequence[str]
    is_measurable: bool
    has_control_rows: bool
    # Whether scoring a row costs money or much time.
    is_slow: bool
    # Gives the key of each item, and the digest of what it asks.
    asked_by: Callable[[Sequence[Item]], Sequence[tuple[str, str]]]

    @cached_property
    def exchanges(self) -> "Exchanges | None":
        """None where there is no image to look at, or the questions are not known."""
        from evaluator.reliance.exchanges import Exchanges

        lacks_questions = "question" in self.columns and not self.items[0].inputs.get("question")
        if not self.is_measurable or lacks_questions:
            return None
        return Exchanges(self.items, self.columns)

    @cached_property
    def swaps(self) -> "Swaps":
        assert self.exchanges
        rows = len(self.items)
        if self.is_slow:
            # With the control rows they stay within a fifth.
            return self.exchanges.swaps(min(rows // 5 - len(self.control_items), _MOST_SWAPS))
        return self.exchanges.swaps(min(max(rows // 10, _FEWEST_SWAPS), _MOST_SWAPS))

    @cached_property
    def controls(self) -> list[list[Control]]:
        """By pair of images."""
        if not (self.has_control_rows and self.items[0].media and self.exchanges):
            return []
        return plan_controls(self.items, self.exchanges)

    @cached_property
    def control_items(self) -> list[Item]:
        return [control.item(self.items) for pair in self.controls for control in pair]

    @cached_property
    def control_asked(self) -> Sequence[tuple[str, str]]:
        return self.asked_by(self.control_items)

    def control_positions(
        self, asked: Sequence[tuple[str, str]], positions: Sequence[int]
    ) -> dict[Control, int]:
        """Where an output has control rows. They are those that it was asked, whatever is planned by now.

        `positions` says where it has each item.
        """
        control_rows = [position for position, (key, _) in enumerate(asked) if key.startswith(CONTROL_KEY)]
        if not control_rows or not self.has_control_rows:
            return {}
        row_of_key = {asked[position][0]: row for row, position in enumerate(positions)}
        donors_of = likely_donors(self.items)
        position_of = {}
        for position in control_rows:
            key, digest = asked[position]
            row = row_of_key.get(key.removeprefix(CONTROL_KEY))
            if row is None:
                continue
            for donor in donors_of(row):
                control = Control(row, donor)
                [(_, its_digest)] = self.asked_by([control.item(self.items)])
                if its_digest == digest:
                    position_of[control] = position
                    break
        return position_of
