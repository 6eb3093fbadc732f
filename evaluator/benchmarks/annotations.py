"""The regions that annotators have marked in a row's image."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from evaluator.benchmarks.image_cells import images_in, images_of
from evaluator.errors import InputError, without_folders
from evaluator.kinds.explained import as_box
from evaluator.literals import unpacked
from evaluator.media.regions import pack
from evaluator.tables.rows import Row

_MASKS = re.compile(r"(masks?|segmentation)(_(path|file|name)s?)?(_?\d+)?")
_BOXES = re.compile(r"(b?box(es)?|bounding_box(es)?)(_?\d+)?")


def regions_of(row: Row, find: Callable[[str], Path]) -> dict[str, Any] | None:
    """Each mask is an annotator's. So is each column of boxes, or each of its lists of boxes."""
    annotators: list[list[Any]] = []
    for column, cell in row.cells.items():
        try:
            if _MASKS.fullmatch(column):
                for mask in images_in(row, cell):
                    with Image.open(find(mask) if isinstance(mask, str) else io.BytesIO(mask)) as image:
                        annotators.append([["mask", pack(image, "mask")]])
            elif _BOXES.fullmatch(column) and (value := unpacked(cell)) not in (None, ""):
                annotators += [[["box", list(as_box(box))] for box in own] for own in _by_annotator(value)]
                if any(kind == "box" and max(data) <= 1 for own in annotators for kind, data in own):
                    raise ValueError("a box must be in pixels, not in shares of the image")
        except (InputError, OSError, ValueError, TypeError) as error:
            raise row.error(
                f"the {column} {str(cell)[:60]!r} cannot be read: {without_folders(error)}"
            ) from None
    return {"size": _size(row, find), "annotators": annotators} if annotators else None


def _size(row: Row, find: Callable[[str], Path]) -> list[int] | None:
    """Of the upright image. An import puts the stored image's in its place."""
    with suppress(InputError, OSError, IndexError):
        first = images_of(row)[0]
        with Image.open(find(first) if isinstance(first, str) else io.BytesIO(first)) as image:
            return list(ImageOps.exif_transpose(image).size)
    return None


def _by_annotator(boxes: Any) -> Any:
    if not isinstance(boxes, list) or (boxes and not isinstance(boxes[0], list)):
        return [[boxes]]
    return boxes if boxes and all(not own or isinstance(own[0], list) for own in boxes) else [boxes]
