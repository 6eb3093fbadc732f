"""Rows on which strong entries agree with each other against the reference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluator.audit.guessers import label_of
from evaluator.challenge.corrections import Correction
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Answer, Item
from evaluator.reading.reader import read_references, read_replies
from evaluator.reading.words import essence
from evaluator.scoring.outputs import Output
from evaluator.scoring.rows import with_option
from evaluator.scoring.scores import statistics_of
from evaluator.scoring_folders import ScoringFolders

MOST_LISTED = 100
_MOST_STRONG = 10
# Of the best entry's right answers.
_STRONG_FROM = 0.8


@dataclass(frozen=True)
class Row:
    key: str
    image: str
    question: str
    references: list[str]
    has_image: bool


@dataclass(frozen=True)
class Suspect:
    row: Row
    # What they agree on: as a correction would give it, and as it is shown.
    proposed: str
    shown: str
    agreeing: int
    # Each strong entry's, by its team.
    answers: dict[str, str]


@dataclass(frozen=True)
class Verdicts:
    entries: int
    strong: list[str]
    rows: int
    # The most suspect first.
    suspects: list[Suspect]
    everyone_right: list[Row]
    nobody_right: list[Row]


def judge_references(
    challenge: Challenge,
    split_id: SplitId,
    corrections: Sequence[Correction],
    outputs: Mapping[str, Output],
    folders: ScoringFolders,
) -> Verdicts:
    """`outputs` has each team's best. Those that were asked other rows are left out."""
    test_set, answers = challenge.with_corrections(split_id.task, corrections).test_set(split_id), {}
    for team, output in outputs.items():
        positions = test_set.positions(output.asked)
        if positions is not None:
            every = output.answers(test_set.task)
            answers[team] = [every[at] for at in positions]
    with folders.in_use():
        return compare_answers(test_set, answers)


def compare_answers(test_set: TestSet, answers: Mapping[str, Sequence[Answer]]) -> Verdicts:
    items = test_set.items
    if len(answers) < 2:
        return Verdicts(len(answers), [], len(items), [], [], [])
    readings = {team: [reading.text for reading in read_replies(items, own)] for team, own in answers.items()}
    said = {team: list(map(_meaning, own)) for team, own in readings.items()}
    wanted = [set(map(_meaning, item.references)) for item in read_references(items)]
    right = {
        team: np.array(list(map(set.__contains__, wanted, own))) | _gets_full_marks(test_set, answers[team])
        for team, own in said.items()
    }
    skill = {team: float(own.mean()) for team, own in right.items()}
    strong = sorted(skill, key=skill.__getitem__, reverse=True)[:_MOST_STRONG]
    strong = [
        team for at, team in enumerate(strong) if at < 2 or skill[team] >= _STRONG_FROM * skill[strong[0]]
    ]
    # How surprising an entry's mistake is.
    weight = {team: -np.log(1.01 - skill[team]) + 0.01 for team in strong}
    found = []
    for row in np.flatnonzero(2 * sum(~right[team] for team in strong) > len(strong)).tolist():
        votes = Counter(said[team][row] for team in strong if said[team][row] and not right[team][row])
        for meaning, count in votes.most_common(1):
            if 2 * count > len(strong):
                agreeing = [team for team in strong if said[team][row] == meaning]
                against = (team for team in strong if right[team][row])
                margin = sum(map(weight.__getitem__, agreeing)) - sum(map(weight.__getitem__, against))
                found.append((margin, row, agreeing))
    # A mistake that they make on many rows is theirs, and not the references'.
    mistakes = [(items[row].references, said[agreeing[0]][row]) for _, row, agreeing in found]
    often, stands = Counter(mistakes), Counter(item.references for item in items)
    habits = [often[mistake] / (stands[mistake[0]] + 10) for mistake in mistakes]
    order = sorted(range(len(found)), key=lambda at: -found[at][0] * (1 - habits[at]))
    suspects = [
        _suspect(
            items[row],
            readings[agreeing[0]][row],
            len(agreeing),
            {team: readings[team][row] for team in strong},
        )
        for _, row, agreeing in map(found.__getitem__, order[:MOST_LISTED])
    ]
    count = sum(right.values())
    everyone, nobody = ([_row(items[row]) for row in np.flatnonzero(count == n)] for n in (len(right), 0))
    return Verdicts(len(answers), strong, len(items), suspects, everyone, nobody)


def _gets_full_marks(test_set: TestSet, answers: Sequence[Answer]) -> "np.typing.NDArray[np.bool_]":
    """By the task's own metric, which may take other words for right."""
    task, metric = test_set.task, test_set.task.scored_by
    if not metric.is_slow:
        summary, rows = statistics_of(task, test_set.items, {"text": answers}, only=metric)[metric.name]
        if rows.shape[1] == 2 and metric.direction == "higher":
            return np.asarray(summary.value(rows @ np.eye(2)) >= summary.range[1])
    return np.zeros(len(answers), bool)


def _meaning(reading: str) -> str:
    """The same for two readings that say the same."""
    return "; ".join(sorted(" ".join(essence(label)) for label in label_of(reading).split("; ")))


def _shown(item: Item, reading: str) -> str:
    return with_option(item, reading)[:300]


def _row(item: Item) -> Row:
    references = [_shown(item, reference) for reference in item.references]
    image = item.image_key if item.has_image_name else ""
    return Row(item.key, image, str(item.inputs.get("question", "")), references, bool(item.media))


def _suspect(item: Item, agreed: str, agreeing: int, readings: Mapping[str, str]) -> Suspect:
    theirs = {team: _shown(item, reading) for team, reading in readings.items()}
    return Suspect(_row(item), agreed, _shown(item, agreed), agreeing, theirs)
