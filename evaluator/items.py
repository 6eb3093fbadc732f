"""One question with its references, and one answer to it."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import Any, NamedTuple


class Split(StrEnum):
    SAMPLE = "sample"
    TRAIN = "train"
    PUBLIC = "public"
    PRIVATE = "private"


HIDDEN_SPLITS = (Split.PUBLIC, Split.PRIVATE)
ARRAY_SUFFIX, VIDEO_SUFFIX = ".npy", ".mp4"
# Among an item's inputs. No source's column can have this name.
VARIANTS = "=variants"


def with_arrays(media: Sequence[str]) -> list[tuple[str, str | None]]:
    """Each image among stored files, and the file of its exact values if one follows it."""
    return [
        (name, following if following.endswith(ARRAY_SUFFIX) else None)
        for name, following in pairwise([*media, ""])
        if not name.endswith((ARRAY_SUFFIX, VIDEO_SUFFIX))
    ]


class Evidence(NamedTuple):
    # "box", "mask" or "heatmap".
    type: str
    # A box's corners in pixels, or a picture as `media.regions` packs it.
    data: tuple[float, ...] | str


class Answer(NamedTuple):
    text: str
    # Where a kind takes several texts, such as generated questions. `text` joins them.
    parts: tuple[str, ...] = ()
    explanation: str = ""
    confidence: float | None = None
    evidence: tuple[Evidence, ...] = ()

    @property
    def texts(self) -> tuple[str, ...]:
        return self.parts or (self.text,)


# A frozen dataclass takes four times as long to make, and a benchmark can have 400,000.
class Item(NamedTuple):
    key: str
    image_key: str
    split: Split
    inputs: Mapping[str, Any]
    references: tuple[str, ...]
    # By dimension. A row may be in several groups of one.
    groups: Mapping[str, tuple[str, ...]] = {}
    # Files of the challenge's media folder, as `with_arrays` reads them; none where only texts are scored.
    media: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    # Where the source names the case, such as a patient.
    named_case: str = ""
    # For a prompt, the stored file of each real image that `references` names.
    reference_media: tuple[str, ...] = ()
    # One for each reference, or none if all count alike.
    weights: tuple[float, ...] = ()

    @property
    def picture(self) -> str:
        """The same for two items exactly when they show the same images."""
        return "+".join(self.media) or self.image_key

    @property
    def has_image_name(self) -> bool:
        """Where the source names no image, `image_key` is the row's number."""
        return not (self.image_key.isdecimal() and self.key.rpartition("/")[2] == self.image_key)

    @property
    def images(self) -> list[str]:
        return [image for image, _ in with_arrays(self.media)]

    @property
    def video(self) -> str:
        """The file of a video whose frames are its last images, if that is kept too."""
        return self.media[-1] if self.media and self.media[-1].endswith(VIDEO_SUFFIX) else ""

    @property
    def variants(self) -> Mapping[str, Sequence[str]]:
        """The stored files of each of the organizers' own changes of its image."""
        variants = self.inputs.get(VARIANTS)
        return variants if isinstance(variants, dict) else {}

    @property
    def file_types(self) -> str:
        """A script sees these, and their number, without opening a file."""
        return " ".join(name.partition(".")[2] for name in self.media)

    @property
    def case(self) -> str:
        """What splits are cut by and statistics resample."""
        return self.named_case or self.picture

    @property
    def files(self) -> dict[str, str]:
        """Each stored file of the item, with its name in the source."""
        real = zip(self.reference_media, self.references, strict=False)
        changed = (name for names in self.variants.values() for name in names)
        return dict.fromkeys((*self.media, *changed), self.image_key) | dict(real)

    def first_group(self, dimension: str) -> str:
        groups = self.groups.get(dimension)
        return groups[0] if groups else ""
