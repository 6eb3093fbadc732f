"""What scores on a test set without its images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluator.audit import features
from evaluator.audit.guessers import AnswerGuesser, Guesser, OptionGuesser
from evaluator.challenge.config import Task
from evaluator.items import Item
from evaluator.metrics.base import Floats, Rows
from evaluator.reliance.exchanges import Exchanges, Numbers, numbered, one_hot

# Some ten probes are tried, and cross-validation makes their errors larger than they look.
LEAST_Z = 3.5
LEAST_GAIN = 0.03
# The simple guessers that a probe must beat, each with all before it.
_CHANCE, _COMMONEST, _QUESTION = 1, 2, 3
_ADVICE = {
    "commonest answer": "Add cases with the rarer answers, or rank by f1, in which each answer counts alike.",
    "question words": "Ask each question also of cases in which its answer is another.",
    "option position": "Shuffle each row's options, and import again.",
    "option length": "Rewrite the wrong options to the length of the right one.",
    "option wording": "Take the wrong options from other rows' right ones, and spell all alike.",
    "column": "Take it out of the further columns that scripts see, unless a doctor would know it too.",
    "row order": "Scripts get the rows shuffled. Shuffle and renumber them in any file that you publish.",
    "image size": "Bring the images to one size, or mix the sources within each answer.",
    "file types": "Give every row as many files, of one kind and depth, or mix those within each answer.",
    "other questions": "Ask every image the same questions, also those whose answer is none.",
}


@dataclass(frozen=True)
class Probe:
    name: str
    # The share of rows that it answers rightly, and the share that it had to beat.
    score: float
    baseline: float
    is_shortcut: bool
    advice: str


class Probed(NamedTuple):
    chance: float
    probes: list[Probe]
    # The best probe's.
    answers: list[str]


def probe(task: Task, items: Sequence[Item], sizes: Sequence[tuple[int, int, int]]) -> Probed:
    """`sizes` is empty where the images are not at hand."""
    exchanges = Exchanges(items, task.task_kind.columns)
    has_options = all(item.inputs.get("options") for item in items)
    guesser = (OptionGuesser if has_options else AnswerGuesser)(items, exchanges.cases)
    commonest, by_question = (
        guesser.hits(guesser.guess(f)) for f in (guesser.commonest, guesser.by_question)
    )
    baselines = [guesser.chance, commonest, by_question]
    probes, best = [], (-1.0, np.zeros(0, np.int64))
    for name, beaten, table in _probes(task, items, guesser, exchanges, sizes):
        guesses = guesser.guess(table)
        hits = guesser.hits(guesses)
        rivals = baselines[:beaten]
        is_shortcut = all(_is_clear(hits - own, exchanges.cases) for own in rivals)
        advice = _ADVICE.get(name, _ADVICE["column"]) if is_shortcut else ""
        probes.append(Probe(name, float(hits.mean()), float(max(map(np.mean, rivals))), is_shortcut, advice))
        best = max(best, (probes[-1].score, guesses), key=lambda scored: scored[0])
    return Probed(float(guesser.chance.mean()), probes, guesser.texts(best[1]))


def _probes(
    task: Task,
    items: Sequence[Item],
    guesser: Guesser,
    exchanges: Exchanges,
    sizes: Sequence[tuple[int, int, int]],
) -> Iterator[tuple[str, int, Rows]]:
    """Each with what it must beat, so that one fault is not found again by all that build on it."""
    yield "commonest answer", _CHANCE, guesser.commonest
    if "question" in task.shown_columns:
        questions = [str(item.inputs.get("question", "")) for item in items]
        yield "question words", _COMMONEST, guesser.given(features.of_words(questions))
    for name, table in guesser.of_options():
        yield name, _CHANCE, table
    for column in task.extra_columns:
        values = [item.inputs.get(column) for item in items]
        yield f"column {column}", _QUESTION, guesser.given(features.of_column(values))
    yield "row order", _QUESTION, guesser.given(features.of_order(items))
    if sizes:
        yield "image size", _QUESTION, guesser.given(features.of_sizes(sizes))
    if len({item.picture for item in items}) < len(items):
        yield "other questions", _QUESTION, guesser.given(features.of_other_questions(exchanges))
    file_types = [item.file_types for item in items]
    if len(set(file_types)) > 1:
        yield "file types", _QUESTION, guesser.given(one_hot(numbered(file_types)))


def _is_clear(gains: Floats, cases: Numbers) -> bool:
    by_case = np.bincount(cases, gains - gains.mean())
    # The 1 keeps a handful of rows that all agree from counting as certain.
    error = np.sqrt((by_case**2).sum() + 1)
    return bool(gains.mean() >= LEAST_GAIN and gains.sum() >= LEAST_Z * error)
