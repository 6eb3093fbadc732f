"""ImageCLEFmed MEDVQA-GI: Kvasir-VQA's rows, which a run answers by position."""

from collections.abc import Mapping

from evaluator.benchmarks.cells import listed
from evaluator.benchmarks.columns import is_named_reply
from evaluator.benchmarks.plain import Format
from evaluator.tables.rows import Row

# The first phrase that a question holds, or starts with, gives its type.
_TYPES = {
    "check all": "multiple choice",
    "what color": "colour",
    "what colour": "colour",
    "where": "location",
    "how many": "count",
}


class GiFormat(Format):
    # Any id in the file is the image's.
    question_columns: Mapping[str, str] = {**Format.question_columns, "key": "index"}
    prediction_columns: Mapping[str, str] = {**Format.prediction_columns, "key": "index"}

    def may_be_reply(self, column: str) -> bool:
        """Real runs add keys of their own beside `answer`."""
        return is_named_reply(column)

    def complete(self, row: Row) -> None:
        question = row.text("question").lower()
        if question and not listed(row, "question_type"):
            is_closed = question.startswith(("is ", "are ", "have ", "has ", "does ", "do "))
            named = (kind for phrase, kind in _TYPES.items() if phrase in question)
            row.cells["question_type"] = next(named, "yes/no" if is_closed else "single choice")
