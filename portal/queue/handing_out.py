"""Which step a runner gets next, and the job that describes it."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.inputs import HiddenInputs
from evaluator.errors import Failure, Reason
from evaluator.items import Split
from evaluator.pipeline import describe_inputs, describe_job
from evaluator.running.job import Job, Lease, Record, RunnerStatus, Stage
from portal.context import Portal
from portal.entrants import entrant_of, whose_entrant
from portal.queue.health import may_be_at_work
from portal.queue.inputs import RunInputs
from portal.runs.steps import fail, is_due, plan_shards, start
from portal.runs.summary import steps_of
from portal.runs.turns import in_turn
from portal.store.tables import Purpose, Run, State, Step, StepKind, StepState, Submission
from portal.submissions.final_pause import is_paused_for_final_runs
from portal.submissions.rounds import round_with

_FOR_RUNNERS = (StepKind.PREPARE, StepKind.ANSWER)


def lease_end(portal: Portal) -> datetime:
    return portal.now() + timedelta(seconds=portal.settings.lease_seconds)


def hand_out(
    portal: Portal,
    session: Session,
    inputs: RunInputs,
    runner: str,
    status: RunnerStatus,
    only_repos: Sequence[str] | None,
    *,
    on_portal: bool,
) -> Lease | None:
    # A machine is prepared for one run of a team at a time, so a job of another would only block a GPU.
    at_work = select(Submission.team_id, Run.id).join_from(Step, Run).join(Submission)
    at_work = at_work.where(Step.state == StepState.RUNNING, Step.runner == runner)
    run_of_team = {team: run for team, run in session.execute(at_work)}  # noqa: C416
    due_runs = select(Step.run_id).where(Step.kind.in_(_FOR_RUNNERS), is_due(portal))
    gpus_of_task = {task.number: task.limits.gpus for task in portal.challenge.config.tasks}
    is_for_runner = whose_entrant(lambda entrant: entrant.runs_on_portal == on_portal)
    is_paused = is_paused_for_final_runs(portal, session)
    for waiting in in_turn(session, Run.id.in_(due_runs), is_for_runner, ~is_paused):
        if only_repos is not None and waiting.repo_id not in only_repos:
            continue
        if run_of_team.get(waiting.team, waiting.run) != waiting.run:
            continue
        # Two shards at once could each spend what is left of an endpoint's budget.
        if on_portal and waiting.team in run_of_team:
            continue
        gpus = gpus_of_task.get(waiting.task, 1) if status.gpus else 0
        if gpus > status.gpus:
            continue
        run = session.get_one(Run, waiting.run)
        hidden = _planned_inputs(portal, inputs, run)
        step = _step_for(portal, session, run, runner)
        if hidden is None or step is None:
            continue
        if gpus > status.free_gpus:
            # Smaller jobs would otherwise take each GPU as it comes free, for ever.
            return None
        return _lease(portal, session, inputs, step, hidden, runner)
    return None


def _planned_inputs(portal: Portal, inputs: RunInputs, run: Run) -> HiddenInputs | None:
    """Plans the run's shards, unless they are still those of its split. None if the run has had to fail."""
    submission, found = run.submission, None
    if submission.task in inputs.samples:
        task = portal.challenge.config.task(submission.task)
        found = inputs.hidden(task, submission.phase, is_final=run.purpose == Purpose.PRIVATE)
    if found is None:
        fail(portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail="The task has been removed."))
        return None
    purpose, hidden = found
    if not entrant_of(submission.source).may_meet(submission, purpose):
        fail(portal, run, Failure(reason=Reason.SPLIT_NOT_ALLOWED))
        return None
    run.purpose = purpose
    checksums = [shard.checksum for shard in hidden.shards]
    if checksums != [shard.inputs_checksum for shard in steps_of(run, StepKind.ANSWER)]:
        plan_shards(run, checksums)
    return hidden


def _step_for(portal: Portal, session: Session, run: Run, runner: str) -> Step | None:
    """The run's first step that is due, and that this runner may have."""
    is_final = run.purpose == Purpose.PRIVATE
    if is_final and not _may_meet_private_rows(portal, session, run.submission):
        return None
    # The runner of the earlier run has kept the commit, which its owner may have deleted since.
    scored = _scored_runs(run.submission)
    keeper = scored[-1].runner if is_final and scored else None
    due = select(Step).where(Step.run_id == run.id, Step.kind.in_(_FOR_RUNNERS), is_due(portal))
    for step in session.scalars(due.order_by(Step.shard)):
        preferred = keeper if step.kind == StepKind.PREPARE else step.only_runner
        if preferred in (None, runner) or not may_be_at_work(portal, str(preferred)):
            return step
    return None


def _may_meet_private_rows(portal: Portal, session: Session, submission: Submission) -> bool:
    """A deadline can move after a final run was queued."""
    task = portal.challenge.config.task(submission.task)
    round_ = round_with(portal.challenge, task, submission.phase)
    if round_ is None:
        return False
    round_ = round_.at(portal.now())
    is_in_time = round_.cut_off is None or submission.accepted_at < round_.cut_off
    return is_in_time and round_.may_run_private(session, portal.now())


def _lease(
    portal: Portal, session: Session, inputs: RunInputs, step: Step, hidden: HiddenInputs, runner: str
) -> Lease:
    run = step.run
    step.runner, step.lease_token, step.lease_ends_at = runner, secrets.token_hex(16), lease_end(portal)
    run.inputs_checksum = hidden.checksum
    start(step, Stage.FETCH)
    # The order that teams see must not tell when a final run began.
    if run.purpose != Purpose.PRIVATE:
        run.submission.team.last_served_at = portal.now()
    job = _job_of(portal, session, inputs, step, hidden)
    return Lease(run=run.id, token=step.lease_token, seconds=portal.settings.lease_seconds, job=job)


def _job_of(portal: Portal, session: Session, inputs: RunInputs, step: Step, hidden: HiddenInputs) -> Job:
    """The job of a prepare step goes on to answer the first shard."""
    run, submission = step.run, step.run.submission
    task = portal.challenge.config.task(submission.task)
    (preparation,) = steps_of(run, StepKind.PREPARE)
    job = describe_job(
        portal.challenge,
        task,
        inputs.samples[task.number],
        describe_inputs(hidden.shards[step.shard]),
        run_rows=len(hidden.asked),
        changed_rows=sum(len(shard.asked) for shard in hidden.shards if shard.is_apart),
        team=submission.team.cache_key,
        # Each try of the prepare step has a token of its own. That of the try which succeeded stays.
        preparation=str(preparation.lease_token)[:16],
        repo_id=str(submission.repo_id),
        commit=str(submission.commit),
    )
    original = session.get(Submission, submission.carried_from) if submission.carried_from else None
    earlier = [run.record for own in filter(None, (submission, original)) for run in _scored_runs(own)]
    if preparation.state == StepState.DONE:
        earlier.insert(0, preparation.record)
    kept = select(Submission.commit).filter_by(team_id=submission.team_id, task=task.number, is_kept=True)
    answered = [shard for shard in steps_of(run, StepKind.ANSWER) if shard.state == StepState.DONE]
    # A challenge may import its private split late. A standing benchmark often has none.
    has_private = any(split_id.split == Split.PRIVATE for split_id in portal.challenge.stored(task.number))
    may_be_final = task.final_split == "private" and (has_private or not portal.challenge.config.ranks_models)
    history = {
        "earlier": Record.model_validate(earlier[0]) if earlier else Record(),
        "keep": tuple(filter(None, session.scalars(kept))) if may_be_final else (),
        "spent_usd": step.record.get("cost_usd") or 0,
        "spent_seconds": sum(shard.script_seconds for shard in answered),
    }
    return entrant_of(submission.source).job(
        job.model_copy(update=history), submission, portal.challenge.config
    )


def _scored_runs(submission: Submission) -> list[Run]:
    return [run for run in submission.runs if run.state == State.SCORED]
