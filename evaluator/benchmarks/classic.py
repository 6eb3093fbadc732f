"""VQA-RAD, SLAKE, PathVQA, PMC-VQA and OmniMedVQA."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from evaluator.benchmarks.columns import REPLY
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.selection import Selection
from evaluator.errors import InputError
from evaluator.reading.decisions import is_yes_or_no
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row


class OpenAndClosedFormat(Format):
    own_groups = ("answer_type",)

    def complete(self, row: Row) -> None:
        answer = row.cells.get("answer")
        is_closed = isinstance(answer, str) and is_yes_or_no(answer)
        row.cells["answer_type"] = row.text("answer_type").lower() or ("closed" if is_closed else "open")


class VqaRadFormat(OpenAndClosedFormat):
    def complete(self, row: Row) -> None:
        super().complete(row)
        types = row.cells.get("question_type")
        if isinstance(types, str):
            row.cells["question_type"] = types.upper().split(",")

    def usual_rows(self, rows: Iterable[tuple[int, Row]], selection: Selection) -> Iterable[tuple[int, Row]]:
        every, wants_test = list(rows), selection.part == "test"
        own = [pair for pair in every if pair[1].text("phrase_type").startswith("test") == wants_test]
        if not selection.part or len(own) in (0, len(every)):
            return every
        selection.note(
            f"The {len(own):,} {selection.part} rows of {len(every):,} were taken, by their phrase_type."
        )
        return own


class SlakeFormat(OpenAndClosedFormat):
    # `img_id` is a number that no file has.
    question_columns: Mapping[str, str] = {
        **Format.question_columns,
        "image_id": "img_name",
        "question_type": "question_type content_type",
    }
    has_unanswered_rows = has_joint_runs = True

    def usual_rows(self, rows: Iterable[tuple[int, Row]], selection: Selection) -> Iterable[tuple[int, Row]]:
        return (pair for pair in rows if pair[1].text("q_lang") in ("", self.task.language))


class PmcVqaFormat(Format):
    # Version 2's `index` is the figure's. Version 1 has the letter beside the text.
    question_columns: Mapping[str, str] = {
        **Format.question_columns,
        "key": "qid question_id id",
        "answer": "answer_label answer",
    }


class OmniMedVqaFormat(Format):
    prediction_columns: Mapping[str, str] = {**Format.prediction_columns, "answer": f"model_pred {REPLY}"}
    takes_folders = True

    def question_rows(self, path: Path, columns: Columns) -> Iterator[Row]:
        """A folder has a file for each source set."""
        files = sorted(path.rglob("[!.]*.json")) if path.is_dir() else [path]
        if not files:
            raise InputError(path, " holds no JSON file.")
        return (row for file in files for row in read_table(file, columns))
