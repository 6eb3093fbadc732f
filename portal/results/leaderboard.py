"""The ranking of a task."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from evaluator.challenge.features import pinned_encoder
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.results.visibility import DECIMALS, visible_scores
from portal.reviews.findings import published_ratings
from portal.store.tables import Score, Submission, Team


@dataclass(frozen=True)
class Row:
    # None for an entry that was scored on references which have since been replaced.
    rank: int | None
    team: str
    submission: int
    source: str
    commit: str | None
    accepted_at: datetime
    scores: dict[str, float]
    # The ranking metric, by dimension and group.
    by_group: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Leaderboard:
    task: int
    split: Split
    rank_by: str
    direction: str
    answers_published: bool
    rows: tuple[Row, ...]
    # Whose features the image metrics were computed from.
    encoder: str = ""


def leaderboard(portal: Portal, actor: Actor, number: int, split: Split = Split.PUBLIC) -> Leaderboard:
    """Each team's best entry. Equal scores share a rank, and the earlier entry is listed first."""
    task = portal.challenge.config.task(number)
    query = (
        select(Score, Submission, Team.name)
        .join(Submission, Score.submission_id == Submission.id)
        .join(Team)
        .where(visible_scores(actor), Submission.task == number, Score.split == split)
    )
    with portal.database.reading() as session:
        found = session.execute(query).all()
        rated = published_ratings(session, number) if task.is_generation and split == Split.PUBLIC else {}
    scores: dict[int, dict[str, float]] = {}
    for score, entry, _ in found:
        scores.setdefault(entry.id, {})[score.metric] = round(score.value, DECIMALS)
    current = portal.challenge.checksum(number, split)
    sign = -1 if task.direction == "higher" else 1
    ranked = sorted(
        (row for row in found if row[0].metric == task.rank_by),
        key=lambda row: (
            row[0].references_checksum != current,
            sign * round(row[0].value, DECIMALS),
            row[1].accepted_at,
        ),
    )
    rows: dict[str, Row] = {}
    ranks: dict[float, int] = {}
    for score, entry, team in ranked:
        if team not in rows:
            is_current = score.references_checksum == current
            rank = ranks.setdefault(round(score.value, DECIMALS), len(rows) + 1) if is_current else None
            by_group = {
                dimension: {group: round(value, DECIMALS) for group, value in groups.items()}
                for dimension, groups in score.by_group.items()
            }
            rows[team] = Row(
                rank,
                team,
                entry.id,
                entry.source,
                entry.commit,
                entry.accepted_at,
                scores[entry.id] | {name: round(mean, 2) for name, mean in rated.get(entry.id, {}).items()},
                by_group,
            )
    return Leaderboard(
        number,
        split,
        task.rank_by,
        task.direction,
        split in task.published_splits,
        tuple(rows.values()),
        pinned_encoder(portal.challenge, task),
    )
