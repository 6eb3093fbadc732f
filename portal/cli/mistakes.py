"""The report of a run's mistakes, for the commands that write one."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from evaluator.answering.scans import Pictures, load_scans
from evaluator.card.mistakes import Mistakes
from evaluator.card.model import ReviewedRow
from evaluator.card.report import write_report
from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from evaluator.paths import home
from portal.cli.score_tables import printable

_MOST_CONFUSIONS = 3


def report_on_sample(
    challenge: Challenge, number: int, rows: Sequence[ReviewedRow], scores: dict[str, float]
) -> None:
    """Each check of a task replaces the report of the one before, and is compared with it."""
    task = challenge.config.task(number)
    images = {item.key: task.given(item).images for item in challenge.items(number, Split.SAMPLE)}

    def pictures_of(key: str) -> Pictures:
        return load_scans([challenge.media / name for name in images[key]], task.asking.window)

    sample = hashlib.sha256(repr(sorted((row.key, row.question, images[row.key]) for row in rows)).encode())
    path = home() / "reports" / f"task{number}-{sample.hexdigest()[:12]}.html"
    title = f"{challenge.config.name}, task {number}: the sample"
    tell_of(
        write_report(path, title=title, scores=scores, card=None, rows=rows, pictures_of=pictures_of), path
    )


def tell_of(mistakes: Mistakes, path: Path) -> None:
    lines = []
    for reference, reading, count in mistakes.confusions[:_MOST_CONFUSIONS]:
        answer = repr(reading[:80]) if reading else "nothing"
        lines.append(f"  {count} times it said {answer} where the reference is {reference[:80]!r}.")
    print(mistakes.summary, *map(printable, lines), f"See them in {path}", sep="\n", file=sys.stderr)
