"""Each row's reply, with how it was read and scored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import isnan

from evaluator.arrays import np
from evaluator.card.model import ReviewedRow
from evaluator.challenge.config import Task
from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Rows
from evaluator.metrics.composed import Summary
from evaluator.reading.reader import read_replies
from evaluator.scoring.scores import Measured, statistics_of, with_parts, within_groups
from evaluator.tables.sheets import as_csv

_BLOCK = 1000
_RIGHT_FROM = 0.75
_MOST_TOLD, _LONGEST_TOLD = 10, 160


@dataclass(frozen=True)
class ReadRow:
    key: str
    question: str
    reply: str
    # Empty where no answer was found.
    reading: str
    reference: str


def read_rows(task: Task, items: Sequence[Item], answers: Sequence[Answer]) -> list[ReadRow]:
    """Where no metric scores a reading, the reply stands for it."""
    readings = read_replies(items, answers) if task.scores_readings else answers
    return [
        ReadRow(
            key=item.key,
            question=str(item.inputs.get("question") or ""),
            reply=answer.text,
            reading=with_option(item, reading.text),
            reference=" | ".join(with_option(item, reference) for reference in item.references),
        )
        for item, answer, reading in zip(items, answers, readings, strict=True)
    ]


def review_rows(task: Task, items: Sequence[Item], answers: Sequence[Answer]) -> list[ReviewedRow]:
    """A row is right if it scores most of its metric's range, or if its reading is a reference."""
    metric = task.scored_by
    is_quick = all(part.reads == "text" and not part.is_slow for part in with_parts(task, metric))
    if is_quick and metric.range == (0, 1) and metric.direction == "higher":
        found = statistics_of(task, items, {"text": answers}, only=metric)
        values = row_values(*within_groups(task, found)[metric.name])
    else:
        values = np.full(len(items), np.nan)
    reviewed = []
    for row, item, value in zip(read_rows(task, items, answers), items, values.tolist(), strict=True):
        references = {with_option(item, reference).strip().casefold() for reference in item.references}
        is_right = value >= _RIGHT_FROM or row.reading.strip().casefold() in references
        reviewed.append(ReviewedRow(**asdict(row), is_right=is_right))
    return reviewed


def row_values(summary: Summary, statistics: Rows) -> Floats:
    """A metric on each row alone, or NaN where it leaves the row out. Only a mean is the mean of these."""
    from scipy.sparse import csr_array

    rows, values = csr_array(statistics), np.full(statistics.shape[0], np.nan)
    for start in range(0, len(values), _BLOCK):
        block = rows[start : start + _BLOCK].toarray()
        values[start : start + _BLOCK] = np.where(block.any(axis=1), summary.value(block), np.nan)
    return values


def rows_file(rows: Sequence[ReadRow], measured: Measured) -> bytes:
    columns = [row_values(summary, statistics).tolist() for summary, statistics in measured.summed.values()]
    lines = (
        (
            row.key,
            row.question,
            row.reply,
            row.reading,
            row.reference,
            *(None if isnan(v) else v for v in values),
        )
        for row, *values in zip(rows, *columns, strict=True)
    )
    return as_csv(["key", "question", "reply", "reading", "reference", *measured.summed], lines)


def tell_readings(rows: Sequence[ReadRow]) -> tuple[str, list[str]]:
    """For a team, of its replies to the sample: a text on those that needed reading, and any warning."""
    unanswered = [row for row in rows if not row.reading]
    reworded = [
        row for row in rows if row.reading and row.reply.strip() not in (row.reading, row.reading[:1])
    ]
    lines = list(map(_how_read, [*unanswered, *reworded][:_MOST_TOLD]))
    text = "\n".join(["How your replies to the sample were read:", *lines]) if lines else ""
    if not unanswered:
        return text, []
    return text, [
        f"No answer was found in {len(unanswered)} of {len(rows)} replies to the sample. {lines[0]}"
    ]


def _how_read(row: ReadRow) -> str:
    reading = repr(row.reading[:_LONGEST_TOLD]) if row.reading else "no answer"
    return f"{row.reply[:_LONGEST_TOLD]!r} was read as {reading}."


def with_option(item: Item, text: str) -> str:
    options = item.inputs.get("options") or {}
    return f"{text}: {options[text]}" if text in options else text
