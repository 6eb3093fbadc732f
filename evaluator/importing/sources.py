"""Reads a source into items, with their images stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from PIL import Image

from evaluator.benchmarks import format_of
from evaluator.benchmarks.cells import whole
from evaluator.benchmarks.image_cells import NUMBERED_IMAGE, images_of, with_shared_images
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.selection import Selection
from evaluator.benchmarks.vqa_med import native_lines
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.tracks import NOTHING
from evaluator.errors import InputError, counted, first_few
from evaluator.importing.finder import Finder
from evaluator.importing.hub_source import dataset_rows
from evaluator.importing.intake import MediaIntake, Stored
from evaluator.items import VARIANTS, Item
from evaluator.messages import Control, Fix, Message
from evaluator.tables import READERS, read_table
from evaluator.tables.rows import Columns, Row, plain_name

_MOST_LISTED = 30
_IMPORT_AGAIN = Message("No split was changed. ", Fix.ADD_IMAGES)
_OR_SKIP = Message(" Or do without their rows: use ", Control.SKIP_MISSING, ".")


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
    where: Sequence[str] = ()
    # The key of the first row, where rows have no ids.
    first_key: int = 0
    part: str = "test"
    # For a table from the browser, which must not name the server's own files.
    is_confined: bool = False

    def finder(self) -> Finder:
        return Finder(self.root, is_confined=self.is_confined)

    @property
    def name(self) -> Path | str:
        """For messages. A data set on the Hub has no path."""
        return Path(self.location) if Path(self.location).exists() else self.location

    @property
    def root(self) -> Path:
        return self.data_root or (Path(self.location).parent if Path(self.location).is_file() else Path())


@dataclass(frozen=True)
class SourceItems:
    items: list[Item]
    # Of each row's source files, by its key.
    checksums: dict[str, str]


def in_folder(source: Source, task: Task) -> Source:
    """Where the source is a benchmark's own folder, its file of questions."""
    folder, name = Path(source.location), format_of(task).file_name
    if not name or not folder.is_dir():
        return source
    found = [*folder.glob(name), *sorted(folder.glob(f"*/{name}"))]
    if not found:
        raise InputError(folder, f" holds no {name}. Name the file of the questions as the source.")
    return replace(source, location=str(found[0]))


def source_rows(source: Source, format_: Format, columns: Columns) -> Iterator[Row]:
    path = Path(source.location)
    if path.is_file() or (path.is_dir() and format_.takes_folders):
        return format_.question_rows(path, columns)
    if path.suffix and path.suffix.lower() in READERS:
        raise InputError(path, " does not exist.")
    return dataset_rows(source.location, source.hub_split, source.hub_config, columns)


def read_source(
    challenge: Challenge, task: Task, source: Source, notes: list[str], on_image: Callable[[], None]
) -> SourceItems:
    tracks = challenge.config.tracks_of(task.number)
    gives_images = any(track.runs_jobs and track.gives != NOTHING for track in tracks)
    needs_images = gives_images or source.data_root is not None
    # A track that gives one view needs it of every case, so a case that lacks one is like a missing image.
    has_tracks = any(track.gives_one_view for track in tracks)
    pending: list[tuple[Item, list[tuple[str, Stored]]]] = []
    # By key and by perturbation.
    variants: dict[str, dict[str, tuple[str, Stored]]] = {}
    imageless: list[str] = []
    format_ = format_of(task)
    views_of = cache(format_.views_in_folder if has_tracks else format_.views)
    with MediaIntake(source.finder(), challenge.media, on_image, keeps_videos=has_tracks) as intake:
        for row, item in source_items(task, source, notes, is_whole=needs_images or task.runs_jobs):
            if source.cluster_by:
                column = row.column(plain_name(source.cluster_by))
                if column not in row.cells:
                    raise row.error(f"{source.cluster_by} is not one of its columns: {', '.join(row.names)}")
                item = item._replace(named_case=whole(row.text(column, required=True)))
            images = images_of(row) if needs_images else []
            if needs_images and not images:
                imageless.append(row.place)
                continue
            if (
                len(images) == 1
                and isinstance(images[0], str)
                and (views := views_of(images[0], source.root))
            ):
                images, item = (
                    list(views.values()),
                    item._replace(inputs={**item.inputs, "views": list(views)}),
                )
            own = [
                (cell if isinstance(cell, str) else f"the image in {row.place}", intake.add(cell))
                for cell in images
            ]
            inputs = {
                name: value for name, value in item.inputs.items() if not NUMBERED_IMAGE.fullmatch(name)
            }
            pending.append((item._replace(inputs=inputs), own))
            for name in task.own_perturbations if needs_images else ():
                if file := row.text(row.column(name)):
                    variants.setdefault(item.key, {})[name] = file, intake.add(file)
        _report_imageless(imageless, source, notes)
        read = _with_variants(_with_media(pending, source, notes), variants, source, notes)
        notes += intake.warnings()
    for item in read.items:
        if item.inputs.get("regions") and item.media and item.media[0].endswith(".png"):
            with Image.open(challenge.media / item.media[0]) as image:
                item.inputs["regions"]["size"] = list(image.size)
    if not read.items:
        raise InputError(source.name, " holds no questions.")
    return read


def source_items(
    task: Task, source: Source, notes: list[str], *, is_whole: bool
) -> Iterator[tuple[Row, Item]]:
    """Without media. `is_whole` asks for all that a script is given."""
    format_, selection = (
        format_of(task),
        Selection(source.where, source.skip_missing, source.first_key, source.part),
    )
    columns = format_.columns(source.columns, is_whole=is_whole)
    # Searching the source's folder takes time, and only rows that name masks need it.
    finder = cache(source.finder)
    format_.find_file = lambda name: finder().find(name)
    columns = replace(columns, allows_gaps=source.skip_missing)
    if _is_case_taken_for_key(source, format_, columns):
        columns = replace(columns, chosen={**columns.chosen, "key": ""})
    read = format_.items(
        with_shared_images(source_rows(source, format_, columns)), columns, selection=selection
    )
    asks = is_whole and "question" in task.task_kind.columns
    yield from _with_questions(read, source, format_, notes) if asks else read
    selection.report(notes)


def _is_case_taken_for_key(source: Source, format_: Format, columns: Columns) -> bool:
    """A column of patients may be called "ID". Where no value repeats, it serves as the rows' ids too."""
    case = plain_name(source.cluster_by)
    if "key" in columns.chosen or case not in columns.usual.get("key", "").split():
        return False
    keys = [row.text("key") for row in source_rows(source, format_, columns) if row.column(case) == "key"]
    return len(set(keys)) < len(keys)


def _with_questions(
    read: Iterator[tuple[Row, Item]], source: Source, format_: Format, notes: list[str]
) -> Iterator[tuple[Row, Item]]:
    questions = _questions(source.questions, format_) if source.questions else None
    for row, item in read:
        question = item.inputs.get("question") or _question(row, item, questions, format_, notes)
        yield row, item._replace(inputs={**item.inputs, "question": question})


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
    note = Message(f"Each question is {format_.usual_question!r}. ", Fix.GIVE_QUESTIONS)
    notes += [] if note in notes else [note]
    return format_.usual_question


def _with_media(
    pending: Sequence[tuple[Item, Sequence[tuple[str, Stored]]]], source: Source, notes: list[str]
) -> SourceItems:
    read, problems = SourceItems([], {}), {}
    for item, images in pending:
        media: list[str] = []
        checksums = []
        for name, stored in images:
            try:
                media += stored.result().names
                checksums.append(stored.result().checksum)
            except InputError as error:
                problems[name] = str(error)
        if not any(name in problems for name, _ in images):
            read.items.append(item._replace(media=tuple(media)))
            read.checksums[item.key] = "+".join(checksums)
    report_unreadable(problems, source, notes)
    return read


def _with_variants(
    read: SourceItems,
    variants: Mapping[str, Mapping[str, tuple[str, Stored]]],
    source: Source,
    notes: list[str],
) -> SourceItems:
    items, problems = [], {}
    for item in read.items:
        stored_files = {}
        for perturbation, (name, stored) in variants.get(item.key, {}).items():
            try:
                stored_files[perturbation] = list(stored.result().names)
            except InputError as error:
                problems[name] = str(error)
        items.append(item._replace(inputs={**item.inputs, VARIANTS: stored_files}) if stored_files else item)
    report_unreadable(problems, source, notes, left_out="These variants")
    return replace(read, items=items)


def report_unreadable(
    problems: Mapping[str, str],
    source: Source,
    notes: list[str],
    *,
    fix: str = _IMPORT_AGAIN,
    left_out: str = "Their rows",
) -> None:
    if not problems:
        return
    more = f"\n  and {len(problems) - _MOST_LISTED:,} more" if len(problems) > _MOST_LISTED else ""
    names = "".join(f"\n  {name}: {cause}" for name, cause in list(problems.items())[:_MOST_LISTED])
    # The folder of an organizer's uploads is the portal's own affair.
    where = "" if source.is_confined else Message(" under ", source.root)
    listing = Message(f"{len(problems):,} images cannot be read", where, f":{names}{more}\n")
    if not source.skip_missing:
        raise InputError(listing, fix, _OR_SKIP)
    notes.append(Message(listing, f"{left_out} were left out."))


def _report_imageless(places: list[str], source: Source, notes: list[str]) -> None:
    if not places:
        return
    listing = f"No image is named in {counted(len(places), 'row')}: {first_few(places)}."
    if not source.skip_missing:
        fix = "Write the image's name in each row, also where it is the same as above."
        raise InputError(f"{listing} {fix}", _OR_SKIP)
    notes.append(f"{listing} They were left out.")
