"""The rows that runs are given."""

from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.inputs import HiddenInputs, InputSet, plan_hidden, plan_sample
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Split
from evaluator.kinds.manifest import Manifest
from portal.context import Portal
from portal.runs.outputs import store_asked
from portal.store.tables import Purpose
from portal.submissions.phases import NO_PHASE


class RunInputs:
    """Planned once. A correction changes no input, and an import needs a restart."""

    def __init__(self, portal: Portal, cache: Path) -> None:
        self._challenge = challenge = portal.challenge
        self.samples: dict[int, InputSet] = {}
        # By their checksum.
        self.toolboxes = {box.checksum: box for task in challenge.ready_tasks if (box := task.toolbox)}
        self._hidden: dict[tuple[SplitId, ...], HiddenInputs] = {}
        for task in challenge.ready_tasks:
            if task.runs_jobs:
                self.samples[task.number] = plan_sample(challenge, task, cache)
                self._plan_hidden(portal, task, cache)
        shards = [shard for hidden in self._hidden.values() for shard in hidden.shards]
        self.by_checksum = {inputs.checksum: inputs for inputs in (*self.samples.values(), *shards)}
        # What any submission meets, and a runner may therefore fetch beforehand.
        self.everyday_shards = [
            shard.checksum
            for splits, hidden in self._hidden.items()
            if splits[0].split == Split.PUBLIC
            for shard in hidden.shards
        ]
        # By the checksum of a sample, or of a whole run's inputs.
        self.media: dict[str, set[str]] = {}
        for inputs in self.by_checksum.values():
            self.media.setdefault(self.whole_of(inputs.checksum), set()).update(
                inputs.manifest.files.values()
            )
        everyday = [*(sample.checksum for sample in self.samples.values()), *self.everyday_shards]
        self.everyday = set(map(self.whole_of, everyday))

    def hidden(self, task: Task, phase: str, *, is_final: bool) -> tuple[Purpose, HiddenInputs] | None:
        splits = tuple(test_set.id for test_set in self._test_sets(task, phase, is_final=is_final))
        if splits not in self._hidden:
            return None
        purpose = Purpose.BOTH if len(splits) > 1 else Purpose(splits[0].split)
        return purpose, self._hidden[splits]

    def is_apart(self, checksum: str | None) -> bool:
        return checksum in self.by_checksum and self.by_checksum[checksum].is_apart

    def whole_of(self, checksum: str) -> str:
        """For a shard, the checksum of its run's inputs. Any other is returned as it is."""
        inputs = self.by_checksum.get(checksum)
        return (inputs and inputs.manifest.shard_of) or checksum

    def manifest(self, checksum: str) -> Manifest | None:
        """That of a run with several shards only lists their files."""
        if checksum in self.by_checksum:
            return self.by_checksum[checksum].manifest
        if checksum in self.media:
            return Manifest(metadata="", files={f"images/{name}": name for name in self.media[checksum]})
        return None

    def _plan_hidden(self, portal: Portal, task: Task, cache: Path) -> None:
        for phase in {NO_PHASE, *(split.phase for split in self._challenge.stored(task.number))}:
            for is_final in (False, True):
                test_sets = self._test_sets(task, phase, is_final=is_final)
                splits = tuple(test_set.id for test_set in test_sets)
                if not splits or splits in self._hidden:
                    continue
                self._hidden[splits] = hidden = plan_hidden(self._challenge, test_sets, cache)
                for asked in (hidden.asked, *(shard.asked for shard in hidden.shards)):
                    store_asked(portal, asked)

    def _test_sets(self, task: Task, phase: str, *, is_final: bool) -> list[TestSet]:
        by_split = {test_set.id.split: test_set for test_set in self._challenge.test_sets(task.number, phase)}
        if not is_final and task.private_run == "with_public" and Split.PUBLIC in by_split:
            return list(by_split.values())
        split = Split.PRIVATE if is_final else Split.PUBLIC
        return [by_split[split]] if split in by_split else []
