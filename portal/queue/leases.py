"""The queue, in the portal's own database."""

import json
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import HOLDING_REASONS, Failure, NotAllowed, Reason
from evaluator.kinds.base import Collected
from evaluator.kinds.manifest import Manifest
from evaluator.pipeline import describe_job
from evaluator.running.job import Claim, Lease, Outcome, Progress, Record, RunnerStatus, Stage
from portal.context import Portal
from portal.queue.health import has_room, is_at_work
from portal.queue.inputs import RunInputs
from portal.store.files import log_key, output_key, sample_replies_key
from portal.store.tables import PortalState, Purpose, Run, State, Submission
from portal.submissions.final_pause import is_paused_for_final_runs
from portal.submissions.rounds import round_with
from portal.submissions.states import Event, advance, fail, fail_or_retry, stop_waiting
from portal.submissions.turns import waiting_in_turn

# For each second of MEDVQA_RETRY_SECONDS.
_HOLD = timedelta(seconds=6)


class DatabaseQueue:
    def __init__(self, portal: Portal, inputs_cache: Path) -> None:
        self._portal = portal
        self._inputs = RunInputs(portal, inputs_cache)
        # Until when a runner gets no job, since its last one could not begin. Then it tries one.
        self._held: dict[str, datetime] = {}
        self.hidden_checksums = [one.checksum for one in self._inputs.everyday]

    def lacks_media(self) -> bool:
        folder = self._portal.challenge.media
        return not all((folder / name).exists() for names in self._inputs.media.values() for name in names)

    def manifest(self, checksum: str) -> Manifest:
        if checksum not in self._inputs.by_checksum or not self._is_given_out([checksum]):
            raise NotAllowed("There are no such inputs.")
        return self._inputs.by_checksum[checksum].manifest

    def media_file(self, name: str) -> Path:
        """Only what a script is given. The real images of an image task are not among that."""
        among = [checksum for checksum, names in self._inputs.media.items() if name in names]
        if not self._is_given_out(among) or not (path := self._portal.challenge.media / name).exists():
            raise NotAllowed("The portal does not have this file. Start the runner with --media.")
        return path

    def lease(
        self, runner: str, status: RunnerStatus | None = None, *, only_repos: Sequence[str] | None = None
    ) -> Lease | None:
        portal, now, status = self._portal, self._portal.now(), status or RunnerStatus()
        if only_repos is None:
            portal.runners[runner], portal.runner_statuses[runner] = now, status
        if status.problem or now < self._held.get(runner, now) or not has_room(portal):
            return None
        with portal.database.transaction() as session:
            if session.get_one(PortalState, 1).is_paused:
                return None
            # A runner does one job of a team at a time, so a second would only block a GPU.
            running = (
                select(Submission.team_id).join(Run).where(Run.state == State.RUNNING, Run.runner == runner)
            )
            busy = set(session.scalars(running))
            for waiting in waiting_in_turn(session, ~is_paused_for_final_runs(portal, session)):
                is_due = waiting.not_before is None or waiting.not_before <= now
                is_wanted = only_repos is None or waiting.repo_id in only_repos
                if not is_due or not is_wanted or waiting.team in busy:
                    continue
                if lease := self._hand_out(session, session.get_one(Run, waiting.run), runner):
                    return lease
        return None

    def renew(self, lease: Claim) -> bool:
        with self._portal.database.transaction() as session:
            if run := _held(session, lease):
                run.lease_ends_at = self._lease_end()
                self._portal.runners[str(run.runner)] = self._portal.now()
            return run is not None

    def progress(self, lease: Claim, progress: Progress) -> None:
        with self._portal.database.transaction() as session:
            if run := _held(session, lease):
                self._note(run, progress, durable=False)

    def inputs(self, checksum: str) -> Path:
        return self._inputs.by_checksum[checksum].lay_out()

    def complete(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        portal = self._portal
        with portal.files.staged(output or b"") as keep, portal.database.transaction() as session:
            if not (run := _held(session, lease)):
                return
            self._note(run, outcome.progress, durable=True)
            self._hold_or_release(session, str(run.runner), outcome.failure)
            if outcome.failure or output is None:
                failure = outcome.failure or Failure(reason=Reason.PLATFORM_ERROR)
                fail_or_retry(portal, run, failure)
                return
            keep(output_key(run.id))
            self._keep_sample_replies(run, outcome.progress.sample_replies)
            run.has_unchecked_models = bool(outcome.progress.record.models)
            advance(run, Event.DELIVER)
        portal.output_stored.send()

    def resume(self, *, dead_runner: str) -> None:
        """At start-up. Other runners could not renew while the portal was down, and are still at work."""
        with self._portal.database.transaction() as session:
            for run in session.scalars(select(Run).where(Run.state == State.RUNNING)):
                run.lease_ends_at = self._portal.now() if run.runner == dead_runner else self._lease_end()
        self.reclaim()

    def reclaim(self) -> None:
        """Take back the runs whose lease has ended."""
        is_lost = Run.lease_ends_at <= self._portal.now()
        with self._portal.database.transaction() as session:
            for run in session.scalars(select(Run).where(Run.state == State.RUNNING, is_lost)):
                fail_or_retry(self._portal, run, Failure(reason=Reason.RUNNER_LOST))

    def _keep_sample_replies(self, run: Run, replies: Sequence[str]) -> None:
        """Its team is told how they were read. Of a final run it is told nothing."""
        sample = self._inputs.samples.get(run.submission.task)
        if replies and sample and run.purpose != Purpose.PRIVATE:
            by_key = {key: reply for (key, _), reply in zip(sample.asked, replies, strict=False)}
            self._portal.files.put(sample_replies_key(run.id), json.dumps(by_key).encode())

    def _hold_or_release(self, session: Session, runner: str, failure: Failure | None) -> None:
        portal = self._portal
        if failure and failure.holds_runner:
            self._held[runner] = portal.now() + _HOLD * portal.settings.retry_seconds
        elif (not failure or failure.fault == "participant") and runner in self._held:
            del self._held[runner]
            stop_waiting(session, HOLDING_REASONS)

    def _hand_out(self, session: Session, run: Run, runner: str) -> Lease | None:
        portal, entry, is_final = self._portal, run.submission, run.purpose == Purpose.PRIVATE
        config, sample = portal.challenge.config, self._inputs.samples.get(entry.task)
        if not sample or not (
            found := self._inputs.hidden(config.task(entry.task), entry.phase, is_final=is_final)
        ):
            fail(portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail="The task has been removed."))
            return None
        task, scored = config.task(entry.task), [one for one in entry.runs if one.state == State.SCORED]
        own_round = round_with(portal.challenge, task, entry.phase)
        if is_final:
            # A deadline can move after the run was queued.
            if not (own_round and own_round.may_run_private(session, portal.now())):
                return None
            # That runner has kept the commit, which its owner may have deleted since.
            if scored and scored[-1].runner != runner and is_at_work(portal, str(scored[-1].runner)):
                return None
        advance(run, Event.LEASE)
        run.purpose, hidden = found
        run.runner, run.attempt, run.inputs_checksum = runner, run.attempt + 1, hidden.checksum
        run.lease_token, run.lease_ends_at = secrets.token_hex(16), self._lease_end()
        # The order that teams see must not tell when a final run began.
        if not is_final:
            entry.team.last_served_at = portal.now()
        team, repo_id, commit = entry.team.cache_key, str(entry.repo_id), str(entry.commit)
        job = describe_job(config, task, sample, hidden, team=team, repo_id=repo_id, commit=commit)
        kept = select(Submission.commit).filter_by(team_id=entry.team_id, task=entry.task, is_kept=True)
        more = {
            "earlier": Record.model_validate(scored[0].record if scored else {}),
            "spent_usd": run.record.get("cost_usd") or 0,
            "keep": tuple(filter(None, session.scalars(kept))) if task.final_split == "private" else (),
        }
        seconds = portal.settings.lease_seconds
        return Lease(run=run.id, token=run.lease_token, seconds=seconds, job=job.model_copy(update=more))

    def _is_given_out(self, checksums: Sequence[str]) -> bool:
        """The private rows leave the portal only while a final run is at work on them."""
        if self._inputs.everyday_checksums.intersection(checksums):
            return True
        running = select(Run.id).where(Run.state == State.RUNNING, Run.inputs_checksum.in_(checksums))
        with self._portal.database.reading() as session:
            return session.scalar(running.limit(1)) is not None

    def _lease_end(self) -> datetime:
        return self._portal.now() + timedelta(seconds=self._portal.settings.lease_seconds)

    def _note(self, run: Run, progress: Progress, *, durable: bool) -> None:
        stages = list(Stage)
        # A heartbeat can be overtaken by the report of the next stage.
        if stages.index(progress.stage) < stages.index(Stage(run.stage)):
            return
        run.stage, run.warnings = progress.stage, list(progress.warnings)
        run.record = progress.record.model_dump(mode="json")
        if progress.stage == Stage.RUN and run.hidden_started_at is None:
            run.hidden_started_at = self._portal.now()
        for hidden, log in ((False, progress.log), (True, progress.hidden_log)):
            if log:
                self._portal.files.put(log_key(run.id, hidden=hidden), log.encode(), durable=durable)


def _held(session: Session, lease: Claim) -> Run | None:
    run = session.get(Run, lease.run)
    return run if run and run.state == State.RUNNING and run.lease_token == lease.token else None
