"""What each row's agent called, and what it got: a zip file of JSON lines, with each image once."""

import base64
import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.limits import MB

IMAGE = "image_base64"
_LINES = "calls.jsonl"
# A script decides how much there is to record. Beyond these, a shard's calls are kept without their content.
MOST_TEXT_BYTES, MOST_IMAGE_BYTES = 48 * MB, 16 * MB
_LEFT_OUT = "left out: the record is full"


class Call(NamedTuple):
    index: int  # type: ignore[assignment]
    # The row's round, from 1.
    step: int
    tool: str
    arguments: Any
    # Without its image.
    result: Any
    # Names the result's image, if it had one.
    image: str = ""


class TrajectoryWriter:
    """It keeps nothing in memory but the images' names."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self._archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED)
        self._lines_path = path.with_suffix(".jsonl")
        self._lines_path.touch(0o600)
        self._lines = self._lines_path.open("wb")
        self._text_bytes = self._image_bytes = 0

    def add(self, index: int, step: int, tool: str, arguments: Any, result: dict[str, Any]) -> None:
        image = self._keep_image(result[IMAGE]) if result.get(IMAGE) else ""
        rest = {key: value for key, value in result.items() if key != IMAGE}
        call = Call(index=index, step=step, tool=tool, arguments=arguments, result=rest, image=image)
        line = json.dumps(call)
        if self._text_bytes + len(line) > MOST_TEXT_BYTES:
            line = json.dumps(call._replace(arguments=_LEFT_OUT, result=_LEFT_OUT))
        self._text_bytes += self._lines.write(f"{line}\n".encode())

    def close(self) -> None:
        self._lines.close()
        self._archive.write(self._lines_path, _LINES)
        self._archive.close()
        self._lines_path.unlink()

    def _keep_image(self, encoded: object) -> str:
        name = hashlib.sha256(str(encoded).encode(errors="replace")).hexdigest()[:32]
        if name not in self._archive.NameToInfo and self._image_bytes < MOST_IMAGE_BYTES:
            # A tool may have put anything under that key.
            with suppress(ValueError):
                content = base64.b64decode(str(encoded))
                self._archive.writestr(name, content, zipfile.ZIP_STORED)
                self._image_bytes += len(content)
        return name


class Trajectory:
    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))

    def calls(self) -> Iterator[Call]:
        with self._archive.open(_LINES) as lines:
            for line in lines:
                yield Call(*json.loads(line))

    def image(self, name: str) -> bytes | None:
        return self._archive.read(name) if name in self._archive.NameToInfo else None
