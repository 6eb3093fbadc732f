"""What a case is recognised by when it is imported again.

No one mark lasts: a new reader stores other pixels, a new export changes the files, and files get renamed.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evaluator.benchmarks.image_cells import IMAGE_EXTENSION
from evaluator.items import Item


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


def marks_by_case(task: int, items: Sequence[Item], checksums: Mapping[str, str]) -> dict[str, Marks]:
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
        if (image := (item.case, item.picture, item.image_key, checksum)) not in seen:
            seen.add(image)
            _add_image(marks, task, item, checksum)
    return cases


def of_pixels(media: Sequence[str]) -> str:
    return f"pixels {_digest(*media)}"


def as_real(image: str) -> str:
    return f"real {image}"


def as_bare(name: str) -> str:
    """The name of an image that was imported without its file."""
    return f"bare {name}"


def _add_image(marks: Marks, task: int, item: Item, checksum: str | None) -> None:
    if item.media:
        pixels = of_pixels(item.media)
        marks.contents.add((pixels, f"files {checksum}") if checksum else (pixels,))
        marks.images.update(item.images)
    if item.named_case:
        marks.patients.add(f"case {item.named_case}")
    if item.has_image_name:
        name = IMAGE_EXTENSION.sub("", item.image_key)
        marks.names_in_task.add(f"name in task {task} {name}")
        # Numbers and rows' ids start again in each task.
        if not name.isdecimal() and not item.key.endswith(item.image_key):
            marks.names_in_challenge.add(f"name {name}")


def _title(item: Item) -> str:
    if not item.has_image_name:
        return item.named_case or f"row {item.key}"
    return f"{item.named_case} ({item.image_key})" if item.named_case else item.image_key


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]
