"""Reads a source into items, with their images stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.vqa_med import native_lines
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.importing.finder import Finder
from evaluator.importing.hub_source import dataset_rows
from evaluator.importing.intake import MediaIntake
from evaluator.items import Item, Split
from evaluator.tables import READERS, read_table
from evaluator.tables.rows import Columns, Row, plain_name

_MOST_LISTED = 30
_IMPORT_AGAIN = "No split was changed. Mend them or --data_root and import again, which resumes"


@dataclass(frozen=True)
class Source:
    location: str
    data_root: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    # A file of questions, for a benchmark that keeps them apart from the answers.
    questions: Path | None = None
    cluster_by: str = ""
    hub_split: str | None = None
    hub_config: str | None = None
    skip_missing: bool = False
    real_mapping: Path | None = None

    @property
    def root(self) -> Path:
        return self.data_root or (Path(self.location).parent if Path(self.location).is_file() else Path())


def source_rows(source: Source, format_: Format, columns: Columns) -> Iterator[Row]:
    if (path := Path(source.location)).is_file():
        return format_.question_rows(path, columns)
    if path.suffix and path.suffix.lower() in READERS:
        raise InputError(f"{path} does not exist.")
    return dataset_rows(source.location, source.hub_split, source.hub_config, columns)


def read_source(
    challenge: Challenge, task: Task, source: Source, notes: list[str], on_image: Callable[[], None]
) -> list[Item]:
    format_ = format_of(task)
    needs_images = "repo" in task.accepts or source.data_root is not None
    rows = source_rows(source, format_, format_.columns(source.columns, whole=needs_images))
    read = format_.items(rows, Split.PUBLIC, keep_columns=True)
    if needs_images and "question" in task.task_kind.columns:
        read = with_questions(read, source, format_, notes)
    pending: list[tuple[Item, Future[str] | None]] = []
    with MediaIntake(Finder(source.root), challenge.media, on_image) as intake:
        for row, item in read:
            if source.cluster_by:
                if plain_name(source.cluster_by) not in row.cells:
                    raise row.error(
                        f"--by {source.cluster_by} is not one of its columns: {', '.join(row.cells)}"
                    )
                item = item._replace(named_case=row.text(plain_name(source.cluster_by), required=True))
            pending.append((item, intake.add(image_of(row)) if needs_images else None))
        items = list(_with_media(pending, source, notes))
    if not items:
        raise InputError(f"{source.location} holds no questions.")
    return items


def with_questions(
    read: Iterator[tuple[Row, Item]], source: Source, format_: Format, notes: list[str]
) -> Iterator[tuple[Row, Item]]:
    questions = _questions(source.questions, format_) if source.questions else None
    for row, item in read:
        question = item.inputs.get("question") or _question(row, item, questions, format_, notes)
        yield row, item._replace(inputs={**item.inputs, "question": question})


def image_of(row: Row) -> str | bytes:
    image = row.cells.get("image")
    if isinstance(image, dict):
        image = image.get("bytes") or image.get("path")
    if isinstance(image, bytes):
        return image
    if name := row.as_text(image, "image") or row.text("image_id"):
        return name
    raise row.error("the image is missing")


def _questions(path: Path, format_: Format) -> dict[str, str]:
    if path.suffix.lower() == ".txt":
        return {row.text("key"): row.cells["answer"][0] for row in native_lines(path)}
    rows = read_table(path, Columns(format_.question_columns, ["key|image_id", "question"]))
    return {row.text("key") or row.text("image_id"): row.text("question") for row in rows}


def _question(
    row: Row, item: Item, questions: dict[str, str] | None, format_: Format, notes: list[str]
) -> str:
    if questions is not None and questions.get(item.key):
        return questions[item.key]
    if questions is not None or not format_.usual_question:
        raise row.error(f"there is no question for {item.key!r}")
    note = f"Each question is {format_.usual_question!r}. Give the real ones with --questions FILE."
    notes += [] if note in notes else [note]
    return format_.usual_question


def _with_media(
    pending: Sequence[tuple[Item, Future[str] | None]], source: Source, notes: list[str]
) -> Iterator[Item]:
    problems = {}
    for item, stored in pending:
        try:
            yield item._replace(media=(stored.result(),)) if stored else item
        except InputError as error:
            problems[item.image_key] = str(error)
    report_unreadable(problems, source, notes)


def report_unreadable(
    problems: Mapping[str, str], source: Source, notes: list[str], *, fix: str = _IMPORT_AGAIN
) -> None:
    if not problems:
        return
    more = f"\n  and {len(problems) - _MOST_LISTED:,} more" if len(problems) > _MOST_LISTED else ""
    names = "".join(f"\n  {name}: {cause}" for name, cause in list(problems.items())[:_MOST_LISTED])
    listing = f"{len(problems):,} images cannot be read under {source.root}:{names}{more}"
    if not source.skip_missing:
        raise InputError(f"{listing}\n{fix}; or leave their rows out with --skip_missing.")
    notes.append(f"{listing}\nTheir rows were left out.")
