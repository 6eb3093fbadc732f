"""One question with its references: the unit that is imported, asked and scored."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

# One text, or several where the task is to generate questions.
Answer: TypeAlias = str | tuple[str, ...]


class Split(StrEnum):
    SAMPLE = "sample"
    TRAIN = "train"
    PUBLIC = "public"
    PRIVATE = "private"


HIDDEN_SPLITS = (Split.PUBLIC, Split.PRIVATE)


# A frozen dataclass takes four times as long to make, and a benchmark can have 400,000.
class Item(NamedTuple):
    key: str
    image_key: str
    split: Split
    inputs: Mapping[str, Any]
    references: tuple[str, ...]
    groups: Mapping[str, str] = {}
    # File name in the challenge's media folder; empty where only texts are scored.
    media: str = ""
    keywords: tuple[str, ...] = ()
    # What items are not independent within, such as their patient. Empty means their image.
    cluster: str = ""
    # For a prompt, the stored file of each real image that `references` names.
    reference_media: tuple[str, ...] = ()

    @property
    def picture(self) -> str:
        """The same for two items exactly when they show the same image."""
        return self.media or self.image_key

    @property
    def files(self) -> dict[str, str]:
        """Each stored file of the item, with its name in the source."""
        own = {self.media: self.image_key} if self.media else {}
        return own | dict(zip(self.reference_media, self.references, strict=False))

    @property
    def unit(self) -> str:
        """What splits are cut by and statistics resample."""
        return self.cluster or self.picture
