"""The splits that each case has been in, for all tasks and phases. It remembers cases that were taken out."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from PIL import Image
from pydantic import TypeAdapter, ValidationError

from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import LEDGER
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from evaluator.importing.marks import ROW, Marks, as_bare, marks_by_case, of_pixels
from evaluator.items import Item, Split
from evaluator.media.formats import store_media
from evaluator.media.images import is_blank
from evaluator.messages import OnServer

_FILE = TypeAdapter(dict[Split, list[str]])
# What has been in several splits belongs to the first: it cannot be hidden again.
_MOST_EXPOSED_FIRST = (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE)


class Ledger:
    def __init__(self, media: Path) -> None:
        self._media = media
        self._marks: dict[Split, set[str]] = {split: set() for split in Split}

    @classmethod
    def read(cls, challenge: Challenge, held: Mapping[SplitId, Sequence[Item]]) -> Self:
        """Its file, with all that the folder holds. So a folder that has no such file gets a ledger too."""
        ledger, path = cls(challenge.media), challenge.folder / LEDGER
        ledger.record_splits(held)
        if not path.exists():
            ledger._record_format_1_images(held)
            return ledger
        try:
            for split, marks in _FILE.validate_json(path.read_bytes()).items():
                ledger._marks[split].update(marks)
        except ValidationError:
            raise InputError(
                "The record of each case's split is damaged. ",
                OnServer(
                    f"Restore {path} from a backup. If you delete it, only the cases that the splits hold "
                    "now keep their splits."
                ),
            ) from None
        return ledger

    def as_file(self) -> bytes:
        return _FILE.dump_json({split: sorted(marks) for split, marks in self._marks.items()})

    def record(self, case: Marks, split: Split) -> None:
        self.record_marks(case.kept, split)

    def record_marks(self, marks: Iterable[str], split: Split) -> None:
        self._marks[split].update(marks)

    def record_splits(self, splits: Mapping[SplitId, Sequence[Item]]) -> None:
        for split_id, items in splits.items():
            for case in marks_by_case(split_id.task, items, {}, {}).values():
                self.record(case, split_id.split)

    def forget(self, cases: Iterable[Marks]) -> None:
        for case in cases:
            self.forget_marks(case.kept | set(map(as_bare, case.names)))

    def forget_marks(self, forgotten: set[str]) -> None:
        for marks in self._marks.values():
            marks -= forgotten

    def rows_taken_out_of(self, splits: Iterable[Split]) -> set[str]:
        return {mark for split in splits for mark in self._marks[split] if mark.startswith(ROW)}

    def splits_of(self, case: Marks) -> set[Split]:
        """Where the case surely belongs: several if its images do. Train may share, so it binds none."""
        history = self._history(case)
        belongs = {min(splits, key=_MOST_EXPOSED_FIRST.index) for splits in history}
        # Where splits have overlapped, a known patient follows that one of their images which was exposed.
        if any(len(splits) > 1 for splits in history) and self.splits_with(case.patients):
            return {min(belongs, key=_MOST_EXPOSED_FIRST.index)}
        return belongs

    def past_splits_of(self, case: Marks) -> set[Split]:
        return {split for splits in self._history(case) for split in splits}

    def splits_with(self, marks: Iterable[str]) -> set[Split]:
        return {split for mark in marks for split in Split if mark in self._marks[split]}

    def _history(self, case: Marks) -> list[set[Split]]:
        """The splits that each of the case's images has been in, by the surest kind of mark that is known."""
        for kind in self._sure_marks(case):
            history = [self.splits_with(marks) - {Split.TRAIN} for marks in kind]
            if any(history):
                return [splits for splits in history if splits]
        return []

    def _sure_marks(self, case: Marks) -> Iterator[Iterable[Sequence[str]]]:
        yield case.contents
        # Many scans begin with the same blank slice.
        known_images = [image for image in case.images if self.splits_with([image])]
        yield [[image] for image in known_images if not is_blank(self._media / image)]
        # A name decides only where one side has no image to compare.
        for names in (case.names_in_task, case.names_in_challenge):
            yield [[as_bare(name) if case.has_images else name] for name in names]
        yield [[patient] for patient in case.patients]

    def _record_format_1_images(self, held: Mapping[SplitId, Sequence[Item]]) -> None:
        """Format 1 stored 16 bits and transparency as they were. Read again, they give today's pixels."""
        for split_id, items in held.items():
            for name in {name for item in items for name in item.media if name.endswith(".png")}:
                if _is_stored_otherwise_today(self._media / name):
                    with tempfile.TemporaryDirectory() as scratch:
                        today = store_media(self._media / name, Path(scratch))
                    # Of a stack it kept the first page, by which the whole is then known.
                    self.record_marks([of_pixels(today), today[0]], split_id.split)


def _is_stored_otherwise_today(path: Path) -> bool:
    # A Space whose hidden media stay with the runners lacks the file.
    if not path.exists():
        return False
    with Image.open(path, formats=["PNG"]) as image:
        return image.mode not in ("L", "RGB")
