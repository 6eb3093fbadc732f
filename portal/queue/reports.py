"""What a runner's reports change in the step that it has leased."""

import json
from collections.abc import Callable

from evaluator.errors import Failure, Reason
from evaluator.limits import MB, Limits
from evaluator.running.job import Outcome, Progress, Record, Stage
from portal.context import Portal
from portal.queue.health import may_be_at_work
from portal.queue.inputs import RunInputs
from portal.runs.steps import fail, fail_or_retry, finish, start, try_now
from portal.runs.summary import steps_of, summarise
from portal.store.files import (
    hidden_log_key,
    log_key,
    output_key,
    sample_keys_key,
    sample_replies_key,
    shard_output_key,
    trajectory_key,
)
from portal.store.tables import Purpose, Run, Step, StepKind

_STAGES = list(Stage)


def note_progress(
    portal: Portal, inputs: RunInputs, step: Step, progress: Progress, *, durable: bool
) -> Step:
    """Returns the step that has the lease now: a preparation hands it on to the first shard."""
    # A heartbeat can be overtaken by the report of the next stage.
    if _STAGES.index(progress.stage) < _STAGES.index(Stage(step.stage)):
        return step
    run = step.run
    _store_logs(portal, step, progress, durable=durable)
    _store_trajectories(portal, inputs, step, progress)
    if step.kind == StepKind.PREPARE:
        step.record, run.warnings = progress.record.model_dump(mode="json"), list(progress.warnings)
        if progress.stage == Stage.RUN:
            _keep_sample_replies(portal, inputs, run, progress)
            step = _go_on_to_first_shard(portal, step, progress.record)
    if step.kind == StepKind.ANSWER:
        step.record = _record_of_shard(progress.record).model_dump(mode="json")
    step.stage = progress.stage
    if progress.stage == Stage.RUN and run.hidden_started_at is None:
        run.hidden_started_at = portal.now()
    summarise(run)
    return step


def note_time(portal: Portal, inputs: RunInputs, step: Step, script_seconds: float) -> bool:
    """False if the run has failed, since its shards together have passed the time limit."""
    shards = steps_of(step.run, StepKind.ANSWER)
    if step.stage != Stage.RUN or len(shards) < 2 or inputs.is_apart(step.inputs_checksum):
        return True
    step.script_seconds, most = script_seconds, _limits(portal, step.run).run_seconds
    if sum(shard.script_seconds for shard in shards) <= most:
        return True
    fail(
        portal,
        step.run,
        Failure(reason=Reason.TIMEOUT, detail=f"All shards together may take {most:,} s."),
        step,
    )
    return False


def take_output(
    portal: Portal, inputs: RunInputs, step: Step, outcome: Outcome, keep: Callable[[str], None], size: int
) -> None:
    """`keep` stores the output under a key."""
    run = step.run
    shards = steps_of(run, StepKind.ANSWER)
    if step.kind == StepKind.PREPARE:
        # The repo held the answers, so there is nothing to run.
        for shard in shards:
            run.steps.remove(shard)
        shards = []
    if not note_time(portal, inputs, step, outcome.progress.script_seconds):
        return
    step.output_bytes = 0 if inputs.is_apart(step.inputs_checksum) else size
    most_mb = _limits(portal, run).output_mb
    if len(shards) > 1 and sum(shard.output_bytes for shard in shards) > most_mb * MB:
        detail = f"All shards together may write {most_mb:,} MB."
        fail(portal, run, Failure(reason=Reason.OUTPUT_TOO_LARGE, detail=detail), step)
        return
    keep(shard_output_key(run.id, step.shard) if len(shards) > 1 else output_key(run.id))
    finish(portal, step)


def take_failure(portal: Portal, step: Step, outcome: Outcome) -> None:
    run, failure = step.run, outcome.failure or Failure(reason=Reason.PLATFORM_ERROR)
    was_preparing_again = step.kind == StepKind.ANSWER and step.stage != Stage.RUN
    if was_preparing_again and failure.fault == "participant":
        if step.runner != run.runner and may_be_at_work(portal, str(run.runner)):
            # The commit has passed on that runner, so the fault may be this machine's.
            for shard in steps_of(run, StepKind.ANSWER):
                shard.only_runner = run.runner
            try_now(step)
            return
        # No hidden row had been given to this job, so the team may read why it failed.
        portal.files.put(log_key(run.id), outcome.progress.log.encode())
    fail_or_retry(portal, step, failure)


def _go_on_to_first_shard(portal: Portal, preparation: Step, record: Record) -> Step:
    # The job's cost and its time on the hidden rows go on with the lease.
    seconds = {stage: time for stage, time in record.seconds.items() if stage != Stage.RUN}
    preparation.record = record.model_copy(update={"seconds": seconds, "cost_usd": None}).model_dump(
        mode="json"
    )
    preparation.run.has_unchecked_models = bool(record.models)
    finish(portal, preparation)
    portal.database.after_commit(portal.signals.run_queued.send)
    shard = steps_of(preparation.run, StepKind.ANSWER)[0]
    shard.runner, shard.lease_token = preparation.runner, preparation.lease_token
    shard.lease_ends_at = preparation.lease_ends_at
    start(shard, Stage.RUN)
    return shard


def _record_of_shard(record: Record) -> Record:
    seconds = {stage: time for stage, time in record.seconds.items() if stage == Stage.RUN}
    own = record.model_dump(
        include={"device", "used_gpu", "cost_usd", "api_versions", "refusals", "api_tokens", "api_usd"}
    )
    return Record(seconds=seconds, **own)


def _store_logs(portal: Portal, step: Step, progress: Progress, *, durable: bool) -> None:
    """A team reads the log of the run's own preparation. That of a further machine is for organizers."""
    (preparation,) = steps_of(step.run, StepKind.PREPARE)
    hidden_log = progress.hidden_log
    if step.lease_token != preparation.lease_token:
        hidden_log = progress.log + hidden_log
    elif progress.log:
        portal.files.put(log_key(step.run_id), progress.log.encode(), durable=durable)
    if hidden_log:
        portal.files.put(hidden_log_key(step.run_id, step.shard), hidden_log.encode(), durable=durable)


def _store_trajectories(portal: Portal, inputs: RunInputs, step: Step, progress: Progress) -> None:
    """As with the logs, a team reads that of the run's own preparation."""
    (preparation,) = steps_of(step.run, StepKind.PREPARE)
    run, sample = step.run_id, inputs.samples.get(step.run.submission.task)
    if progress.trajectory and sample and step.lease_token == preparation.lease_token:
        portal.files.put(sample_keys_key(run), json.dumps([key for key, _ in sample.asked]).encode())
        portal.files.put(trajectory_key(run, None), progress.trajectory)
    if progress.hidden_trajectory:
        portal.files.put(trajectory_key(run, step.shard), progress.hidden_trajectory)


def _keep_sample_replies(portal: Portal, inputs: RunInputs, run: Run, progress: Progress) -> None:
    """Its team is told how they were read. Of a final run it is told nothing."""
    sample = inputs.samples.get(run.submission.task)
    if progress.sample_replies and sample and run.purpose != Purpose.PRIVATE:
        by_key = {key: reply for (key, _), reply in zip(sample.asked, progress.sample_replies, strict=False)}
        portal.files.put(sample_replies_key(run.id), json.dumps(by_key).encode())


def _limits(portal: Portal, run: Run) -> Limits:
    """The defaults, if the task has been removed meanwhile."""
    tasks = portal.challenge.config.tasks
    return next((task.limits for task in tasks if task.number == run.submission.task), Limits())
