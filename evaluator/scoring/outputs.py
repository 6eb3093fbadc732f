"""From a hidden run's collected output to its scores on each hidden split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import HIDDEN_SPLITS, Split
from evaluator.kinds import KINDS
from evaluator.scoring.generated import Generated, score_images
from evaluator.scoring.scores import Measured, Scores, measure, score


def score_output(
    challenge: Challenge, number: int, keys: Sequence[str], output: bytes | Path
) -> dict[Split, Scores]:
    return {split: one.result for split, (one, _) in measure_output(challenge, number, keys, output).items()}


def measure_output(
    challenge: Challenge, number: int, keys: Sequence[str], output: bytes | Path
) -> dict[Split, tuple[Measured, Mapping[str, object]]]:
    """With each split's predictions. A split that has gained rows since the run gets no score."""
    task = challenge.config.task(number)
    answered, every = set(keys), {split: challenge.items(number, split) for split in HIDDEN_SPLITS}
    splits = {split: items for split, items in every.items() if items and answered >= {i.key for i in items}}
    found: dict[Split, tuple[Measured, Mapping[str, object]]] = {}
    if task.is_generation:
        generated = Generated(task, keys, output)
        for split, items in splits.items():
            checks = {item.key: generated.checks(item.key) for item in items}
            found[split] = score_images(challenge, task, items, generated), checks
        return found
    content = output if isinstance(output, bytes) else output.read_bytes()
    answers = dict(
        zip(keys, KINDS[task.kind].parse(content, rows=len(keys), limits=task.limits), strict=True)
    )
    for split, items in splits.items():
        own = {item.key: answers[item.key] for item in items}
        found[split] = measure(task, items, {"text": list(own.values())}), own
    return found


def score_sample(
    challenge: Challenge, task: Task, keys: Sequence[str], output: bytes
) -> tuple[Scores, list[str]]:
    """With the metrics that this machine can compute, and why it cannot compute the others."""
    usable, left_out = [], []
    for name, metric in zip(task.metrics, task.scorers, strict=True):
        try:
            metric.prepare()
            usable.append(name)
        except InputError as error:
            left_out.append(f"{metric.title} is left out here, but the portal computes it. {error}")
    answers = KINDS[task.kind].parse(output, rows=len(keys), limits=task.limits)
    items = challenge.items(task.number, Split.SAMPLE)
    return score(
        task.model_copy(update={"metrics": usable}), items, dict(zip(keys, answers, strict=True))
    ), left_out


def warm_up(challenge: Challenge) -> None:
    """Load what the metrics need, before a participant is waiting for it."""
    for task in (task for task in challenge.ready_tasks if not task.is_generation):
        items = challenge.items(task.number, Split.PUBLIC)[:1]
        score(task, items, {item.key: item.references[0] for item in items})
