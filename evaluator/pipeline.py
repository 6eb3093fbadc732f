"""Run a repo on a challenge and score it, with no portal."""

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from uuid import uuid4

from evaluator.card.model import Card, ReviewedRow
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import InputSet, plan_hidden, plan_sample
from evaluator.errors import Failed, Failure
from evaluator.hub_models import examine_model, model_job
from evaluator.items import Split
from evaluator.kinds.base import Collected
from evaluator.kinds.explained import is_repo_file
from evaluator.running.job import Inputs, Job, Needs, Progress, Record, Stage
from evaluator.running.machine import Machine
from evaluator.running.one_off import run_jobs
from evaluator.sample_tools import describe_tools
from evaluator.scoring.scores import Scores
from evaluator.scoring_folders import current_folders


@dataclass(frozen=True)
class Evaluation:
    failure: Failure | None = None
    commit: str | None = None
    record: Record = field(default_factory=Record)
    warnings: tuple[str, ...] = ()
    scores: dict[Split, Scores] = field(default_factory=dict)
    cards: dict[Split, Card] = field(default_factory=dict)
    # The sample's rows, each with its reply.
    review: Sequence[ReviewedRow] = ()
    # The library for want of which the sample has no scores.
    lacking: str = ""
    # How the replies to the sample were read.
    readings: str = ""


def describe_job(
    challenge: Challenge,
    task: Task,
    sample: InputSet,
    hidden: Inputs,
    *,
    run_rows: int,
    changed_rows: int,
    team: str,
    preparation: str,
    repo_id: str,
    commit: str,
) -> Job:
    config, tools = challenge.config, describe_tools(task)
    return Job(
        team=team,
        # Other tools may need other packages.
        preparation=preparation + (tools.checksum if tools else ""),
        repo_id=repo_id,
        commit=commit,
        task=task.number,
        kind=task.kind,
        metrics=tuple(task.metric_ids),
        answers_file=task.answers_file,
        limits=task.limits,
        base=challenge.base,
        tools=tools,
        shared_models=tuple(config.shared_models),
        allowed_hosts=tuple(config.allowed_hosts),
        redirected_datasets=tuple(config.redirected_datasets),
        redirected_prompts_file=config.redirected_prompts_file,
        sample=describe_inputs(sample),
        hidden=hidden,
        run_rows=run_rows,
        changed_rows=changed_rows,
    )


def describe_inputs(inputs: InputSet) -> Inputs:
    return Inputs(
        checksum=inputs.checksum, rows=len(inputs.asked), image_ids=inputs.image_ids, is_apart=inputs.is_apart
    )


def describe_needs(challenge: Challenge) -> Needs:
    config = challenge.config
    limits = [task.limits for task in config.tasks if task.runs_jobs]
    return Needs(
        base=challenge.base,
        allowed_hosts=tuple(config.allowed_hosts),
        seconds=max((own.job_seconds for own in limits), default=0),
        memory_mb=max((own.memory_mb for own in limits), default=0),
        gpus=max((own.gpus for own in limits), default=1),
    )


def evaluate(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    repo_id: str,
    *,
    phase: str = "",
    revision: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
    after_run: Callable[[], None] = lambda: None,
    as_model: bool = False,
) -> Evaluation:
    """One run takes both hidden splits, since nothing of it reaches a participant."""
    from evaluator.scoring.outputs import Output, measure_output
    from evaluator.scoring.uploads import read_repo_file

    phase = challenge.config.require_phase(phase or challenge.config.final_phase_of(task.number))
    challenge.require_splits(task.number, phase)
    test_sets = challenge.test_sets(task.number, phase)
    hidden = plan_hidden(challenge, test_sets, machine.inputs)
    sample = plan_sample(challenge, task, machine.inputs)
    for inputs in (sample, *hidden.shards):
        inputs.lay_out()
    shards = list(map(describe_inputs, hidden.shards))
    result, outputs = _run(
        challenge,
        task,
        machine,
        sample,
        shards,
        len(hidden.asked),
        repo_id,
        revision,
        report,
        as_model=as_model,
    )
    after_run()
    if not outputs:
        return result
    started = time.monotonic()
    with tempfile.TemporaryFile(dir=machine.folder) as joined:
        if is_repo_file(outputs[0]):
            output = read_repo_file(challenge, task.number, phase, outputs[0])
        elif len(outputs) == 1:
            output = Output(hidden.asked, outputs[0])
        else:
            parts = [(output, shard.rows) for output, shard in zip(outputs, shards, strict=True)]
            task.task_kind.join(parts, task.limits, joined)
            output = Output(hidden.asked, joined)
        measured = {
            test_set.id.split: own for test_set, own, _ in measure_output(challenge, test_sets, output)
        }
    scores = {split: own.result for split, own in measured.items()}
    cards = {split: own.card for split, own in measured.items() if own.card}
    seconds = result.record.seconds | {Stage.SCORE: round(time.monotonic() - started, 3)}
    return replace(
        result, record=result.record.model_copy(update={"seconds": seconds}), scores=scores, cards=cards
    )


def rehearse(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    repo_id: str,
    *,
    hidden_rows: int,
    revision: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
    as_model: bool = False,
) -> Evaluation:
    """The portal's install and rehearsal, scored on the sample. It needs no hidden split."""
    if task.toolbox and not task.toolbox.exists:
        challenge.require_splits(task.number)
    sample = plan_sample(challenge, task, machine.inputs)
    sample.lay_out()
    shard = Inputs(
        checksum="", rows=math.ceil(hidden_rows / max(1, math.ceil(hidden_rows / task.shard_rows)))
    )
    result, outputs = _run(
        challenge, task, machine, sample, [shard], hidden_rows, repo_id, revision, report, as_model=as_model
    )
    if not outputs or is_repo_file(output := outputs[0]) or "text" not in task.task_kind.forms:
        return result
    try:
        from evaluator.scoring.outputs import Output, review_sample, score_sample, tell_of_sample

        answers = Output(sample.asked, output).answers(task)
        replies = {key: answer.text for (key, _), answer in zip(sample.asked, answers, strict=True)}
        readings, unanswered = tell_of_sample(challenge, task.number, replies, current_folders())
        scores, left_out = score_sample(challenge, task, Output(sample.asked, output))
        review = review_sample(challenge, task.number, replies, current_folders())
    except ModuleNotFoundError as error:
        return replace(result, lacking=str(error.name).partition(".")[0])
    except Failed as error:
        # The rehearsal itself has passed, and the portal has a reader of its own.
        return replace(
            result, warnings=(*result.warnings, f"The sample has no score. {error.failure.message}")
        )
    warnings = (*result.warnings, *unanswered, *left_out)
    return replace(result, warnings=warnings, scores={Split.SAMPLE: scores}, readings=readings, review=review)


def _run(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    sample: InputSet,
    shards: Sequence[Inputs],
    run_rows: int,
    repo_id: str,
    revision: str | None,
    report: Callable[[Progress], None],
    *,
    as_model: bool = False,
) -> tuple[Evaluation, list[Collected]]:
    try:
        repo = machine.hub.describe(repo_id, revision)
        model = examine_model(machine.hub, repo, challenge.config, task) if as_model else None
    except Failed as error:
        return Evaluation(error.failure), []
    if task.toolbox:
        task.toolbox.lay_out(machine.inputs)
    first = describe_job(
        challenge,
        task,
        sample,
        shards[0],
        run_rows=run_rows,
        changed_rows=sum(shard.rows for shard in shards if shard.is_apart),
        # Two folders of the same name may be two teams'.
        team=f"local:{machine.hub.folders.get(repo_id, repo.repo_id)}",
        preparation=uuid4().hex,
        repo_id=repo.repo_id,
        commit=repo.commit,
    )
    if model:
        first = model_job(first, challenge.config, model.run_on(task))
    outcome, outputs = run_jobs(
        machine, [first.model_copy(update={"hidden": shard}) for shard in shards], report
    )
    return Evaluation(
        outcome.failure, repo.commit, outcome.progress.record, outcome.progress.warnings
    ), outputs
