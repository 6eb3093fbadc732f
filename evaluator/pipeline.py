"""Run a repo on a challenge and score it, with no portal."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from evaluator.challenge.config import Config, Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import TaskInputs, prepare_inputs
from evaluator.errors import Failed, Failure
from evaluator.items import Split
from evaluator.running.execution import Execution
from evaluator.running.gpus import find_gpus
from evaluator.running.job import Inputs, Job, Outcome, Progress, Record, Stage
from evaluator.running.machine import Machine
from evaluator.scoring.outputs import score_output
from evaluator.scoring.scores import Scores

_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Evaluation:
    failure: Failure | None = None
    commit: str | None = None
    record: Record = field(default_factory=Record)
    warnings: tuple[str, ...] = ()
    scores: dict[Split, Scores] = field(default_factory=dict)


def describe_job(
    config: Config, task: Task, inputs: TaskInputs, *, team: str, repo_id: str, commit: str
) -> Job:
    return Job(
        team=team,
        repo_id=repo_id,
        commit=commit,
        task=task.number,
        kind=task.kind,
        metrics=tuple(task.metrics),
        limits=task.limits,
        base_requirements=tuple(config.base_requirements),
        shared_models=tuple(config.shared_models),
        allowed_hosts=tuple(config.allowed_hosts),
        sample=Inputs(checksum=inputs.sample.checksum, rows=len(inputs.sample.keys)),
        hidden=Inputs(checksum=inputs.hidden.checksum, rows=len(inputs.hidden.keys)),
    )


def evaluate(
    challenge: Challenge,
    task: Task,
    machine: Machine,
    repo_id: str,
    *,
    revision: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Evaluation:
    inputs = prepare_inputs(challenge, task, machine.inputs)
    try:
        repo = machine.hub.describe(repo_id, revision)
    except Failed as error:
        return Evaluation(error.failure)
    # Two folders of the same name may be two teams'.
    team = f"local:{machine.hub.folders.get(repo_id, repo.repo_id)}"
    job = describe_job(challenge.config, task, inputs, team=team, repo_id=repo.repo_id, commit=repo.commit)
    gpu = min(find_gpus(), key=lambda gpu: gpu.busy, default=None)
    execution = Execution(machine, job, inputs=machine.inputs.joinpath, gpu=gpu)
    outcome, output = _follow(execution, report)
    record, warnings = outcome.progress.record, outcome.progress.warnings
    if output is None:
        return Evaluation(outcome.failure, repo.commit, record, warnings)
    started = time.monotonic()
    scores = score_output(challenge, task.number, inputs.hidden.keys, output)
    seconds = record.seconds | {Stage.SCORE: round(time.monotonic() - started, 3)}
    return Evaluation(None, repo.commit, record.model_copy(update={"seconds": seconds}), warnings, scores)


def _follow(execution: Execution, report: Callable[[Progress], None]) -> tuple[Outcome, bytes | None]:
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
