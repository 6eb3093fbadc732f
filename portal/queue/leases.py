"""The queue, in the portal's own database."""

import copy
import os
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import HOLDING_REASONS, Failure, NotAllowed, Reason
from evaluator.kinds.base import Collected, as_file
from evaluator.kinds.manifest import Manifest
from evaluator.running.job import Claim, Lease, Outcome, Progress, RunnerStatus
from portal.context import Portal
from portal.entrants import entrant_of
from portal.queue.handing_out import hand_out, lease_end
from portal.queue.health import has_room
from portal.queue.inputs import RunInputs
from portal.queue.reports import note_progress, note_time, take_failure, take_output
from portal.runs.steps import fail_or_retry, stop_waiting
from portal.store.tables import PortalState, Run, Step, StepState

# For each second of MEDVQA_RETRY_SECONDS.
_HOLD = timedelta(seconds=6)


class DatabaseQueue:
    def __init__(self, portal: Portal, inputs_cache: Path) -> None:
        self._portal, self._cache = portal, inputs_cache
        self._inputs = RunInputs(portal, inputs_cache)
        # Until when a runner gets no job, since its last one could not begin. Then it tries one.
        self._held: dict[str, datetime] = {}
        self.hidden_checksums = self._inputs.everyday_shards
        self._on_portal = False

    def of_endpoints(self) -> "DatabaseQueue":
        """The steps that the portal takes itself. No runner is given those."""
        other = copy.copy(self)
        other._on_portal = True
        return other

    def lacks_media(self) -> bool:
        folder = self._portal.challenge.media
        return not all((folder / name).exists() for names in self._inputs.media.values() for name in names)

    def manifest(self, checksum: str) -> Manifest:
        is_given_out = self._is_given_out([self._inputs.whole_of(checksum)])
        if not is_given_out or not (manifest := self._inputs.manifest(checksum)):
            raise NotAllowed("There are no such inputs.")
        return manifest

    def media_file(self, name: str) -> Path:
        """Only what a script is given. The real images of an image task are not among that."""
        among = [checksum for checksum, names in self._inputs.media.items() if name in names]
        path = self._portal.challenge.media / name
        if not self._is_given_out(among) or not path.exists():
            raise NotAllowed("The portal does not have this file. Start the runner with --media.")
        return path

    def tools_listing(self, checksum: str) -> dict[str, str]:
        if checksum not in self._inputs.toolboxes:
            raise NotAllowed("There are no such tools.")
        return self._inputs.toolboxes[checksum].listing

    def tools_file(self, checksum: str, name: str) -> Path:
        if name not in self.tools_listing(checksum):
            raise NotAllowed("The tools have no such file.")
        return self.inputs(checksum) / name

    def inputs(self, checksum: str) -> Path:
        if checksum in self._inputs.toolboxes:
            return self._inputs.toolboxes[checksum].lay_out(self._cache)
        return self._inputs.by_checksum[checksum].lay_out()

    def lease(
        self, runner: str, status: RunnerStatus | None = None, *, only_repos: Sequence[str] | None = None
    ) -> Lease | None:
        portal, now, status = self._portal, self._portal.now(), status or RunnerStatus()
        if only_repos is None and not self._on_portal:
            portal.runners.last_seen[runner] = now
            portal.runners.statuses[runner] = status
        if status.problem or now < self._held.get(runner, now) or not has_room(portal):
            return None
        with portal.database.transaction() as session:
            if session.get_one(PortalState, 1).is_paused:
                return None
            return hand_out(
                portal, session, self._inputs, runner, status, only_repos, on_portal=self._on_portal
            )

    def renew(self, lease: Claim, script_seconds: float = 0) -> bool:
        portal = self._portal
        with portal.database.transaction() as session:
            step = _leased_step(session, lease)
            if step is None:
                return False
            step.lease_ends_at = lease_end(portal)
            if not self._on_portal:
                portal.runners.last_seen[str(step.runner)] = portal.now()
            return note_time(portal, self._inputs, step, script_seconds)

    def progress(self, lease: Claim, progress: Progress) -> None:
        with self._portal.database.transaction() as session:
            if step := _leased_step(session, lease):
                note_progress(self._portal, self._inputs, step, progress, durable=False)

    def complete(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        portal = self._portal
        size = as_file(output or b"").seek(0, os.SEEK_END)
        with portal.files.staged(output or b"") as keep, portal.database.transaction() as session:
            step = _leased_step(session, lease)
            if step is None:
                return
            step = note_progress(portal, self._inputs, step, outcome.progress, durable=True)
            self._hold_or_release(session, str(step.runner), outcome.failure)
            if outcome.failure or output is None:
                take_failure(portal, step, outcome)
                return
            take_output(portal, self._inputs, step, outcome, keep, size)
        portal.signals.output_stored.send()

    def resume(self, *, dead_runner: str) -> None:
        """At start-up. Other runners could not renew while the portal was down, and are still at work."""
        portal = self._portal
        with portal.database.transaction() as session:
            for step in session.scalars(select(Step).where(Step.state == StepState.RUNNING)):
                has_died = step.runner == dead_runner or entrant_of(step.run.submission.source).runs_on_portal
                step.lease_ends_at = portal.now() if has_died else lease_end(portal)
        self.reclaim()

    def reclaim(self) -> None:
        """Takes back the steps whose lease has ended."""
        lost = select(Step).where(Step.state == StepState.RUNNING, Step.lease_ends_at <= self._portal.now())
        with self._portal.database.transaction() as session:
            for step in session.scalars(lost).all():
                # Another step's last try may have ended the run.
                if step.state == StepState.RUNNING:
                    fail_or_retry(self._portal, step, Failure(reason=Reason.RUNNER_LOST))

    def _hold_or_release(self, session: Session, runner: str, failure: Failure | None) -> None:
        portal = self._portal
        if failure and failure.holds_runner:
            self._held[runner] = portal.now() + _HOLD * portal.settings.retry_seconds
        elif (not failure or failure.fault == "participant") and runner in self._held:
            del self._held[runner]
            stop_waiting(session, HOLDING_REASONS)

    def _is_given_out(self, checksums: Collection[str]) -> bool:
        """The private rows leave the portal only while a final run is at work on them."""
        if self._inputs.everyday.intersection(checksums):
            return True
        at_work = (
            select(Step.id)
            .join(Run)
            .where(Step.state == StepState.RUNNING, Run.inputs_checksum.in_(checksums))
        )
        with self._portal.database.reading() as session:
            return session.scalar(at_work.limit(1)) is not None


def _leased_step(session: Session, lease: Claim) -> Step | None:
    return session.scalar(
        select(Step).filter_by(run_id=lease.run, lease_token=lease.token, state=StepState.RUNNING)
    )
