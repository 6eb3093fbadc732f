"""Questions and predictions as plain tables. A benchmark's format overrides what it does differently."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.benchmarks.cells import listed, other_columns, references_of, whole
from evaluator.benchmarks.columns import (
    PREDICTIONS,
    QUESTIONS,
    CopyCheck,
    is_reference,
    may_be_reply,
)
from evaluator.benchmarks.image_cells import image_name
from evaluator.benchmarks.layouts import Reply, layout_of
from evaluator.benchmarks.matching import KeyFinder
from evaluator.benchmarks.options import options_of
from evaluator.benchmarks.selection import Selection
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.messages import Control, Fix
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row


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
    # Of the questions, in a benchmark's own folder.
    file_name = ""
    # A track's name, by what the papers' tables call its input.
    track_names: Mapping[str, str] = {}
    # Whether a run may also answer the rows of the other tasks.
    has_joint_runs = False

    def __init__(self, task: Task, named: Mapping[str, Sequence[str]] = {}) -> None:
        """`named` holds the user's names for each role, which the references or the run may have."""
        self.task, self.kind, self.named = task, task.task_kind, named
        self.layout = layout_of(self.kind)
        self._groups = tuple(dict.fromkeys((*task.dimensions, *self.own_groups)))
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
        return self.layout.needed(is_whole=is_whole)

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        return read_table(path, columns)

    def usual_rows(self, rows: Iterable[tuple[int, Row]], selection: Selection) -> Iterable[tuple[int, Row]]:
        """Those that the benchmark takes, unless the user chooses."""
        return rows

    def views(self, name: str, root: Path) -> dict[str, str]:
        """The files that show one case in several ways, by the name of each way."""
        return {}

    def views_in_folder(self, name: str, root: Path) -> dict[str, str]:
        """Those that the folder has for any case, though this one's file may be missing."""
        return {}

    def tool_files(self, track: str, root: Path) -> dict[str, Path]:
        """A track's tools by file name, their code as `tools.py`. Raises `InputError` if data is lacking."""
        return {}

    def tool_data(self, source: Path, target: Path) -> bytes:
        """What a file of the tools is to hold. The target may exist, and have other cases' data."""
        return source.read_bytes()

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
        if "answer" not in columns.chosen:
            noted = self._noted(rows, self._reference_columns)
            rows = self.layout.without_rivals(noted, self._is_rival, "answer", "reference")
        seen: dict[str, int] = {}
        # Rows share their few combinations of groups, which saves a dictionary a row.
        known_groups: dict[str, dict[str, tuple[str, ...]]] = {}
        layout, grouping = None, []
        numbered: Iterable[tuple[int, Row]] = enumerate(rows, start=selection.first_key)
        if selection.where:
            numbered = ((position, row) for position, row in numbered if selection.keeps(row))
        else:
            numbered = self.usual_rows(numbered, selection)
        for position, row in self.layout.one_for_each_item(numbered):
            self.complete(row)
            cells = row.cells
            key = whole(row.text("key", required=True)) if "key" in cells else str(position)
            if key in seen:
                repeat = row.error(f"the id {key!r} is also at {row.unit} {seen[key]}")
                raise InputError(str(repeat), " ", Fix.NOT_AN_ID.of(column=row.own_name("key")))
            seen[key] = row.number
            references, weights = references_of(row)
            if not references and (selection.skips_unanswered or self.has_unanswered_rows):
                selection.unanswered.append(row.place)
                continue
            if not references:
                raise row.error(
                    "the answer is missing. An import leaves such rows out with ", Control.SKIP_MISSING
                )
            if row.names is not layout:
                layout, grouping = row.names, list(map(row.column, self._groups))
            spelt = repr([*map(cells.get, grouping)])
            if spelt not in known_groups:
                found = zip(self._groups, (listed(row, column) for column in grouping), strict=True)
                known_groups[spelt] = {group: tuple(dict.fromkeys(names)) for group, names in found if names}
            inputs = other_columns(row) if keep_columns else {}
            inputs.update(self.layout.inputs(row, self))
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
        items = list(self.task.grouped([item for _, item in read]))
        if not items:
            raise InputError(f"{path.name} holds no questions.")
        if not self.usual_question or "question" not in self.kind.columns:
            return items
        # As on import, since a reply's reading depends on its question.
        usual = {"question": self.usual_question}
        return [
            item if item.inputs.get("question") else item._replace(inputs={**item.inputs, **usual})
            for item in items
        ]

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        """Each row with the key of the question that it answers."""
        needed = [self.layout.answer_column]
        rows = self.run_rows(path, Columns(self.prediction_columns, needed), reply="answer")
        rows = map(self.as_run_row, rows)
        finder, copies = KeyFinder(items), CopyCheck(items, self.named.get("answer", ()))
        checked = self.layout.without_rivals(rows, self._is_other_reply, "prediction", "reply")
        for position, row in self.layout.one_for_each_item(enumerate(checked)):
            key, reply = finder.find(row, position), self.layout.reply(row)
            if isinstance(reply, str):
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
        return not is_settled and self.may_be_reply(column)

    def _noted(self, rows: Iterable[Row], answer_columns: set[str]) -> Iterator[Row]:
        layout = None
        for row in rows:
            if row.names is not layout:
                layout = row.names
                self.found_columns.update(layout)
                answer_columns.add(row.own_name("answer"))
            yield row
