"""The sample's rows, repeated: inputs that show how a script meets more rows, and hold nothing hidden."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_MEDIA = ("img_id", "file_name", "file_names", "array_name", "array_names", "video_name")
_NUMBER = re.compile(r"(?<=img)\d+")


def read_rows(inputs: Path) -> list[dict[str, Any]]:
    with (inputs / "metadata.jsonl").open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


class Trial(NamedTuple):
    sample: Path
    rows: int
    # With repeats, questions recur and most images have two rows. Without, no further row shares either.
    has_repeats: bool

    def lay_out(self, folder: Path) -> list[int]:
        """Returns, for each row, the index of the sample's that it is made from."""
        given, files = read_rows(self.sample), sorted(self.sample.glob("images/*"))
        (folder / "images" if files else folder).mkdir(parents=True)
        rows = [self._row(given, index, len(files)) for index in range(self.rows)]
        # As in every input, an image's rows stand together.
        rows.sort(key=lambda row: row.get("file_name", ""))
        text = "".join(json.dumps(row | {"index": index}) + "\n" for index, row in enumerate(rows))
        (folder / "metadata.jsonl").write_text(text, "utf-8")
        wanted = set(re.findall(r'"images/([\w.]+)"', text))
        for turn in range(self.rows // len(given) + 1):
            for file in files:
                name = _moved(file.name, turn * len(files))
                if name in wanted:
                    (folder / "images" / name).symlink_to(file.readlink() if file.is_symlink() else file)
        return [row["index"] for row in rows]

    def _row(self, given: Sequence[Mapping[str, Any]], index: int, files: int) -> dict[str, Any]:
        turn, at = divmod(index, len(given))
        row = dict(given[at])
        if "prompt" in row and "file_name" not in row:
            # Hidden prompts all differ.
            return row | {"img_id": f"prompt{index + 1:04d}", "prompt": row["prompt"] + "." * turn}
        copy = turn // 2 if self.has_repeats else turn
        names = {key: row[key] for key in _MEDIA if key in row}
        media = json.loads(_moved(json.dumps(names), copy * files))
        if self.has_repeats:
            return {**given[(at + turn % 2) % len(given)], **media}
        if turn and row.get("question"):
            row["question"] += f" ({turn})"
        return {**row, **media}


def _moved(names: str, by: int) -> str:
    return _NUMBER.sub(lambda number: f"{int(number[0]) + by:06d}", names)
