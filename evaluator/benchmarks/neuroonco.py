"""MM-NeuroOnco: images with their questions nested inside, and runs as JSON Lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evaluator.benchmarks.layouts import Reply
from evaluator.benchmarks.options import options_of
from evaluator.benchmarks.plain import Format
from evaluator.items import Item
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row, from_records

_IMAGES = Columns({"pairs": "vqa_pairs qa_pairs"}, [])
_CLOSED_RUN = Columns(
    {"id": "id", "q_index": "q_index", "pred": "pred prediction response model_output", "raw": "raw"},
    ["id", "pred|raw"],
)


class NeuroOncoFormat(Format):
    own_groups = ("trap",)

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        if path.suffix.lower() != ".json":
            return read_table(path, columns)
        return from_records(path.name, "entry", self._flattened(path), columns)

    @staticmethod
    def _flattened(path: Path) -> Iterator[tuple[int, object]]:
        for image in read_table(path, _IMAGES):
            pairs = image.cells.pop("pairs", None)
            if not isinstance(pairs, list):
                yield image.number, image.cells
                continue
            for q_index, pair in enumerate(pairs, start=1):
                yield (
                    image.number,
                    image.cells | {"q_index": q_index} | pair if isinstance(pair, dict) else pair,
                )


class NeuroOncoChoicesFormat(NeuroOncoFormat):
    def complete(self, row: Row) -> None:
        row.cells["format"] = "mcq" if "E" in options_of(row) else "binary"
        row.cells["trap"] = "yes" if row.text("meta_trap").lower() in ("true", "1", "yes") else "no"
        if "q_index" in row.cells:
            row.cells["key"] = f"{row.text('key', required=True)}/{row.text('q_index')}"

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        for row in self.run_rows(path, _CLOSED_RUN, reply="pred"):
            key = "/".join(filter(None, (row.text("id", required=True), row.text("q_index"))))
            yield row, key, row.text("raw" if row.cells.get("pred") is None else "pred")
