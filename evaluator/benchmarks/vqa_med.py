"""VQA-Med 2021: a line `image_id|text|text` for each image, with no header and no quoting."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from evaluator.benchmarks.columns import IMAGE, IMAGE_ID
from evaluator.benchmarks.layouts import Layout, Reply
from evaluator.benchmarks.plain import Format
from evaluator.errors import InputError
from evaluator.items import Item
from evaluator.tables import read_table
from evaluator.tables.delimited import DELIMITERS, TEXT_SUFFIXES, split_lines
from evaluator.tables.rows import Columns, Row, open_text, plain_name

_ID_NAMES = f"{IMAGE_ID} id question_id {IMAGE}"
_TEXT_NAMES = f"question questions {Format.question_columns['answer']} {Format.prediction_columns['answer']}"
_QUESTION = re.compile(r"(?i)\?\Z|\A(what|which|where|how|is|are|does|was|in wh\w+) ")
_LINE_START = re.compile(rf"""\s*"?([^"{DELIMITERS}]+)"?\s*([{DELIMITERS}])""")


class VqaMedFormat(Format):
    question_columns: Mapping[str, str] = {**Format.question_columns, "key": "question_id id"}
    prediction_columns: Mapping[str, str] = {**Format.prediction_columns, "key": _ID_NAMES, "image": ""}
    usual_question = "what abnormality is seen in the image?"

    def needed(self, *, is_whole: bool) -> list[str]:
        return ["image_id|image|key", self.layout.answer_column]

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        if columns.chosen or _has_header(path, *self.named.values()):
            return read_table(path, columns)
        return _with_question_fields(list(native_lines(path)), self.layout)

    def complete(self, row: Row) -> None:
        # One question an image, so the image's name is the id. In the JSON files `image_id` is a number.
        name = row.text("key") or row.text("image_id") or Path(row.text("image", required=True)).stem
        row.cells.update(key=name, image_id=name)

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        if _has_header(path, *self.named.values()):
            yield from super().predictions(path, items)
            return
        for row in native_lines(path):
            fields = row.cells["answer"]
            reply = self.layout.reply_of_fields(row, fields)
            if not any(fields):
                raise row.error("the answer is blank")
            yield row, row.text("key"), reply


def _has_header(path: Path, *named: Sequence[str]) -> bool:
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return True
    with open_text(path) as file:
        start = file.read(4096).splitlines()[:10]
    rows = [{plain_name(cell) for cell in re.split(f"[{DELIMITERS}]", line)} for line in start]
    if any(row.intersection(names) for row in rows for names in named):
        return True
    return any(row & set(_ID_NAMES.split()) and row & set(_TEXT_NAMES.split()) for row in rows)


def _with_question_fields(rows: list[Row], layout: Layout) -> Iterator[Row]:
    """Other editions and training sets have `image|category|question|answer` or `image|question|answer`."""

    def is_question(at: int) -> bool:
        texts = [fields[at] for row in rows if len(fields := row.cells["answer"]) > at + 1]
        answers = (row.cells["answer"][-1] for row in rows)
        return (
            2 * sum(map(bool, map(_QUESTION.search, texts)))
            > len(rows)
            > 2 * sum(a.endswith("?") for a in answers)
        )

    at = next(filter(is_question, (0, 1)), None)
    for row in rows:
        if at is not None:
            fields = row.cells["answer"]
            if len(fields) < at + 2:
                raise row.error(f"the other lines have a question and an answer, in {at + 3} fields")
            row.cells.update(question=fields[at], answer=layout.references_after_question(fields[at + 1 :]))
            row.cells.update({"question_type": fields[0]} if at else {})
        yield row


def native_lines(path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        lines = list(file)
    if not any(line.strip() for line in lines):
        raise InputError(f"{path.name} is empty.")
    if any("|" in line for line in lines) and not any(re.match(r'"[^|]+"\|', line) for line in lines):
        split = ((number, line.split("|")) for number, line in enumerate(lines, start=1))
    else:
        # Saved from a spreadsheet: another separator, with quoting, and short rows padded out.
        start = next(filter(None, map(_LINE_START.match, reversed(lines))), None)
        saved = split_lines(path, lines, start[2] if start else ",")
        split = ((number, cells[:2] + list(filter(None, cells[2:]))) for number, cells in saved)
    for number, cells in dropwhile(lambda line: _is_title(line[1]), split):
        fields = [cell.strip() for cell in cells]
        if any(fields):
            row = Row(path.name, "line", number, {"key": fields[0], "answer": fields[1:]})
            if len(fields) < 2 or not fields[0]:
                raise row.error("a line must be an image's id, then |, then its text")
            yield row


def _is_title(cells: list[str]) -> bool:
    """Or a blank line. An id has no space, so one that lacks its text is still reported."""
    return not "".join(cells[1:]).strip() and len("".join(cells[:1]).split()) != 1
