"""The images of a row: named, listed, or inside the table."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator
from typing import Any

from evaluator.literals import unpacked
from evaluator.tables.rows import Row

IMAGE_EXTENSION = re.compile(
    r"\.(png|jpe?g|jp2|j2k|tiff?|svs|bmp|webp|gif|p[gp]m|dcm|dicom|ima|nii|nii\.gz|mp4|m4v|mov|avi|mkv|webm|mpe?g|wmv)$",
    re.IGNORECASE,
)
NUMBERED_IMAGE = re.compile(r"(?:image|img)(?:_path|_file|_name)?_?(\d{1,2})")
# How PNG, JPEG, GIF, WebP, TIFF and BMP files start in base64.
_BASE64 = re.compile(
    r"(?:data:[\w/.+-]*;base64,|b'|)((?:iVBORw0KGgo|/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk)[\w+/=\s-]{40,})'?"
)


def images_of(row: Row) -> list[str | bytes]:
    """In order. A text is a file's name."""
    numbered = {
        int(found[1]): value for name, value in row.cells.items() if (found := NUMBERED_IMAGE.fullmatch(name))
    }
    cells = [row.cells.get("image"), *(numbered[number] for number in sorted(numbered))]
    return [image for cell in cells for image in images_in(row, cell)] or images_in(
        row, row.cells.get("image_id")
    )


def with_shared_images(rows: Iterable[Row]) -> Iterator[Row]:
    """VLMEvalKit's tables hold an image once, and name that row's id in its later rows."""
    embedded: dict[str, str] = {}
    for row in rows:
        cell = row.cells.get("image")
        if isinstance(cell, str) and "key" in row.cells:
            row.cells["image"] = embedded.get(cell, cell)
            if _BASE64.match(cell.lstrip("[\"'")[:200]):
                embedded[row.text("key")] = cell
        yield row


def image_name(row: Row) -> str:
    """What run files know the row's images by."""
    name = row.cells.get("image_id")
    if isinstance(name, str) and name and name[0] not in "[(":
        return name.strip()
    image = row.cells.get("image")
    if isinstance(image, dict) and not name:
        return str(image.get("path") or "")
    return "+".join(image for image in images_in(row, name) or images_of(row) if isinstance(image, str))


def images_in(row: Row, cell: Any) -> list[str | bytes]:
    cell = unpacked(cell)
    if isinstance(cell, list):
        return [image for part in cell for image in images_in(row, part)]
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        return [cell]
    if encoded := _BASE64.fullmatch(text := row.as_text(cell, "image")):
        try:
            return [base64.urlsafe_b64decode(encoded[1] + "==")]
        except (binascii.Error, ValueError):
            raise row.error("the image's base64 is cut short") from None
    names = [name.strip() for name in re.split(r"[;,|\n]", text)]
    if not all(map(IMAGE_EXTENSION.search, names)):
        names = [name.strip() for name in text.split(";")]
    return [name for name in names if name]
