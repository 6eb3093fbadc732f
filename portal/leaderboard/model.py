"""The ranking of a task. `certainty` adds its statistics, and `leaderboards` keeps it ready."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import Row as DatabaseRow
from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.features import pinned_encoder
from evaluator.items import Split
from evaluator.ranking.schemes import Schemes
from evaluator.ranking.uncertainty import Interval
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.entries import DECIMALS, IS_STANDING
from portal.reviews.findings import published_ratings
from portal.store.edits import edited
from portal.store.tables import Origin, Run, Score, Submission, Team
from portal.submissions.visibility import rounded_run_time, visible_scores


@dataclass(frozen=True)
class LeaderboardRow:
    # None for a baseline, and for an entry that was scored on references which have since been replaced.
    rank: int | None
    team: str
    # None for a reported result.
    submission: int | None
    source: str
    commit: str | None
    accepted_at: datetime | None
    scores: dict[str, float]
    # The ranking metric, by dimension and group.
    by_group: dict[str, dict[str, float]]
    # Names can change, and pass to another team.
    team_id: int | None = None
    method: str = ""
    label: str = ""
    run: int | None = None
    run_seconds: int | None = None
    is_baseline: bool = False
    is_outdated: bool = False
    # 95%, by metric.
    intervals: dict[str, Interval] = field(default_factory=dict)
    rank_interval: tuple[int, int] | None = None
    p_first: float | None = None
    separable_from_first: bool | None = None


@dataclass(frozen=True)
class Leaderboard:
    task: int
    split: Split
    rank_by: str
    direction: str
    answers_published: bool
    rows: tuple[LeaderboardRow, ...]
    # With the reported results. None of them is ranked.
    baselines: tuple[LeaderboardRow, ...] = ()
    # Whose features the image metrics were computed from.
    encoder: str = ""
    # What was resampled, and how many of them there are.
    unit: str = ""
    units: int = 0
    # Why there are no intervals.
    caveat: str = ""
    # For the leading rows: the share of resamples at each rank, and Holm's p against each other.
    rank_shares: list[list[float]] = field(default_factory=list)
    p_values: list[list[float]] = field(default_factory=list)
    schemes: Schemes | None = None


def board_of(portal: Portal, task: Task, split: Split, entries: Iterable[LeaderboardRow]) -> Leaderboard:
    """Each team's best entry."""
    best: dict[object, LeaderboardRow] = {}
    for position, row in enumerate(entries):
        best.setdefault(row.team if row.submission else position, row)
    return Leaderboard(
        task.number,
        split,
        task.rank_by,
        task.direction,
        split in task.published_splits,
        tuple(ranked(task, (row for row in best.values() if not row.is_baseline))),
        tuple(row for row in best.values() if row.is_baseline),
        pinned_encoder(portal.challenge, task),
    )


def ranked(task: Task, rows: Iterable[LeaderboardRow]) -> list[LeaderboardRow]:
    """`rows` come best first. Equal scores share a rank."""
    found, count = [], 0
    ranks: dict[float, int] = {}
    for row in rows:
        count += (counts := not (row.is_baseline or row.is_outdated))
        found.append(replace(row, rank=ranks.setdefault(row.scores[task.rank_by], count)) if counts else row)
    return found


def best_first(task: Task, rows: Iterable[LeaderboardRow]) -> list[LeaderboardRow]:
    return sorted(rows, key=lambda row: (row.is_outdated, task.sign * row.scores[task.rank_by]))


def scored_entries(
    portal: Portal,
    session: Session,
    actor: Actor,
    task: Task,
    split: Split,
    *,
    only: Collection[int] | None = None,
) -> list[LeaderboardRow]:
    """All that stand, best first and unranked. Of equal scores the earlier comes first."""
    chosen = [visible_scores(actor), Submission.task == task.number, Score.split == split]
    chosen += [] if only is None else [Submission.id.in_(only)]
    scores: dict[int, dict[str, float]] = {}
    values = select(Score.submission_id, Score.metric, Score.value).join(Submission).where(*chosen)
    for submission, metric, value in session.execute(values):
        scores.setdefault(submission, {})[metric] = round(value, DECIMALS)
    if task.is_generation and split == Split.PUBLIC:
        for submission, means in published_ratings(session, task.number).items():
            scores.get(submission, {}).update({name: round(mean, 2) for name, mean in means.items()})
    query = (
        select(
            *(Submission.id, Submission.source, Submission.commit, Submission.accepted_at),
            *(
                Submission.method,
                Submission.label,
                Submission.team_id,
                Team.name,
                Team.is_baseline,
                Score.by_group,
                Score.run_id,
            ),
            (Score.references_checksum != portal.challenge.checksum(task.number, split)).label("is_outdated"),
            Run.record["seconds"]["run"].as_float().label("seconds"),
        )
        .select_from(Score)
        .join(Submission)
        .join(Team)
        .join(Run, Score.run_id == Run.id)
        .where(*chosen, Score.metric == task.rank_by, IS_STANDING)
        .order_by(Submission.accepted_at, Submission.id)
    )
    rows = [_row(found, scores[found.id]) for found in session.execute(query)]
    for reported in edited(session, f"reported/{task.number}", []) if split == Split.PUBLIC else ():
        if task.rank_by in reported["scores"]:
            rows.append(
                LeaderboardRow(
                    None,
                    submission=None,
                    source=Origin.REPORTED,
                    commit=None,
                    accepted_at=None,
                    is_baseline=True,
                    **reported,
                )
            )
    return best_first(task, rows)


def _row(found: DatabaseRow[*tuple[object, ...]], scores: dict[str, float]) -> LeaderboardRow:
    return LeaderboardRow(
        rank=None,
        team=found.name,
        submission=found.id,
        source=found.source,
        commit=found.commit if found.source == Origin.REPO else None,
        accepted_at=found.accepted_at,
        scores=scores,
        by_group={
            dimension: {group: round(value, DECIMALS) for group, value in groups.items()}
            for dimension, groups in found.by_group.items()
        },
        team_id=found.team_id,
        method=found.method,
        label=found.label,
        run=found.run_id,
        run_seconds=None if found.seconds is None else rounded_run_time(found.seconds),
        is_baseline=found.is_baseline,
        is_outdated=found.is_outdated,
    )
