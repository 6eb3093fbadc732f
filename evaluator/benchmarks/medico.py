"""MediaEval Medico: Kvasir-VQA-x1's rows, of which its templates take a seeded 1,500."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from evaluator.arrays import np
from evaluator.benchmarks.columns import is_named_reply
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.selection import Selection
from evaluator.tables.rows import Row

_SEED, _ROWS = 42, 1500


class MedicoFormat(Format):
    question_columns: Mapping[str, str] = {**Format.question_columns, "key": "val_id"}
    prediction_columns: Mapping[str, str] = {**Format.prediction_columns, "key": "val_id index"}

    def may_be_reply(self, column: str) -> bool:
        return is_named_reply(column)

    def is_eligible(self, row: Row) -> bool:
        return True

    def usual_rows(self, rows: Iterable[tuple[int, Row]], selection: Selection) -> Iterable[tuple[int, Row]]:
        """In the order of `datasets.Dataset.shuffle`, and numbered as they come."""
        if selection.part != "test":
            return rows
        every = [row for _, row in rows]
        if not every or "key" in every[0].cells:
            return enumerate(every)
        wanted = list(filter(self.is_eligible, every))
        taken = [wanted[at] for at in np.random.default_rng(_SEED).permutation(len(wanted))[:_ROWS]]
        selection.note(
            f"As in the challenge, {len(taken):,} of {len(every):,} rows were taken, with the seed {_SEED}."
        )
        return enumerate(taken, start=selection.first_key)

    def as_run_row(self, row: Row) -> Row:
        """Its image and its question say more than a number that depends on which rows were shuffled."""
        if row.text("question") and row.text("image"):
            return replace(row, cells={name: cell for name, cell in row.cells.items() if name != "key"})
        return row


class MedicoExplainedFormat(MedicoFormat):
    def is_eligible(self, row: Row) -> bool:
        return row.text("complexity") in ("1", "")
