"""From a hidden run's collected output to its scores on each hidden split."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import singledispatch
from pathlib import Path
from typing import NamedTuple

from evaluator.card.model import ReviewedRow
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import Asked, SplitId, TestSet
from evaluator.errors import InputError
from evaluator.items import Answer, Item, Split
from evaluator.kinds.base import Collected, TaskKind
from evaluator.kinds.images import Images
from evaluator.reliance.estimate import with_reliance
from evaluator.scoring.cards import card_of
from evaluator.scoring.generated import Generated, score_images
from evaluator.scoring.rows import read_rows, review_rows, tell_readings
from evaluator.scoring.scores import Measured, Scores, measure, score
from evaluator.scoring_folders import ScoringFolders


class Output(NamedTuple):
    asked: Asked
    content: Collected | Path

    def answers(self, task: Task) -> list[Answer]:
        """In the order of `asked`. Generated images are only named, since they may have gigabytes."""
        given = self.content
        with given.open("rb") if isinstance(given, Path) else nullcontext(given) as content:
            return task.task_kind.parse(content, rows=len(self.asked), limits=task.limits)


def join_shards(challenge: Challenge, number: int, shards: Sequence[tuple[Path, int]], target: Path) -> None:
    """Each shard is its output and its number of rows."""
    task = challenge.config.task(number)
    with ExitStack() as stack:
        opened = [(stack.enter_context(path.open("rb")), rows) for path, rows in shards]
        task.task_kind.join(opened, task.limits, stack.enter_context(target.open("wb")))


def score_output(challenge: Challenge, test_sets: Sequence[TestSet], output: Output) -> dict[Split, Scores]:
    return {
        test_set.id.split: measured.result
        for test_set, measured, _ in measure_output(challenge, test_sets, output)
    }


def measure_output(
    challenge: Challenge, test_sets: Sequence[TestSet], output: Output
) -> Iterator[tuple[TestSet, Measured, Sequence[object]]]:
    """With what was predicted for each item. A test set that asks what the run was not asked is left out."""
    every: list[Answer] = []
    for test_set in test_sets:
        positions = test_set.positions(output.asked)
        if positions is None:
            continue
        every = every or output.answers(test_set.task)
        measured, predicted = _measure(test_set.task.task_kind, challenge, test_set, output, every, positions)
        yield test_set, measured, predicted


@singledispatch
def _measure(
    kind: TaskKind,
    challenge: Challenge,
    test_set: TestSet,
    output: Output,
    every: list[Answer],
    positions: list[int],
) -> tuple[Measured, Sequence[object]]:
    """`positions` says where `every` has the answer to each item."""
    answers = [every[position] for position in positions]
    measured = measure(test_set.task, test_set.items, {"text": answers})
    control_positions = test_set.reliance.control_positions(output.asked, positions)
    controls = {control: every[position] for control, position in control_positions.items()}
    position_of = {digest: at for at, (_, digest) in enumerate(output.asked)} if test_set.changed_rows else {}
    changed = [
        (row, every[position_of[digest]])
        for row, (_, digest) in zip(test_set.changed_rows, test_set.changed_asked, strict=True)
        if digest in position_of
    ]
    measured = with_reliance(test_set, measured, answers, controls)
    predicted = [answer.parts or answer.text for answer in answers]
    return measured._replace(card=card_of(test_set, measured, changed)), predicted


@_measure.register
def _measure_images(
    kind: Images,
    challenge: Challenge,
    test_set: TestSet,
    output: Output,
    every: list[Answer],
    positions: list[int],
) -> tuple[Measured, Sequence[object]]:
    generated, names = Generated(output.content), [every[position].parts for position in positions]
    return score_images(challenge, test_set, generated, names), list(map(generated.checks, names))


def measure_rows(
    task: Task, items: Sequence[Item], answers: Sequence[Answer], *, with_card: bool = False
) -> Measured:
    """Of references that are in no challenge."""
    test_set = TestSet(SplitId(task.number, Split.PUBLIC), task, tuple(items), "")
    measured = with_reliance(test_set, measure(task, items, {"text": answers}), answers)
    return measured._replace(card=card_of(test_set, measured)) if with_card else measured


def tell_of_sample(
    challenge: Challenge, number: int, replies: Mapping[str, str], folders: ScoringFolders
) -> tuple[str, list[str]]:
    """How the replies, which are by key, were read. With any warning."""
    task = challenge.config.task(number)
    items = [item for item in challenge.items(number, Split.SAMPLE) if item.key in replies]
    with folders.in_use():
        return tell_readings(read_rows(task, items, [Answer(replies[item.key]) for item in items]))


def review_sample(
    challenge: Challenge, number: int, replies: Mapping[str, str], folders: ScoringFolders
) -> list[ReviewedRow]:
    """`replies` are by key. A task that asks no questions has nothing to review."""
    task = challenge.config.task(number)
    items = [item for item in challenge.items(number, Split.SAMPLE) if item.key in replies]
    if not items or "question" not in task.task_kind.columns:
        return []
    with folders.in_use():
        return review_rows(task, items, [Answer(replies[item.key]) for item in items])


def score_sample(challenge: Challenge, task: Task, output: Output) -> tuple[Scores, list[str]]:
    """With the metrics that this machine can compute, and why it cannot compute the others."""
    usable, left_out = [], []
    for name, metric in zip(task.metrics, task.scorers, strict=True):
        try:
            if metric.is_slow:
                raise InputError("It needs a model or a program of the organizers'.")
            metric.prepare()
            usable.append(name)
        except InputError as error:
            left_out.append(f"{metric.title} is left out here, but the portal computes it. {error}")
    answers, keys = output.answers(task), [key for key, _ in output.asked]
    items = challenge.items(task.number, Split.SAMPLE)
    return score(
        task.model_copy(update={"metrics": usable}), items, dict(zip(keys, answers, strict=True))
    ), left_out


def warm_up(challenge: Challenge) -> None:
    """Load what the metrics need, before a participant is waiting for it."""
    for task in (task for task in challenge.ready_tasks if not task.is_slow_to_score):
        items = challenge.test_sets(task.number)[0].items[:1]
        score(task, items, {item.key: Answer(item.references[0]) for item in items})
