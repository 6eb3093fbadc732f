"""Questions and predictions as plain tables. A benchmark's format overrides what it does differently."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.benchmarks.cells import image_name, listed, options_of, other_columns
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row

IMAGE_EXTENSION = re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|gif|nii|nii\.gz)$", re.IGNORECASE)
IMAGE = "image image_path img_path file_name filename file image_name image_file img path"
IMAGE_ID = "img_id image_id imageid"
_KEY = "qid question_id id key"
_QUESTIONS = {
    "key": _KEY,
    "image": IMAGE,
    "image_id": IMAGE_ID,
    "question": "question questions query",
    "answer": "answer answers reference_answer reference references ground_truth gt label",
    "options": "options choices",
    "keywords": "keywords eval_keywords",
    "question_type": "question_type type category",
}
_PREDICTIONS = {
    "key": f"{_KEY} index",
    "image": f"{IMAGE_ID} {IMAGE}",
    "question": "question",
    # A run that has both often keeps the reference under "answer".
    "answer": "prediction pred pred_answer predicted_answer response output answer",
}


# An answer as a run file has it, before its kind has checked it.
Reply = str | tuple[str, ...]


class Format:
    question_columns: Mapping[str, str] = _QUESTIONS
    prediction_columns: Mapping[str, str] = _PREDICTIONS
    # Groups that the metrics need, whether or not the task shows them.
    own_groups: tuple[str, ...] = ()
    # What is asked where the source has no questions.
    usual_question = ""
    # Whether a run may name its rows by their question, which must then be kept for scoring.
    scores_need_columns = True

    def __init__(self, task: Task) -> None:
        self.task, self.kind = task, task.task_kind
        self._groups = tuple(dict.fromkeys((*task.groups, *self.own_groups)))

    def columns(self, chosen: Mapping[str, str] = {}, *, whole: bool = False) -> Columns:
        """Scoring needs the answers alone. `whole` asks for all that a script is given, too."""
        if self.kind.lists_answers:
            return Columns(self.question_columns, ["image|image_id", "question|answer"], chosen)
        return Columns(
            self.question_columns, ["answer", *(["image|image_id", "question"] if whole else [])], chosen
        )

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        return read_table(path, columns)

    def complete(self, row: Row) -> None:
        """Derive the cells that the benchmark's files leave unsaid."""

    def options(self, row: Row) -> dict[str, str]:
        return options_of(row)

    def items(
        self, rows: Iterable[Row], split: Split, *, keep_columns: bool = False
    ) -> Iterator[tuple[Row, Item]]:
        """One item a row. Rows without an id are known by their position, from 0."""
        seen: dict[str, int] = {}
        # Rows share their few combinations of groups, which saves a dictionary a row.
        known_groups: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {}
        for position, row in enumerate(self._one_for_each_item(rows)):
            self.complete(row)
            key = row.text("key", required=True) if "key" in row.cells else str(position)
            if key in seen:
                raise row.error(f"the id {key!r} is also at {row.unit} {seen[key]}")
            seen[key] = row.number
            names = tuple(map(row.text, self._groups))
            if names not in known_groups:
                known_groups[names] = {
                    group: (name,) for group, name in zip(self._groups, names, strict=True) if name
                }
            inputs = other_columns(row) if keep_columns else {}
            references, weights = self._references(row)
            if self.kind.has_options:
                inputs["options"] = self.options(row)
            try:
                references = self.kind.references(references, inputs)
            except ValueError as error:
                raise row.error(str(error)) from None
            keywords = listed(row, "keywords") if row.cells.get("keywords") else ()
            image = image_name(row) or key
            groups = known_groups[names]
            yield row, Item(key, image, split, inputs, references, groups, (), keywords, "", (), weights)

    def references(self, path: Path) -> list[Item]:
        items = [
            item
            for _, item in self.items(
                self.question_rows(path, self.columns()), Split.PUBLIC, keep_columns=self.scores_need_columns
            )
        ]
        if not items:
            raise InputError(f"{path.name} holds no questions.")
        return items

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        """Each row with its key: its id, else that of its image and question, else its position."""
        finder = None
        needed = ["answer|question" if self.kind.lists_answers else "answer"]
        rows = read_table(path, Columns(self.prediction_columns, needed))
        for position, row in enumerate(self._one_for_each_item(rows)):
            if "key" in row.cells:
                key = row.text("key", required=True)
            elif "image" in row.cells:
                finder = finder or _KeyFinder(items)
                key = finder.find(row)
            else:
                key = str(position)
            yield row, key, listed(row, "answer") if self.kind.lists_answers else row.text("answer")

    def _references(self, row: Row) -> tuple[tuple[str, ...], tuple[float, ...]]:
        """With their weights, if any has one."""
        value = row.cells.get("answer")
        if not isinstance(value, list):
            return (row.text("answer", required=True),), ()
        parts = (replace(row, cells=one if isinstance(one, dict) else {"answer": one}) for one in value)
        if not (given := [(text, one.decimal("weight")) for one in parts if (text := one.text("answer"))]):
            raise row.error("the answer is missing")
        weights = tuple(1 if weight is None else weight for _, weight in given)
        return tuple(text for text, _ in given), weights if set(weights) != {1} else ()

    def _one_for_each_item(self, rows: Iterable[Row]) -> Iterable[Row]:
        """To generate questions, an image's rows are one item, whose answer lists their questions."""
        if not self.kind.lists_answers:
            return rows
        merged: dict[str, Row] = {}
        for row in rows:
            value = row.cells.pop("question") if "question" in row.cells else row.cells.get("answer")
            key = image_name(row) or row.text("key", required=True)
            first = merged.setdefault(key, replace(row, cells=row.cells | {"key": key, "answer": []}))
            first.cells["answer"] += value if isinstance(value, list) else [value]
        return merged.values()


class _KeyFinder:
    """An image and a question can occur together twice; such rows pair up in their order."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._keys: dict[tuple[str, str], list[str]] = {}
        for item in items:
            for question in {" ".join(item.inputs.get("question", "").split()), ""}:
                self._keys.setdefault((_stem(item.image_key), question), []).append(item.key)

    def find(self, row: Row) -> str:
        image, question = _stem(row.text("image")), " ".join(row.text("question").split())
        keys = self._keys.get((image, question), [f"{image} {question}".strip()])
        if len(keys) > 1 and not question:
            raise row.error(f"{image} has several questions, so the row needs its id or its question")
        return keys.pop(0) if len(keys) > 1 else keys[0]


def _stem(name: str) -> str:
    return IMAGE_EXTENSION.sub("", name)
