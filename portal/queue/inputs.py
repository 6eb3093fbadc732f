"""The rows that runs are given."""

from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.inputs import InputSet, plan_hidden, plan_sample
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Split
from portal.context import Portal
from portal.store.tables import Purpose
from portal.submissions.outputs import store_asked
from portal.submissions.phases import NO_PHASE


class RunInputs:
    """Planned once. A correction changes no input, and an import needs a restart."""

    def __init__(self, portal: Portal, cache: Path) -> None:
        self._challenge = challenge = portal.challenge
        self.samples: dict[int, InputSet] = {}
        self._hidden: dict[tuple[SplitId, ...], InputSet] = {}
        for task in (task for task in challenge.ready_tasks if "repo" in task.accepts):
            self.samples[task.number] = plan_sample(challenge, task, cache)
            for phase in {NO_PHASE, *(place.phase for place in challenge.stored(task.number))}:
                for is_final in (False, True):
                    test_sets = self._test_sets(task, phase, is_final=is_final)
                    if test_sets and (places := tuple(one.id for one in test_sets)) not in self._hidden:
                        self._hidden[places] = plan_hidden(challenge, test_sets, cache)
                        store_asked(portal, self._hidden[places].asked)
        self.by_checksum = {one.checksum: one for one in (*self.samples.values(), *self._hidden.values())}
        # What any submission meets, and a runner may therefore fetch beforehand.
        self.everyday = [one for places, one in self._hidden.items() if places[0].split == Split.PUBLIC]
        self.everyday_checksums = {one.checksum for one in (*self.samples.values(), *self.everyday)}
        self.media = {
            checksum: set(one.manifest.files.values()) for checksum, one in self.by_checksum.items()
        }

    def hidden(self, task: Task, phase: str, *, is_final: bool) -> tuple[Purpose, InputSet] | None:
        places = tuple(one.id for one in self._test_sets(task, phase, is_final=is_final))
        if places not in self._hidden:
            return None
        return Purpose.BOTH if len(places) > 1 else Purpose(places[0].split), self._hidden[places]

    def _test_sets(self, task: Task, phase: str, *, is_final: bool) -> list[TestSet]:
        found = {one.id.split: one for one in self._challenge.test_sets(task.number, phase)}
        if not is_final and task.private_run == "with_public" and Split.PUBLIC in found:
            return list(found.values())
        return [found[split]] if (split := Split.PRIVATE if is_final else Split.PUBLIC) in found else []
