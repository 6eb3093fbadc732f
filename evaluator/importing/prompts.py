"""Reads a source of prompts and their real images into items."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluator.benchmarks.cells import listed
from evaluator.benchmarks.columns import IMAGE, IMAGE_ID
from evaluator.benchmarks.gi_images import read_mapping, read_prompts
from evaluator.benchmarks.image_cells import images_of
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.selection import Selection
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.importing.intake import MediaIntake, Stored, StoredMedia
from evaluator.importing.sources import Source, SourceItems, report_unreadable, source_rows
from evaluator.items import Item, Split, with_arrays
from evaluator.messages import Control, OnServer
from evaluator.tables.rows import Columns, Row

PROMPT_COLUMNS = Columns(
    {"prompt": "prompt caption text description", "image": IMAGE, "image_id": IMAGE_ID},
    ["prompt|image|image_id"],
)


@dataclass
class _Prompt:
    text: str
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Each real image's name, and its stored file.
    images: list[tuple[str, Stored]] = field(default_factory=list)


def read_prompt_source(
    challenge: Challenge, task: Task, source: Source, notes: list[str], on_image: Callable[[], None]
) -> SourceItems:
    if source.cluster_by:
        raise InputError(
            "Prompts are cut and clustered in pairs, so ", Control.CASE, " does not apply to this task."
        )
    path = Path(source.location)
    with MediaIntake(source.finder(), challenge.media, on_image) as intake:
        if source.real_mapping or (path.is_file() and not path.suffix):
            if source.where:
                raise InputError(
                    OnServer("--where chooses the rows of a table, which this file of prompts is not.")
                )
            prompts = list(_native(challenge, path, source, intake))
        else:
            columns = replace(PROMPT_COLUMNS, chosen=source.columns)
            selection = Selection(source.where)
            prompts = _from_rows(
                filter(selection.keeps, source_rows(source, Format(task), columns)), task, intake
            )
            selection.report(notes)
        problems: dict[str, str] = {}
        items = [_item(number, prompt, problems) for number, prompt in enumerate(prompts, start=1)]
        notes += intake.warnings()
    report_unreadable(problems, source, notes)
    if not items:
        raise InputError(source.name, " holds no prompts.")
    # The two wordings of an objective are one unit, when cutting and when resampling.
    pairs = [items[start : start + 2] for start in range(0, len(items), 2)]
    return SourceItems([item._replace(image_key=_name_of(pair)) for pair in pairs for item in pair], {})


def _native(challenge: Challenge, path: Path, source: Source, intake: MediaIntake) -> Iterator[_Prompt]:
    texts = read_prompts(path)
    numbers = list(range(1, len(texts) + 1))
    mapping = read_mapping(source.real_mapping, numbers) if source.real_mapping else {}
    # The real images are those of the first task, so they need not be on disk a second time.
    imported = {
        item.image_key: item.media
        for split_id in challenge.stored()
        for item in challenge.imported(split_id)
        if item.media and source.data_root is None
    }
    for number, text in zip(numbers, texts, strict=True):
        names = mapping.get(number, [])
        yield _Prompt(
            text, images=[(n, _done(imported[n]) if n in imported else intake.add(n)) for n in names]
        )


def _done(media: tuple[str, ...]) -> Stored:
    stored: Stored = Future()
    stored.set_result(StoredMedia(media, checksum=""))
    return stored


def _from_rows(rows: Iterator[Row], task: Task, intake: MediaIntake) -> list[_Prompt]:
    prompts: dict[str, _Prompt] = {}
    for row in rows:
        text = row.text("prompt", required="prompt" in row.cells)
        groups = {group: names for group in task.dimensions if (names := listed(row, row.column(group)))}
        prompt = prompts.setdefault(text, _Prompt(text, groups))
        for image in images_of(row):
            prompt.images.append(
                (image if isinstance(image, str) else f"row {row.number}", intake.add(image))
            )
    return list(prompts.values())


def _item(number: int, prompt: _Prompt, problems: dict[str, str]) -> Item:
    names, media = [], []
    for name, stored in prompt.images:
        try:
            if not stored.result().names[0].endswith(".png"):
                raise InputError("a volume, where an image is needed")
        except InputError as error:
            problems[name] = str(error)
        else:
            # Each page is a real image.
            pages = [image for image, _ in with_arrays(stored.result().names)]
            media += pages
            names += [name] * len(pages)
    inputs = {"prompt": prompt.text, "number": number}
    # An output answers this wording, and must not be scored against another that takes its number.
    key = f"{number}-{hashlib.sha256(prompt.text.encode()).hexdigest()[:8]}"
    return Item(key, "", Split.PUBLIC, inputs, tuple(names), prompt.groups, reference_media=tuple(media))


def _name_of(pair: list[Item]) -> str:
    digest = hashlib.sha256(repr([(item.inputs["prompt"], item.reference_media) for item in pair]).encode())
    return f"{pair[0].inputs['prompt'][:40]} ({digest.hexdigest()[:8]})"
