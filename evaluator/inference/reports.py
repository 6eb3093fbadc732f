"""The report of a run on a benchmark's own files."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from evaluator.answering.scans import Pictures, load_scans
from evaluator.card.mistakes import Mistakes
from evaluator.card.report import write_report
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Answer, Item, with_arrays
from evaluator.media.formats import store_media
from evaluator.scoring.rows import review_rows
from evaluator.scoring.scores import Measured

Sources = Sequence[Path | bytes]


def write_run_report(
    path: Path,
    title: str,
    task: Task,
    items: Sequence[Item],
    answers: Sequence[Answer],
    measured: Measured,
    sources_of: Callable[[Item], Sources],
) -> Mistakes:
    item_of = {item.key: item for item in items}

    def pictures_of(key: str) -> Pictures:
        # A report is worth having without an image that cannot be found.
        try:
            return scans_of(sources_of(item_of[key]), task.asking.window)
        except InputError:
            return []

    rows = review_rows(task, items, answers)
    return write_report(
        path,
        title=title,
        scores=measured.result.scores,
        card=measured.card,
        rows=rows,
        pictures_of=pictures_of,
    )


def scans_of(sources: Sources, window: Sequence[float]) -> Pictures:
    """As a script would be given them."""
    with tempfile.TemporaryDirectory() as folder:
        stored: list[str] = []
        for source in sources:
            try:
                stored += store_media(source, Path(folder))
            except InputError as error:
                name = source if isinstance(source, Path) else "An image in the table"
                raise InputError(f"{name} is {error}. Mend it, then pass --resume.") from None
        return load_scans([Path(folder, image) for image, _ in with_arrays(stored)], window)
