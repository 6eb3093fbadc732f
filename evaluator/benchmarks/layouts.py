"""How each kind of task lies in a table, whatever the benchmark."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from pathlib import Path
from typing import Any, Protocol

from evaluator.benchmarks.annotations import regions_of
from evaluator.benchmarks.cells import as_box, listed
from evaluator.benchmarks.columns import unambiguous
from evaluator.benchmarks.image_cells import image_name
from evaluator.kinds.base import TaskKind
from evaluator.kinds.choices import Choices
from evaluator.kinds.explained import Explained
from evaluator.kinds.questions import Questions
from evaluator.literals import unpacked
from evaluator.tables.rows import Row

# An answer as a run file has it, before its kind has checked it.
Reply = str | tuple[str, ...]
Numbered = Iterable[tuple[int, Row]]
_ANY_IMAGE = "image|image_id|image_0|image_1|image1|img_1|img1|image_path_1"


class Source(Protocol):
    """What a benchmark's format knows of its own files."""

    find_file: Callable[[str], Path]

    def options(self, row: Row) -> dict[str, str]: ...


class Layout:
    """Each row is one item, and its answer is one text."""

    answer_column = "answer"

    def needed(self, *, is_whole: bool) -> list[str]:
        return [self.answer_column, _ANY_IMAGE, "question"] if is_whole else [self.answer_column]

    def without_rivals(
        self, rows: Iterable[Row], is_rival: Callable[[str], bool], role: str, what: str
    ) -> Iterable[Row]:
        """Refuses a row in which another column could hold the answer."""
        return unambiguous(rows, is_rival, role, what)

    def one_for_each_item(self, rows: Numbered) -> Numbered:
        return rows

    def inputs(self, row: Row, source: Source) -> dict[str, Any]:
        """Those that the kind adds to a row's plain columns."""
        return {}

    def reply(self, row: Row) -> Reply:
        value = row.cells.get("answer")
        return as_box(value) or (
            "; ".join(listed(row, "answer")) if isinstance(value, list) else row.text("answer")
        )

    def reply_of_fields(self, row: Row, fields: Sequence[str]) -> Reply:
        """Of a line that has no header."""
        if len(fields) > 1:
            raise row.error(f"a line must be image_id|answer, and this one has {len(fields) + 1} fields")
        return fields[0]

    def references_after_question(self, fields: list[str]) -> list[str]:
        return fields


class WithOptions(Layout):
    def inputs(self, row: Row, source: Source) -> dict[str, Any]:
        return {"options": source.options(row)}


class WithRegions(Layout):
    def inputs(self, row: Row, source: Source) -> dict[str, Any]:
        return {"regions": regions_of(row, source.find_file)}


class ListsOfQuestions(Layout):
    """An image's rows are one item, whose answer lists their questions."""

    answer_column = "question|answer"

    def needed(self, *, is_whole: bool) -> list[str]:
        return [_ANY_IMAGE, self.answer_column]

    def without_rivals(
        self, rows: Iterable[Row], is_rival: Callable[[str], bool], role: str, what: str
    ) -> Iterable[Row]:
        return rows

    def one_for_each_item(self, rows: Numbered) -> Numbered:
        merged: dict[str, Row] = {}
        for _, row in rows:
            value = unpacked(
                row.cells.pop("question") if "question" in row.cells else row.cells.get("answer")
            )
            key = image_name(row) or row.text("key", required=True)
            first = merged.setdefault(key, replace(row, cells=row.cells | {"key": key, "answer": []}))
            first.cells["answer"] += value if isinstance(value, list) else [value]
        return enumerate(merged.values())

    def reply(self, row: Row) -> Reply:
        return listed(row, "answer")

    def reply_of_fields(self, row: Row, fields: Sequence[str]) -> Reply:
        return tuple(fields)

    def references_after_question(self, fields: list[str]) -> list[str]:
        """The question itself is the reference."""
        return []


@singledispatch
def layout_of(kind: TaskKind) -> Layout:
    return Layout()


layout_of.register(Choices, lambda kind: WithOptions())
layout_of.register(Explained, lambda kind: WithRegions())
layout_of.register(Questions, lambda kind: ListsOfQuestions())
