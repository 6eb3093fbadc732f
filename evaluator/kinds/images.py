"""Image generation: a number of images for each prompt, collected as a zip file of clean PNGs."""

import json
import re
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from evaluator.errors import Failed, InputError, Reason, first_few
from evaluator.items import Answer, Item, Split
from evaluator.kinds.base import Collected, MediaColumns, TaskKind, as_file
from evaluator.kinds.faults import BadValue, Fault
from evaluator.kinds.manifest import Manifest
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import Limits
from evaluator.messages import Control, Fix

_IMAGE_FILE = re.compile(r"(?i)[^.].*\.(png|jpe?g|webp|bmp|tiff?|gif)")


def image_names(index: int, limits: Limits) -> tuple[str, ...]:
    return tuple(f"prompt{index + 1:04d}_img{n + 1:04d}.png" for n in range(limits.images_per_prompt))


class Images(TaskKind):
    name = "images"
    title = "Images made from a prompt"
    light_starter = "images"
    columns = ("prompt",)
    shown_beside_columns = ()
    source, row_noun = "prompts", "prompts"
    forms = ("encoder", "inception", "pixels")
    prediction_noun = "images"
    review_scales = ("realism", "utility", "judged_real")

    def answer(self, value: object, limits: Limits) -> Answer:
        raise BadValue(Fault.IMAGES_MISSING, "must be images, which only a script can submit")

    def references(self, given: Sequence[str], inputs: Mapping[str, Any]) -> tuple[str, ...]:
        raise ValueError("a prompt's real images are changed by an import")

    def fit(self, items: list[Item], split: Split) -> list[Item]:
        if split == Split.TRAIN:
            return items
        for item in items:
            if not item.inputs["prompt"]:
                raise InputError(
                    "Only the train split can do without prompts. ", Fix.NAME_COLUMN.of(role="prompt")
                )
            if split != Split.SAMPLE and len(item.reference_media) < 2:
                raise InputError(
                    f"The prompt {item.inputs['prompt'][:60]!r} needs two or more real images: give a row "
                    "for each. ",
                    Fix.MAP_REAL_IMAGES,
                )
        if split == Split.SAMPLE:
            # It is given out, and is not scored.
            return [item._replace(references=(), reference_media=()) for item in items]
        if len(items) < 2:
            raise InputError(f"The {split} split needs two or more prompts.")
        return items

    def check_append(self) -> None:
        raise InputError(
            "Prompts are paired by their order, so import them all at once, without ", Control.APPEND, "."
        )

    def require_replies(self, task: int, otherwise: str) -> None:
        raise InputError(f"Task {task} has images made, so {otherwise}.")

    def download_of(self, output: Path) -> IO[bytes] | None:
        return output.open("rb")

    def scales_for(self, chosen: Sequence[str]) -> list[str]:
        return list(self.review_scales)

    def can_lay_out(self, items: Sequence[Item]) -> bool:
        return True

    def pictures_of(self, item: Item) -> Sequence[str]:
        return item.images or item.reference_media

    def identity(self, item: Item, rows: int) -> list[object]:
        return []

    def case_noun(self, item: Item) -> str:
        return "pairs of prompts"

    def output_note(self, limits: Limits) -> str:
        return (
            f"A row has a prompt, and the script writes {limits.images_per_prompt} images for each, as "
            f"generated_images/prompt0001_img0001.png, of up to {limits.image_pixels:,} pixels."
        )

    def visible(self, item: Item, extra_columns: Sequence[str], limits: Limits) -> dict[str, Any]:
        return super().visible(item, extra_columns, limits) | {"images": limits.images_per_prompt}

    def manifest(
        self,
        items: Sequence[Item],
        extra_columns: Sequence[str],
        limits: Limits,
        media_columns: MediaColumns | None = None,
    ) -> Manifest:
        rows = (
            {"index": index, "img_id": f"prompt{index + 1:04d}"} | self.visible(item, extra_columns, limits)
            for index, item in enumerate(items)
        )
        return Manifest(metadata="".join(json.dumps(row) + "\n" for row in rows))

    def medvqa015_stop(self, source: str) -> int | None:
        for number, line in enumerate(source.split("\n"), start=1):
            if line.startswith("#") and "DO NOT EDIT" in line:
                return number
        return None

    def replies_to_tell(self, answers: Sequence[Answer]) -> tuple[str, ...]:
        return ()

    def join(self, shards: Sequence[tuple[Collected, int]], limits: Limits, target: IO[bytes]) -> None:
        rows_before = 0
        with zipfile.ZipFile(target, "w") as joined:
            for output, rows in shards:
                with zipfile.ZipFile(as_file(output)) as shard:
                    for index in range(rows):
                        new_names = image_names(rows_before + index, limits)
                        for old, new in zip(image_names(index, limits), new_names, strict=True):
                            joined.writestr(zipfile.ZipInfo(new), shard.read(old))
                rows_before += rows

    def output_path(self, work: Path, task: int) -> Path:
        folders = [path for path in work.glob("generated_images*") if path.is_dir() and not path.is_symlink()]
        if not folders:
            raise Failed(
                Reason.OUTPUT_MISSING, "It must make a folder generated_images in its working folder."
            )
        # Repos often hold the folder of an earlier run.
        return max(folders, key=lambda path: path.stat().st_mtime_ns)

    def least_row_bytes(self, output: Collected, *, rows: int, limits: Limits) -> int:
        sizes = (image.file_size for image in zipfile.ZipFile(as_file(output)).infolist())
        return min(sizes) * limits.images_per_prompt

    def collect(
        self,
        work: Path,
        *,
        task: int,
        rows: int,
        limits: Limits,
        decoder: Decoder,
        inputs: Path | None = None,
    ) -> Collected:
        folder = self.output_path(work, task)
        try:
            found = [path.name for path in folder.iterdir() if _IMAGE_FILE.fullmatch(path.name)]
        except PermissionError:
            raise Fault.NOT_A_FILE.failed("The folder of images cannot be read.") from None
        _check_names(found, rows, limits)
        output = tempfile.TemporaryFile(dir=decoder.folder)  # noqa: SIM115
        with zipfile.ZipFile(output, "w") as archive:
            for name, content in decoder.decode(folder, dict.fromkeys(sorted(found), "image"), limits):
                # With a fixed time, the same images give the same file.
                archive.writestr(zipfile.ZipInfo(name), content)
        return output

    def parse(self, content: Collected, *, rows: int, limits: Limits) -> list[Answer]:
        """The names of each prompt's images."""
        try:
            _check_names(zipfile.ZipFile(as_file(content)).namelist(), rows, limits)
        except zipfile.BadZipFile:
            raise Failed(Reason.PLATFORM_ERROR, "The collected images are damaged.") from None
        return [Answer("", image_names(index, limits)) for index in range(rows)]


def _check_names(found: Sequence[str], rows: int, limits: Limits) -> None:
    wanted = {name for index in range(rows) for name in image_names(index, limits)}
    problems = {"Missing": wanted.difference(found), "Not expected": set(found) - wanted}
    if listed := [
        f"{label}: {first_few([ascii(name[:60]) for name in sorted(names)])}."
        for label, names in problems.items()
        if names
    ]:
        raise (Fault.IMAGES_MISSING if problems["Missing"] else Fault.IMAGES_UNEXPECTED).failed(
            f"Each of the {rows:,} prompts needs {limits.images_per_prompt} images, named like "
            f"prompt0001_img0001.png. {' '.join(listed)}"
        )
