"""Run a repo on a challenge and score it, with no portal."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from evaluator.challenge.config import Config, Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import InputSet, plan_hidden, plan_sample
from evaluator.desk import current_desk
from evaluator.errors import Failed, Failure
from evaluator.items import Split
from evaluator.kinds.base import Collected
from evaluator.kinds.explained import is_repo_file
from evaluator.running.execution import Execution
from evaluator.running.gpus import find_gpus
from evaluator.running.job import Inputs, Job, Needs, Outcome, Progress, Record, Stage
from evaluator.running.places.machine import Machine
from evaluator.scoring.scores import Scores

_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Evaluation:
    failure: Failure | None = None
    commit: str | None = None
    record: Record = field(default_factory=Record)
    warnings: tuple[str, ...] = ()
    scores: dict[Split, Scores] = field(default_factory=dict)
    # The library for want of which the sample has no scores.
    lacking: str = ""
    # How the replies to the sample were read.
    readings: str = ""


def describe_job(
    config: Config, task: Task, sample: InputSet, hidden: InputSet, *, team: str, repo_id: str, commit: str
) -> Job:
    return Job(
        team=team,
        repo_id=repo_id,
        commit=commit,
        task=task.number,
        kind=task.kind,
        metrics=tuple(task.metric_ids),
        answers_file=task.answers_file,
        limits=task.limits,
        base_requirements=tuple(config.base_requirements),
        shared_models=tuple(config.shared_models),
        allowed_hosts=tuple(config.allowed_hosts),
        redirected_datasets=tuple(config.redirected_datasets),
        redirected_prompts_file=config.redirected_prompts_file,
        sample=Inputs(checksum=sample.checksum, rows=len(sample.asked)),
        hidden=Inputs(checksum=hidden.checksum, rows=len(hidden.asked)),
    )


def describe_needs(config: Config) -> Needs:
    limits = [task.limits for task in config.tasks if "repo" in task.accepts]
    return Needs(
        base_requirements=tuple(config.base_requirements),
        allowed_hosts=tuple(config.allowed_hosts),
        seconds=max((one.job_seconds for one in limits), default=0),
        memory_mb=max((one.memory_mb for one in limits), default=0),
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
) -> Evaluation:
    """One run takes both hidden splits, since nothing of it reaches a participant."""
    from evaluator.scoring.outputs import Output, score_output
    from evaluator.scoring.uploads import read_repo_file

    phase = challenge.config.require_phase(phase or challenge.config.final_phase)
    challenge.require_splits(task.number, phase)
    test_sets = challenge.test_sets(task.number, phase)
    hidden = plan_hidden(challenge, test_sets, machine.inputs)
    sample = plan_sample(challenge, task, machine.inputs)
    result, output = _run(challenge, task, machine, sample, hidden, repo_id, revision, report, {})
    if output is None:
        return result
    started = time.monotonic()
    found = (
        read_repo_file(challenge, task.number, phase, output)
        if is_repo_file(output)
        else Output(hidden.asked, output)
    )
    scores = score_output(challenge, test_sets, found)
    seconds = result.record.seconds | {Stage.SCORE: round(time.monotonic() - started, 3)}
    return replace(result, record=result.record.model_copy(update={"seconds": seconds}), scores=scores)


def rehearse(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    repo_id: str,
    *,
    hidden_rows: int,
    revision: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Evaluation:
    """The portal's install and rehearsal, scored on the sample. It needs no hidden split."""
    sample = plan_sample(challenge, task, machine.inputs)
    changes = {"rehearse_only": True, "hidden": Inputs(checksum="", rows=hidden_rows)}
    result, output = _run(challenge, task, machine, sample, sample, repo_id, revision, report, changes)
    if output is None or task.task_kind.writes_images or is_repo_file(output):
        return result
    try:
        from evaluator.scoring.outputs import Output, score_sample, tell_of_sample

        answers = Output(sample.asked, output).answers(task)
        replies = {key: answer.text for (key, _), answer in zip(sample.asked, answers, strict=True)}
        readings, unanswered = tell_of_sample(challenge, task.number, replies, current_desk())
        scores, left_out = score_sample(challenge, task, Output(sample.asked, output))
    except ModuleNotFoundError as error:
        return replace(result, lacking=str(error.name).partition(".")[0])
    except Failed as error:
        # The rehearsal itself has passed, and the portal has a reader of its own.
        return replace(
            result, warnings=(*result.warnings, f"The sample has no score. {error.failure.message}")
        )
    warnings = (*result.warnings, *unanswered, *left_out)
    return replace(result, warnings=warnings, scores={Split.SAMPLE: scores}, readings=readings)


def _run(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    sample: InputSet,
    hidden: InputSet,
    repo_id: str,
    revision: str | None,
    report: Callable[[Progress], None],
    changes: Mapping[str, object],
) -> tuple[Evaluation, Collected | None]:
    try:
        repo = machine.hub.describe(repo_id, revision)
    except Failed as error:
        return Evaluation(error.failure), None
    # Two folders of the same name may be two teams'.
    team = f"local:{machine.hub.folders.get(repo_id, repo.repo_id)}"
    job = describe_job(
        challenge.config, task, sample, hidden, team=team, repo_id=repo.repo_id, commit=repo.commit
    )
    sample.lay_out()
    hidden.lay_out()
    gpu = min(find_gpus(), key=lambda gpu: gpu.busy, default=None)
    execution = Execution(machine, job.model_copy(update=changes), inputs=machine.inputs.joinpath, gpu=gpu)
    outcome, output = _follow(execution, report)
    return Evaluation(
        outcome.failure, repo.commit, outcome.progress.record, outcome.progress.warnings
    ), output


def _follow(execution: Execution, report: Callable[[Progress], None]) -> tuple[Outcome, Collected | None]:
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(execution.run)
        try:
            while wait([running], timeout=_REPORT_SECONDS).not_done:
                report(execution.progress())
        finally:
            # On Ctrl-C this ends the sandbox.
            execution.stop.set()
    report(execution.progress())
    return running.result()
