"""References that an organizer has changed without an import."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from evaluator.items import Item


class Correction(NamedTuple):
    """It follows its question, whose key an import can shift, until that has other references."""

    key: str
    picture: str
    asked: str
    was: tuple[str, ...]
    references: tuple[str, ...]

    @classmethod
    def of(cls, imported: Item, references: Sequence[str]) -> Self:
        asked = json.dumps([imported.inputs.get("question"), imported.inputs.get("options")])
        return cls(imported.key, imported.picture, asked, imported.references, tuple(references))

    def is_about(self, item: Item) -> bool:
        """A later import may have added further views of its case."""
        has_views = bool(item.inputs.get("views")) and set(self.picture.split("+")) <= set(item.media)
        picture = self.picture if has_views else item.picture
        return self.of(item, self.references)._replace(key=self.key, picture=picture) == self


def corrected(items: tuple[Item, ...], corrections: Sequence[Correction]) -> tuple[Item, ...]:
    """Of two corrections of one row, the later holds."""
    if not corrections:
        return items
    by_picture: dict[str, list[Item]] = {correction.picture: [] for correction in corrections}
    with_file: dict[str, list[str]] = {}
    for picture in by_picture:
        with_file.setdefault(picture.partition("+")[0], []).append(picture)
    for item in items:
        files = item.media if item.inputs.get("views") else ()
        for picture in {item.picture, *(picture for file in files for picture in with_file.get(file, ()))}:
            by_picture.get(picture, []).append(item)
    right = {}
    for correction in corrections:
        alike = list(filter(correction.is_about, by_picture[correction.picture]))
        for item in alike:
            if item.key == correction.key or (len(alike) == 1 and item.inputs.get("question")):
                right[item.key] = correction.references
    # One that has been undone keeps its weights.
    return tuple(
        i
        if right.get(i.key, i.references) == i.references
        else i._replace(references=right[i.key], weights=())
        for i in items
    )
