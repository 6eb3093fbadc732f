"""Train may share an image with a hidden split, but not a row, since it publishes its answers."""

from collections.abc import Mapping, Sequence

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from evaluator.importing.ledger import Ledger
from evaluator.importing.marks import Originals, row_marks, sought_row_marks
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.messages import Control, Message

Splits = Mapping[SplitId, Sequence[Item]]


def leave_out_shared_rows(
    new: dict[SplitId, list[Item]], held: Splits, ledger: Ledger, originals: Originals, notes: list[str]
) -> None:
    """The row that comes later gives way."""
    for split_id, items in new.items():
        if split_id.split == Split.TRAIN:
            taken = _rows_in(HIDDEN_SPLITS, held, ledger)
            reason = "a hidden split has asked the same of the same image"
        elif split_id.split in HIDDEN_SPLITS:
            taken = _rows_in([Split.TRAIN], held, ledger)
            reason = "a train split has published them with their answers"
            if taken:
                # Leaving out a row that is hidden already would only take every score off the board.
                taken -= _rows_in(HIDDEN_SPLITS, held, None)
        else:
            continue
        if not taken:
            continue
        rest = [item for item in items if taken.isdisjoint(sought_row_marks(split_id.task, item, originals))]
        why = Message(f"since {reason}. ", Control.RECUT, " takes them anyway.")
        if items and not rest:
            raise InputError(f"No row is left for the {split_id}, ", why)
        if left_out := len(items) - len(rest):
            notes.append(Message(f"{left_out:,} rows were left out of the {split_id}, ", why))
        new[split_id] = rest


def remember_rows_taken_out(new: Splits, held: Splits, ledger: Ledger) -> None:
    """The other rows are in the splits, so the ledger need not list them."""
    for split_id, items in new.items():
        staying = set(map(_asked, items))
        for item in held.get(split_id, ()):
            if _asked(item) not in staying:
                ledger.record_marks(row_marks(split_id.task, item), split_id.split)


def forget_rows(new: Splits, ledger: Ledger, originals: Originals) -> None:
    for split_id, items in new.items():
        for item in items:
            marks = {*row_marks(split_id.task, item), *sought_row_marks(split_id.task, item, originals)}
            ledger.forget_marks(marks)


def _rows_in(splits: Sequence[Split], held: Splits, ledger: Ledger | None) -> set[str]:
    marks = {
        mark
        for split_id, items in held.items()
        if split_id.split in splits
        for item in items
        for mark in row_marks(split_id.task, item)
    }
    return marks | ledger.rows_taken_out_of(splits) if ledger else marks


def _asked(item: Item) -> tuple[str, str, str]:
    return item.picture, str(item.inputs.get("question")), str(item.inputs.get("options"))
