"""Cuts a parcel up into its files: `unpack.py FOLDER_OF_PARTS TARGET`. Its list gives each file's size."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path


def _parts(folder: Path) -> Iterator[memoryview]:
    for part in sorted(folder.glob("part-*")):
        yield memoryview(part.read_bytes())
        part.unlink()


def main() -> None:
    folder, target = map(Path, sys.argv[1:])
    parts, rest = _parts(folder), memoryview(b"")
    for name, lacking in json.loads((folder / "list.json").read_text()):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with (target / name).open("wb") as file:
            while lacking:
                rest = rest or next(parts)
                written = file.write(rest[:lacking])
                rest, lacking = rest[written:], lacking - written
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
