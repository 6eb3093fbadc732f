"""The queue, in the portal's own database."""

import json
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.inputs import InputSet, plan_inputs
from evaluator.errors import Failure, Reason
from evaluator.pipeline import describe_job
from evaluator.running.job import Claim, Lease, Outcome, Progress, Record, Stage
from portal.context import Portal
from portal.store.edits import edited
from portal.store.files import index_key, log_key, output_key
from portal.store.tables import Run, State, Submission
from portal.submissions.states import clear_failure, fail, fail_or_retry
from portal.submissions.turns import waiting_in_turn


class DatabaseQueue:
    def __init__(self, portal: Portal, inputs_cache: Path) -> None:
        self._portal = portal
        challenge = portal.challenge
        self._inputs = {
            task.number: plan_inputs(challenge, task, inputs_cache)
            for task in challenge.ready_tasks
            if "repo" in task.accepts
        }
        self.input_sets: dict[str, InputSet] = {}
        for inputs in self._inputs.values():
            self.input_sets.update({rows.checksum: rows for rows in (inputs.sample, inputs.hidden)})
            # Kept for good: an output means nothing without the keys of the rows that it answered.
            if not portal.files.has(key := index_key(inputs.hidden.checksum)):
                portal.files.put(key, json.dumps(inputs.hidden.keys).encode())
        self.hidden_checksums = [inputs.hidden.checksum for inputs in self._inputs.values()]
        self.media = {name for rows in self.input_sets.values() for name in rows.manifest.files.values()}

    def lacks_media(self) -> bool:
        return not all((self._portal.challenge.media / name).exists() for name in self.media)

    def lease(self, runner: str, *, only_repos: Sequence[str] | None = None) -> Lease | None:
        portal, now = self._portal, self._portal.now()
        if only_repos is None:
            portal.runners[runner] = now
        with portal.database.transaction() as session:
            if edited(session, "paused"):
                return None
            # A runner does one job of a team at a time, so a second would only block a GPU.
            running = (
                select(Submission.team_id).join(Run).where(Run.state == State.RUNNING, Run.runner == runner)
            )
            busy = set(session.scalars(running))
            for waiting in waiting_in_turn(session):
                is_due = waiting.not_before is None or waiting.not_before <= now
                is_wanted = only_repos is None or waiting.repo_id in only_repos
                if not is_due or not is_wanted or waiting.team in busy:
                    continue
                run = session.get_one(Run, waiting.run)
                if run.submission.task in self._inputs:
                    return self._hand_out(run, runner)
                fail(portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail="The task has been removed."))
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
        return self.input_sets[checksum].lay_out()

    def complete(self, lease: Claim, outcome: Outcome, output: bytes | None) -> None:
        portal = self._portal
        with portal.files.staged(output or b"") as keep, portal.database.transaction() as session:
            if not (run := _held(session, lease)):
                return
            self._note(run, outcome.progress, durable=True)
            if outcome.failure or output is None:
                failure = outcome.failure or Failure(reason=Reason.PLATFORM_ERROR)
                fail_or_retry(portal, run, failure, retry_as=State.QUEUED)
                return
            keep(output_key(run.id))
            run.has_unchecked_models = bool(outcome.progress.record.models)
            run.state, run.stage, run.lease_ends_at = State.SCORING, Stage.SCORE, None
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
                fail_or_retry(self._portal, run, Failure(reason=Reason.RUNNER_LOST), retry_as=State.QUEUED)

    def _hand_out(self, run: Run, runner: str) -> Lease:
        portal, entry = self._portal, run.submission
        config, inputs = portal.challenge.config, self._inputs[entry.task]
        clear_failure(run)
        run.state, run.stage, run.runner, run.attempt = State.RUNNING, Stage.FETCH, runner, run.attempt + 1
        run.lease_ends_at, run.inputs_checksum = self._lease_end(), inputs.hidden.checksum
        entry.team.last_served_at = portal.now()
        job = describe_job(
            config,
            config.task(entry.task),
            inputs,
            team=entry.team.cache_key,
            repo_id=str(entry.repo_id),
            commit=str(entry.commit),
        )
        run.lease_token = secrets.token_hex(16)
        if scored := [earlier for earlier in entry.runs if earlier.state == State.SCORED]:
            job = job.model_copy(update={"earlier": Record.model_validate(scored[0].record)})
        return Lease(run=run.id, token=run.lease_token, seconds=portal.settings.lease_seconds, job=job)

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
