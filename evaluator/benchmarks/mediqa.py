"""MEDIQA-M3G and MEDIQA-WV: encounters with several images, and several responses in each language."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.benchmarks.layouts import Reply
from evaluator.benchmarks.plain import Format
from evaluator.errors import InputError
from evaluator.items import Item
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row, from_records

_ENCOUNTERS = Columns({"key": "encounter_id", "responses": "responses"}, ["key", "responses"])
_AUTHORS = Columns({"author_id": "author_id"}, ["author_id"])
_LEAST_WEIGHT, _STEP, _SENIOR_RANK = 0.6, 0.1, 4


class MediqaFormat(Format):
    question_columns: Mapping[str, str] = {
        **Format.question_columns,
        "key": "encounter_id id",
        "image": "image_ids image",
    }

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        if path.suffix.lower() != ".json":
            return read_table(path, columns)
        known = [
            file for folder in (path.parent, path.parent.parent) for file in folder.glob("df_userinfo.csv")
        ]
        authors = {row.text("author_id"): row for file in known[:1] for row in read_table(file, _AUTHORS)}
        records = ((row.number, self._record(row, authors)) for row in read_table(path, _ENCOUNTERS))
        return from_records(path.name, "entry", records, columns)

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        if path.suffix.lower() != ".json":
            yield from super().predictions(path, items)
            return
        content, has_language = f"content_{self.task.language}", False
        for row in read_table(path, _ENCOUNTERS):
            first = next(iter(_responses(row)), {})
            has_language = has_language or content in first
            yield row, row.text("key", required=True), row.as_text(first.get(content), content)
        if not has_language:
            raise InputError(f"{path.name} has no {content}, which task {self.task.number} scores.")

    def _record(self, row: Row, authors: dict[str, Row]) -> dict[str, Any]:
        language = self.task.language
        question = (row.text(f"query_{part}_{language}") for part in ("title", "content"))
        references = [
            {"answer": response.get(f"content_{language}"), "weight": _weight(row, response, authors)}
            for response in _responses(row)
        ]
        others = {name: cell for name, cell in row.cells.items() if name not in ("key", "responses")}
        return others | {
            "encounter_id": row.text("key"),
            "question": "\n".join(filter(None, question)),
            "answer": references,
        }


def _responses(row: Row) -> list[dict[str, Any]]:
    given = row.cells["responses"]
    if not isinstance(given, list) or not all(isinstance(response, dict) for response in given):
        raise row.error("the responses must be a list of objects")
    return given


def _weight(row: Row, response: dict[str, Any], authors: dict[str, Row]) -> float:
    """1 where nothing is known of the response, as in MEDIQA-WV."""
    if not response.keys() & {"completeness", "contains_freq_ans"}:
        return 1
    if not authors:
        raise row.error("its responses are weighted by their authors, so df_userinfo.csv must lie beside it")
    own, blank = Row(row.source, row.unit, row.number, response), Row("", "", 0, {})
    author = authors.get(own.text("author_id"), blank)
    rank = "".join(filter(str.isdecimal, author.text("rank_level").partition(".")[0]))
    merits = (
        author.text("validation_level").lower().startswith("md"),
        int(rank or 0) >= _SENIOR_RANK,
        own.decimal("contains_freq_ans") == 1,
        own.decimal("completeness") == 1,
    )
    return round(_LEAST_WEIGHT + _STEP * sum(merits), 1)
