"""A challenge on disk: `challenge.toml`, one file for each split, and the media."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Self

from evaluator.base_environment import BaseEnvironment
from evaluator.challenge.config import FILE_NAME, Config, Task
from evaluator.challenge.corrections import Correction, corrected
from evaluator.challenge.encoder_pins import pinned_encoder
from evaluator.challenge.lock import read_lock
from evaluator.challenge.split_files import find_splits, finish_applying, read_items, swap_in, write_items
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.challenge.tracks import NOTHING, name_of_track, views_given
from evaluator.errors import InputError, first_few
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.messages import Fix, Message, OnServer

_MOST_VERSIONS_KEPT = 3
_BORROWED_SAMPLE_ROWS = 8
PICTURE = r"\w[\w.-]{0,99}\.(?i:png|jpe?g|gif|webp)"


class Challenge:
    """A split is read once, so that an import cannot change a running portal's references under it."""

    def __init__(self, folder: Path, config: Config | None = None) -> None:
        self.folder = folder.resolve()
        finish_applying(self.folder)
        self.config = config or Config.read(folder / FILE_NAME)
        self.lock = read_lock(self.folder)
        self.media = self.folder / "data" / "media"
        self.corrections: dict[int, tuple[Correction, ...]] = {}
        self._stored: dict[int, list[SplitId]] = {}
        self._imported: dict[SplitId, tuple[Item, ...]] = {}
        self._test_sets: dict[SplitId, dict[tuple[Correction, ...], TestSet]] = {}
        self._views: dict[int, set[tuple[str, ...]]] = {}

    @property
    def base(self) -> BaseEnvironment:
        """Locked, unless there is no lock for what the challenge file now asks."""
        asked = self.config.asked_base
        return self.lock if self.lock and self.lock.fulfils(asked) else asked

    def with_lock(self, lock: BaseEnvironment) -> Self:
        other = copy.copy(self)
        other.lock = lock
        return other

    def with_config(self, config: Config) -> Self:
        other = copy.copy(self)
        other.config = config
        if config.renamed_phases != self.config.renamed_phases:
            other._stored, other._imported, other._test_sets = {}, {}, {}
        return other

    def with_corrections(self, task: int, corrections: Sequence[Correction]) -> Self:
        """Its task has these, and no others."""
        other = copy.copy(self)
        other.corrections = self.corrections | {task: tuple(corrections)}
        return other

    def with_split(self, split_id: SplitId, items: Sequence[Item]) -> Self:
        """It holds this split alone, and in memory."""
        other = copy.copy(self)
        other._stored, other._imported, other._test_sets = (
            {split_id.task: [split_id]},
            {split_id: tuple(items)},
            {},
        )
        other._views = {}
        return other

    def stored(self, task: int | None = None) -> list[SplitId]:
        """The splits of one task, or all that have been imported. A track has those of its task."""
        if task is None:
            mains = (listed.number for listed in self.config.tasks if not listed.track_of)
            return [split_id for main in mains for split_id in self.stored(main)]
        if task not in self._stored:
            main = self._main_of(task)
            if main == task:
                self._stored[task] = list(map(self._renamed, find_splits(self.folder, task)))
            else:
                shared = [] if self._lacks_to_give(self.config.task(task)) else self.stored(main)
                self._stored[task] = [split_id._replace(task=task) for split_id in shared]
        return self._stored[task]

    def as_filed(self, split_id: SplitId) -> SplitId:
        """A split's file keeps the name that its phase had at the first import."""
        if split_id.phase not in self.config.renamed_phases.values():
            return split_id
        filed = find_splits(self.folder, split_id.task)
        return next((found for found in filed if self._renamed(found) == split_id), split_id)

    def track_name(self, task: int) -> str:
        """What its runs are given. Empty if the source has not said which view its images are."""
        chosen = self.config.task(task)
        if chosen.track_of or chosen.tools or not chosen.gives_one_view:
            return name_of_track(chosen.gives, chosen.tools)
        return min(self._views_given(chosen), default=chosen.gives)

    def split_in(self, task: int, split: Split, phase: str) -> SplitId:
        """The phase's own, or else the shared one, which need not exist."""
        own = SplitId(task, split, phase)
        return own if own in self.stored(task) else SplitId(task, split)

    def imported(self, split_id: SplitId) -> tuple[Item, ...]:
        """Without corrections."""
        if split_id not in self._imported and split_id in self.stored(split_id.task):
            own = split_id._replace(task=self._main_of(split_id.task))
            self._imported[split_id] = (
                read_items(self.folder, self.as_filed(own)) if own == split_id else self.imported(own)
            )
        return self._imported.get(split_id, ())

    def test_set(self, split_id: SplitId) -> TestSet:
        corrections, known = self.corrections.get(split_id.task, ()), self._test_sets.setdefault(split_id, {})
        found = known.get(corrections)
        if not found:
            task = self.config.task(split_id.task)
            items = tuple(task.grouped(corrected(self.imported(split_id), corrections)))
            encoder = pinned_encoder(self.folder, task.encoder)
            found = known[corrections] = TestSet(split_id, task, items, encoder, self.config.seed)
            for old in list(known)[:-_MOST_VERSIONS_KEPT]:
                known.pop(old, None)
        return found

    def test_sets(self, task: int, phase: str | None = None) -> list[TestSet]:
        """Those that a phase uses, the public one first, or all."""
        split_ids = (
            self.stored(task) if phase is None else [self.split_in(task, s, phase) for s in HIDDEN_SPLITS]
        )
        return [
            self.test_set(split_id)
            for split_id in split_ids
            if split_id.split in HIDDEN_SPLITS and self.imported(split_id)
        ]

    def items(self, task: int, split: Split, phase: str = "") -> tuple[Item, ...]:
        if split == Split.SAMPLE:
            return tuple(self.config.task(task).grouped(self._sample(task)))
        split_id = self.split_in(task, split, phase)
        return self.test_set(split_id).items if split in HIDDEN_SPLITS else self.imported(split_id)

    def _sample(self, task: int) -> tuple[Item, ...]:
        """A standing benchmark that has none uses the start of its public split, if that is published."""
        imported = self.imported(SplitId(task, Split.SAMPLE))
        if (
            imported
            or not self.config.ranks_models
            or "public" not in self.config.task(task).published_splits
        ):
            return imported
        return self.imported(SplitId(task, Split.PUBLIC))[:_BORROWED_SAMPLE_ROWS]

    def hidden_items(self, task: int, phase: str = "") -> list[Item]:
        return [item for test_set in self.test_sets(task, phase) for item in test_set.items]

    def require_splits(self, task: int, phase: str | None = None) -> None:
        if problem := self.lacks(task, phase):
            raise InputError(problem)

    def require_media(self, names: Iterable[str], *, otherwise: str = "") -> None:
        if lacking := sorted({name for name in names if not (self.media / name).exists()}):
            raise InputError(
                f"{len(lacking):,} stored images are gone. Import the source again{otherwise}. ",
                OnServer(f"{self.media} lacks {first_few(lacking)}."),
            )

    def pictures(self) -> dict[str, Path]:
        """Of its pages, by name. They are public."""
        found = (path for path in sorted(self.folder.glob("pictures/*")) if re.fullmatch(PICTURE, path.name))
        # A storage cannot be told that a file is gone, so a removed one is empty.
        return {path.name: path for path in found if path.stat().st_size}

    def require_a_ready_task(self) -> None:
        if not self.ready_tasks:
            self.require_splits(self.config.tasks[0].number)

    def lacks(self, task: int, phase: str | None = None) -> str | None:
        """What must be imported before the task can take submissions in this phase, or in any."""
        if phase is None:
            problems = [self.lacks(task, listed.name) for listed in self.config.phases_with(task)]
            if not problems:
                return f"Task {task} is in no phase. List it in the tasks of one."
            return problems[0] if all(problems) else None
        chosen = self.config.task(task)
        if any(listed.name == phase and not listed.has_task(task) for listed in self.config.phases):
            return f"Task {task} is not part of the phase {phase}."
        if self.stored(chosen.main_number) and (problem := self._lacks_to_give(chosen)):
            return Message(f"Task {task} ({chosen.title}) ", problem)
        runs_repos = chosen.runs_jobs
        needs_images = runs_repos and chosen.gives != NOTHING
        for split in (Split.SAMPLE, Split.PUBLIC) if runs_repos else (Split.PUBLIC,):
            items = (
                self._sample(task)
                if split == Split.SAMPLE
                else self.imported(self.split_in(task, split, phase))
            )
            if not items or (needs_images and not chosen.task_kind.can_lay_out(items[:1])):
                return Message(
                    f"Task {task} has no {split} split{' with images' if items else ''}. ",
                    Fix.IMPORT_SPLIT.of(folder=self.folder, task=chosen.main_number, split=split),
                )
        return None

    @property
    def ready_tasks(self) -> list[Task]:
        return [task for task in self.config.tasks if not self.lacks(task.number)]

    def all_splits(self) -> dict[SplitId, tuple[Item, ...]]:
        """Those of a task that has been removed from the challenge file too."""
        names = (path.name.removeprefix("task") for path in self.folder.glob("data/task*"))
        tasks = sorted({self._main_of(int(name)) for name in names if name.isdecimal()})
        return {split_id: self.imported(split_id) for task in tasks for split_id in self.stored(task)}

    def write_split(self, task: int, split: Split, items: Sequence[Item], phase: str = "") -> None:
        """For rows that no import has brought, such as the demo's."""
        split_id = SplitId(task, split, phase)
        write_items(self.folder, self.as_filed(split_id), items)
        self._forget(split_id)

    def write_splits(self, splits: Mapping[SplitId, Sequence[Item]], ledger: bytes) -> None:
        swap_in(self.folder, {self.as_filed(split_id): items for split_id, items in splits.items()}, ledger)
        for split_id in splits:
            self._forget(split_id)

    def _forget(self, split_id: SplitId) -> None:
        self._views.pop(split_id.task, None)
        tracks = (track.number for track in self.config.tasks if track.track_of == split_id.task)
        for task in (split_id.task, *tracks):
            self._stored.pop(task, None)
            self._imported.pop(split_id._replace(task=task), None)
            self._test_sets.pop(split_id._replace(task=task), None)

    def _renamed(self, filed: SplitId) -> SplitId:
        return filed._replace(phase=self.config.renamed_phases.get(filed.phase, filed.phase))

    def _main_of(self, task: int) -> int:
        return next((listed.main_number for listed in self.config.tasks if listed.number == task), task)

    def _views_given(self, task: Task) -> set[str]:
        main = task.main_number
        if main not in self._views:
            run = (split_id for split_id in self.stored(main) if split_id.split != Split.TRAIN)
            cells = (item.inputs.get("views") for split_id in run for item in self.imported(split_id))
            self._views[main] = {tuple(views) if isinstance(views, list) else () for views in cells}
        return views_given(task.gives, self._views[main])

    def _lacks_to_give(self, task: Task) -> str:
        """Why its runs cannot be given what it says. It goes on from the task's name."""
        if task.toolbox and not task.toolbox.exists:
            return Message("has no tools: ", PurePath(task.tools), " is missing.")
        if not task.gives_one_view:
            return ""
        given = self._views_given(task)
        if len(given) > 1 or (task.track_of and given != {task.gives}):
            return f"gives each case's {task.gives}, which the imported rows lack."
        if task.track_of and not task.tools and self.track_name(task.track_of) == task.gives:
            return f"is not needed: task {task.track_of} gives the {task.gives}."
        return ""
