"""Questions and predictions as plain tables. A benchmark's format overrides what it does differently."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.benchmarks.annotations import regions_of
from evaluator.benchmarks.cells import as_box, listed, other_columns, references_of, whole
from evaluator.benchmarks.columns import (
    PREDICTIONS,
    QUESTIONS,
    CopyCheck,
    is_reference,
    may_be_reply,
    unambiguous,
)
from evaluator.benchmarks.image_cells import image_name
from evaluator.benchmarks.matching import KeyFinder
from evaluator.benchmarks.options import options_of
from evaluator.benchmarks.selection import Selection
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.literals import unpacked
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row

# An answer as a run file has it, before its kind has checked it.
Reply = str | tuple[str, ...]
_ANY_IMAGE = "image|image_id|image_0|image_1|image1|img_1|img1|image_path_1"


class Format:
    question_columns: Mapping[str, str] = QUESTIONS
    prediction_columns: Mapping[str, str] = PREDICTIONS
    # Groups that the metrics need, whether or not the task shows them.
    own_groups: tuple[str, ...] = ()
    # What is asked where the source has no questions.
    usual_question = ""
    # Whether a run may name its rows by their question, which must then be kept for scoring.
    scores_need_columns = True
    has_unanswered_rows = False
    takes_folders = False
    # Whether a run may also answer the rows of the other tasks.
    has_joint_runs = False

    def __init__(self, task: Task, named: Mapping[str, Sequence[str]] = {}) -> None:
        """`named` holds the user's names for each role, which the references or the run may have."""
        self.task, self.kind, self.named = task, task.task_kind, named
        self._groups = tuple(dict.fromkeys((*task.groups, *self.own_groups)))
        # Every column of the files that have been read, and those that held references.
        self.found_columns: set[str] = set()
        self._reference_columns: set[str] = set()
        # For the masks that rows name.
        self.find_file: Callable[[str], Path] = Path

    def columns(self, chosen: Mapping[str, str] = {}, *, is_whole: bool = False) -> Columns:
        """Scoring needs the answers alone. `is_whole` asks for all that a script is given, too."""
        preferred = {role: names for role, names in self.named.items() if role != "prediction"}
        return Columns(self.question_columns, self.needed(is_whole=is_whole), chosen, preferred)

    def needed(self, *, is_whole: bool) -> list[str]:
        if self.kind.lists_answers:
            return [_ANY_IMAGE, "question|answer"]
        return ["answer", *([_ANY_IMAGE, "question"] if is_whole else [])]

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        return read_table(path, columns)

    def usual_rows(self, rows: Iterable[tuple[int, Row]], selection: Selection) -> Iterable[tuple[int, Row]]:
        """Those that the benchmark takes, unless the user chooses."""
        return rows

    def views(self, name: str, root: Path) -> dict[str, str]:
        """The files that show one case in several ways, by the name of each way."""
        return {}

    def complete(self, row: Row) -> None:
        """Derive the cells that the benchmark's files leave unsaid."""

    def options(self, row: Row) -> dict[str, str]:
        return options_of(row)

    def may_be_reply(self, column: str) -> bool:
        return may_be_reply(column)

    def items(
        self, rows: Iterable[Row], columns: Columns, *, selection: Selection, keep_columns: bool = True
    ) -> Iterator[tuple[Row, Item]]:
        """One item a row. Rows without an id are known by their position, from 0."""
        if "answer" not in columns.chosen and not self.kind.lists_answers:
            rows = unambiguous(
                self._noted(rows, self._reference_columns), self._is_rival, "answer", "reference"
            )
        seen: dict[str, int] = {}
        # Rows share their few combinations of groups, which saves a dictionary a row.
        known_groups: dict[str, dict[str, tuple[str, ...]]] = {}
        layout, grouping = None, []
        numbered: Iterable[tuple[int, Row]] = enumerate(rows, start=selection.first_key)
        if selection.where:
            numbered = ((position, row) for position, row in numbered if selection.keeps(row))
        else:
            numbered = self.usual_rows(numbered, selection)
        for position, row in self._one_for_each_item(numbered):
            self.complete(row)
            cells = row.cells
            key = whole(row.text("key", required=True)) if "key" in cells else str(position)
            if key in seen:
                raise row.error(
                    f"the id {key!r} is also at {row.unit} {seen[key]}. If {row.own_name('key')} is not a "
                    "question's id, pass --column key="
                )
            seen[key] = row.number
            references, weights = references_of(row)
            if not references and (selection.skips_unanswered or self.has_unanswered_rows):
                selection.unanswered.append(row.place)
                continue
            if not references:
                raise row.error("the answer is missing. An import leaves such rows out with --skip_missing")
            if row.names is not layout:
                layout, grouping = row.names, list(map(row.column, self._groups))
            if (spelt := repr([*map(cells.get, grouping)])) not in known_groups:
                found = zip(self._groups, (listed(row, column) for column in grouping), strict=True)
                known_groups[spelt] = {group: tuple(dict.fromkeys(names)) for group, names in found if names}
            inputs = other_columns(row) if keep_columns else {}
            if self.kind.has_evidence:
                inputs["regions"] = regions_of(row, self.find_file)
            if self.kind.has_options:
                inputs["options"] = self.options(row)
            try:
                references = self.kind.references(references, inputs)
            except ValueError as error:
                raise row.error(str(error)) from None
            keywords = listed(row, "keywords") if cells.get("keywords") else ()
            image, groups = image_name(row) or key, known_groups[spelt]
            yield (
                row,
                Item(key, image, Split.PUBLIC, inputs, references, groups, (), keywords, "", (), weights),
            )

    def references(self, path: Path) -> list[Item]:
        columns, keep = self.columns(), self.scores_need_columns or bool(self.task.metric_tables)
        self.find_file = path.parent.joinpath
        read = self.items(
            self.question_rows(path, columns), columns, selection=Selection(), keep_columns=keep
        )
        if not (items := [item for _, item in read]):
            raise InputError(f"{path.name} holds no questions.")
        return items

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        """Each row with the key of the question that it answers."""
        needed = ["answer|question" if self.kind.lists_answers else "answer"]
        rows = self.run_rows(path, Columns(self.prediction_columns, needed), reply="answer")
        rows = map(self.as_run_row, rows)
        finder, copies = KeyFinder(items), CopyCheck(items, self.named.get("answer", ()))
        checked = unambiguous(rows, self._is_other_reply, "prediction", "reply")
        for position, row in self._one_for_each_item(enumerate(checked)):
            key, value = finder.find(row, position), row.cells.get("answer")
            if self.kind.lists_answers:
                yield row, key, listed(row, "answer")
                continue
            reply = as_box(value) or (
                "; ".join(listed(row, "answer")) if isinstance(value, list) else row.text("answer")
            )
            copies.see(row, key, reply)
            yield row, key, reply
        if not self.found_columns.intersection(self._reply_names):
            copies.refuse_if_all()

    def as_run_row(self, row: Row) -> Row:
        return row

    def run_rows(self, path: Path, columns: Columns, *, reply: str) -> Iterator[Row]:
        """With the user's names. One that held the references holds the reply only if no other can."""
        preferred = {role: names for role, names in self.named.items() if role in columns.usual}
        usual = {**columns.usual, reply: " ".join([columns.usual[reply], *self.named.get("answer", ())])}
        preferred[reply] = self._reply_names
        return self._noted(read_table(path, replace(columns, usual=usual, preferred=preferred)), set())

    @property
    def _reply_names(self) -> Sequence[str]:
        others = [name for name in self.named.get("answer", ()) if name not in self._reference_columns]
        return self.named.get("prediction") or others

    def _is_rival(self, column: str) -> bool:
        # A benchmark may keep a choice's letter beside the free-form answer.
        is_settled = self.found_columns.intersection(self.named.get("answer", ())) or not all(
            map(is_reference, self._reference_columns)
        )
        return is_reference(column) and not is_settled

    def _is_other_reply(self, column: str) -> bool:
        is_settled = column in self.named.get("answer", ()) or self.found_columns.intersection(
            self._reply_names
        )
        return not is_settled and not self.kind.lists_answers and self.may_be_reply(column)

    def _noted(self, rows: Iterable[Row], answer_columns: set[str]) -> Iterator[Row]:
        layout = None
        for row in rows:
            if row.names is not layout:
                self.found_columns.update(layout := row.names)
                answer_columns.add(row.own_name("answer"))
            yield row

    def _one_for_each_item(self, rows: Iterable[tuple[int, Row]]) -> Iterable[tuple[int, Row]]:
        """To generate questions, an image's rows are one item, whose answer lists their questions."""
        if not self.kind.lists_answers:
            return rows
        merged: dict[str, Row] = {}
        for _, row in rows:
            value = unpacked(
                row.cells.pop("question") if "question" in row.cells else row.cells.get("answer")
            )
            key = image_name(row) or row.text("key", required=True)
            first = merged.setdefault(key, replace(row, cells=row.cells | {"key": key, "answer": []}))
            first.cells["answer"] += value if isinstance(value, list) else [value]
        return enumerate(merged.values())
