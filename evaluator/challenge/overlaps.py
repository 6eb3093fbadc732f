"""Images and cases that are in two splits, of any tasks and phases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.items import ARRAY_SUFFIX, HIDDEN_SPLITS, VIDEO_SUFFIX, Item, Split
from evaluator.media.images import is_blank
from evaluator.messages import Control, Fix, Message


class _Contents:
    """One split's stored images, each with its name in the source, and its named cases."""

    def __init__(self, split_id: SplitId, items: Sequence[Item]) -> None:
        self.id = split_id
        rows = {(item.picture, item.reference_media): item for item in items}.values()
        self.images = {
            image: name
            for item in rows
            for image, name in item.files.items()
            if not image.endswith((ARRAY_SUFFIX, VIDEO_SUFFIX))
        }
        self.real_images = {image for item in rows for image in item.reference_media}
        self.pictures = {item.picture for item in rows}
        # Where a task has no images, their names stand for them.
        self.bare_names = {item.image_key for item in rows if not item.files and item.has_image_name}
        self.cases = {item.named_case for item in items} - {""}


@dataclass(frozen=True)
class Overlap:
    # Teams know more of this split than of the other, or as much.
    exposed: SplitId
    hidden: SplitId
    images: list[str]
    cases: list[str]
    is_allowed: bool

    @property
    def splits(self) -> str:
        if self.exposed.task != self.hidden.task:
            return (
                f"{self.exposed} of task {self.exposed.task} and the {self.hidden} of task {self.hidden.task}"
            )
        return f"{self.exposed} and the {self.hidden} of task {self.hidden.task}"

    def __str__(self) -> str:
        if self.is_allowed:
            cases = f" and {len(self.cases):,} cases" if self.cases else ""
            return (
                f"The {self.splits} share {len(self.images):,} images{cases}. Participants will know these "
                "from training."
            )
        if self.images:
            return f"The {self.splits} share images: {first_few(self.images)}."
        return f"The {self.splits} share the cases {first_few(self.cases)}."


def require_splits_apart(challenge: Challenge) -> None:
    splits = {split_id: challenge.imported(split_id) for split_id in challenge.stored()}
    for overlap in find_overlaps(splits, challenge.media):
        if not overlap.is_allowed:
            raise InputError(f"{overlap} ", how_to_mend(overlap, challenge.folder))


def how_to_mend(overlap: Overlap, folder: Path) -> str:
    hidden = overlap.hidden
    phase = Message(" ", Control.PHASE, f" {hidden.phase!r}") if hidden.phase else ""
    fix = Fix.MEND_OVERLAP.of(folder=folder, task=hidden.task, phase=phase, split=hidden)
    return Message("A portal does not serve them. ", fix)


def find_overlaps(splits: Mapping[SplitId, Sequence[Item]], media: Path) -> Iterator[Overlap]:
    """Images are compared by their pixels, so a copy under another name is found too."""
    in_order = sorted(splits, key=lambda split_id: list(Split).index(split_id.split))
    contents = [_Contents(split_id, splits[split_id]) for split_id in in_order]
    for exposed, hidden in combinations(contents, 2):
        if _must_be_apart(exposed.id, hidden.id) and (overlap := _overlap(exposed, hidden, media)):
            yield overlap


def _must_be_apart(exposed: SplitId, hidden: SplitId) -> bool:
    if hidden.split not in HIDDEN_SPLITS:
        return False
    if exposed.split != hidden.split:
        return True
    # The scripts of one phase have met its private rows before the next phase closes.
    return hidden.split == Split.PRIVATE and exposed.task == hidden.task


def _overlap(exposed: _Contents, hidden: _Contents, media: Path) -> Overlap | None:
    is_one_task = exposed.id.task == hidden.id.task
    shared = exposed.images.keys() & hidden.images.keys()
    if exposed.id.split in HIDDEN_SPLITS and not is_one_task:
        # No script meets a real image, so it does not matter when another task's scripts do.
        shared -= exposed.real_images | hidden.real_images
    # Many scans begin with the same blank slice.
    whole = exposed.pictures | hidden.pictures
    shared = {image for image in shared if image in whole or not is_blank(media / image)}
    names = {_both_names(hidden.images[image], exposed.images[image]) for image in shared}
    cases: set[str] = set()
    if is_one_task:
        names |= exposed.bare_names & hidden.bare_names
        cases = exposed.cases & hidden.cases
    if not names and not cases:
        return None
    # A script could hand a published image in as its own, so train may hold no real image.
    is_allowed = exposed.id.split == Split.TRAIN and not shared & hidden.real_images
    return Overlap(exposed.id, hidden.id, sorted(names), sorted(cases), is_allowed)


def _both_names(name: str, other: str) -> str:
    return name if name == other else f"{name} (the same as {other})"
