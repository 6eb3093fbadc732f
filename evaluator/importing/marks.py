"""What a case is recognised by when it is imported again.

No one mark lasts: a new reader stores other pixels, a new export changes the files, and files get renamed.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evaluator.benchmarks.image_cells import IMAGE_EXTENSION
from evaluator.items import Item

# By a picture, the stored files of the same images in an earlier export.
Originals = Mapping[str, tuple[str, ...]]
ROW = "asked"
# Data sets count their patients from 1, while a hospital's own ids are longer.
_COUNTED_DIGITS = 4


@dataclass
class Marks:
    """Of one case. Each mark is a text that the ledger keeps."""

    # What a message calls the case.
    title: str
    has_images: bool
    # For what each row shows: the marks of its source files and its stored pixels, or of its prompt.
    contents: set[tuple[str, ...]] = field(default_factory=set)
    # Single stored images, by their file names.
    images: set[str] = field(default_factory=set)
    real_images: set[str] = field(default_factory=set)
    patients: set[str] = field(default_factory=set)
    # The images' names. Another source may give the same ones to other images.
    names_in_task: set[str] = field(default_factory=set)
    names_in_challenge: set[str] = field(default_factory=set)
    # For rows that name no image: what they ask with their references, and with their position.
    rows: set[str] = field(default_factory=set)
    positions: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        return self.names_in_task | self.names_in_challenge

    @property
    def all_contents(self) -> set[str]:
        return {mark for marks in self.contents for mark in marks}

    @property
    def kept(self) -> set[str]:
        """All that the ledger records."""
        marks = self.all_contents | self.images | self.patients | self.names | self.rows | self.positions
        marks |= set(map(as_real, self.real_images))
        return marks if self.has_images else marks | set(map(as_bare, self.names))


def marks_by_case(
    task: int, items: Sequence[Item], checksums: Mapping[str, str], originals: Originals
) -> dict[str, Marks]:
    """`checksums` has that of each row's source files, by its key, where they are known."""
    cases: dict[str, Marks] = {}
    seen: set[tuple[str, str, str, str | None]] = set()
    for item in items:
        if item.case not in cases:
            cases[item.case] = Marks(_title(item), has_images=bool(item.media))
        marks = cases[item.case]
        if not item.media and item.inputs.get("prompt"):
            marks.contents.add((f"prompt {_digest(item.inputs['prompt'])}",))
        marks.real_images.update(item.reference_media)
        if not item.has_image_name:
            marks.rows.add(f"row {_digest(task, item.inputs, item.references)}")
            marks.positions.add(f"position {_digest(task, item.inputs, item.image_key)}")
        # An image has many questions, and its marks are made once.
        checksum = checksums.get(item.key)
        image = (item.case, item.picture, item.image_key, checksum)
        if image not in seen:
            seen.add(image)
            _add_image(marks, task, item, checksum, originals)
    return cases


def row_marks(task: int, item: Item) -> list[str]:
    """What a row is recorded by: its question with its pixels, and with its image's name."""
    if item.media:
        named = [_asked(item, _name_mark(task, item))] if item.has_image_name else []
        return [_asked(item, item.media), *named]
    if item.has_image_name:
        name = _name_mark(task, item)
        return [_asked(item, name), _asked(item, as_bare(name))]
    return [_asked(item, item.references)] if item.inputs.get("question") else []


def sought_row_marks(task: int, item: Item, originals: Originals) -> list[str]:
    """What the same row would have been recorded by. A name counts only where one side has no image."""
    if not item.media:
        return row_marks(task, item)[:1]
    marks = [_asked(item, media) for media in (item.media, originals.get(item.picture)) if media]
    if item.has_image_name:
        marks.append(_asked(item, as_bare(_name_mark(task, item))))
    return marks


def name_of(item: Item) -> str:
    return IMAGE_EXTENSION.sub("", item.image_key)


def of_pixels(media: Sequence[str]) -> str:
    return f"pixels {_digest(*media)}"


def as_real(image: str) -> str:
    return f"real {image}"


def as_bare(name: str) -> str:
    """The name of an image that was imported without its file."""
    return f"bare {name}"


def _add_image(marks: Marks, task: int, item: Item, checksum: str | None, originals: Originals) -> None:
    if item.media:
        content = [of_pixels(item.media)]
        if checksum:
            content.append(f"files {checksum}")
        if item.picture in originals:
            content.append(of_pixels(originals[item.picture]))
        marks.contents.add(tuple(content))
        marks.images.update(item.images)
    if patient := item.named_case:
        is_counted = patient.isdecimal() and len(patient) <= _COUNTED_DIGITS
        marks.patients.add(f"case in task {task} {patient}" if is_counted else f"case {patient}")
    if item.has_image_name:
        marks.names_in_task.add(f"name in task {task} {name_of(item)}")
        if _is_named_for_all_tasks(item):
            marks.names_in_challenge.add(f"name {name_of(item)}")


def _is_named_for_all_tasks(item: Item) -> bool:
    """Numbers and rows' ids start again in each task."""
    return not name_of(item).isdecimal() and not item.key.endswith(item.image_key)


def _name_mark(task: int, item: Item) -> str:
    return (
        f"name {name_of(item)}" if _is_named_for_all_tasks(item) else f"name in task {task} {name_of(item)}"
    )


def _asked(item: Item, shown: object) -> str:
    return f"{ROW} {_digest(shown, item.inputs.get('question'), item.inputs.get('options'))}"


def _title(item: Item) -> str:
    if not item.has_image_name:
        return item.named_case or f"row {item.key}"
    return f"{item.named_case} ({item.image_key})" if item.named_case else item.image_key


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]
