"""From an edition's entries to its leaderboard. `certainty` adds the statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.items import Split
from evaluator.metrics.reliance import RELIANCE, Reliance
from portal.leaderboard.entries import Entry, best_of_each_team, ranks_of
from portal.leaderboard.model import Leaderboard, LeaderboardRow, ScoreColumn
from portal.leaderboard.ratings import published_ratings, rating_columns
from portal.store.tables import Edition, Origin, ReportedResult, Run, Score, Submission, Team
from portal.submissions.visibility import DECIMALS, rounded_run_time

_MOST_NAMED = 1000


@dataclass(frozen=True)
class Contenders:
    """The entries that are ranked against each other, and what is shown of each."""

    # It has no rows.
    blank: Leaderboard
    entries: Sequence[Entry]
    # By submission, unranked.
    rows: dict[int, LeaderboardRow]
    reported: Sequence[LeaderboardRow] = ()

    @classmethod
    def read(
        cls,
        session: Session,
        task: Task,
        edition: Edition,
        entries: Sequence[Entry],
        *,
        is_outdated: bool = False,
        late: Sequence[str] = (),
    ) -> Self:
        ratings = published_ratings(session, task.number)
        wanted = {entry.run for entry in entries}
        query = (
            select(
                *(
                    Submission.id,
                    Submission.source,
                    Submission.commit,
                    Submission.accepted_at,
                    Submission.method,
                ),
                *(
                    Submission.label,
                    Submission.phase.in_(late).label("is_late"),
                    Submission.team_id,
                    Team.name,
                    Team.is_baseline,
                    Score.run_id,
                    Score.by_metric,
                    Score.reliance,
                ),
                Score.by_group[edition.rank_by].label("by_group"),
                Run.record["seconds"]["run"].as_float().label("seconds"),
            )
            .join_from(Score, Run)
            .join(Submission)
            .join(Team)
            .where(
                Score.edition_id == edition.id, *([Run.id.in_(wanted)] if len(wanted) <= _MOST_NAMED else [])
            )
        )
        shown_groups = {
            dimension: {group for group, cases in sizes.items() if cases >= task.least_group}
            for dimension, sizes in edition.group_sizes.items()
        }
        rows = {
            found.id: _row(found, ratings.get(found.id, {}), shown_groups, is_outdated)
            for found in session.execute(query)
            if found.run_id in wanted
        }
        columns = columns_of(edition) | rating_columns(ratings[one] for one in ratings.keys() & rows.keys())
        blank = Leaderboard(
            *(task.number, Split(edition.split), edition.rank_by, edition.direction),
            answers_published=edition.split in task.published_splits,
            rows=(),
            phase=edition.phase,
            columns=columns,
            size=edition.size,
            encoder=edition.encoder,
        )
        return cls(blank, entries, rows)

    def with_reported(self, session: Session) -> Self:
        found = session.scalars(
            select(ReportedResult).filter_by(task=self.blank.task).order_by(ReportedResult.id)
        )
        rows = [
            LeaderboardRow(
                *(None, one.team, None, Origin.REPORTED, None, None, one.scores, one.by_group),
                method=one.method,
                label=one.label,
                is_baseline=True,
            )
            for one in found
            if self.blank.columns.keys() & one.scores.keys()
        ]
        return replace(self, reported=rows)

    def leaderboard(self, label: str = "") -> Leaderboard:
        """Each team's best entry, among those with the label if there is one."""
        rows = self._ranked(best_of_each_team(entry for entry in self.entries if label in ("", entry.label)))
        reported = [row for row in self.reported if label in ("", row.label)]
        baselines = self.blank.in_order([*(row for row in rows if row.is_baseline), *reported])
        return replace(
            self.blank, rows=tuple(row for row in rows if not row.is_baseline), baselines=tuple(baselines)
        )

    def all_entries(self) -> list[LeaderboardRow]:
        """Ranked among each other."""
        return self.blank.in_order([*self._ranked(self.entries), *self.reported])

    def _ranked(self, entries: Sequence[Entry]) -> list[LeaderboardRow]:
        ranks = ranks_of(entries)
        return [replace(self.rows[entry.submission], rank=ranks.get(entry.submission)) for entry in entries]


def columns_of(edition: Edition) -> dict[str, ScoreColumn]:
    names = dict.fromkeys([edition.rank_by, *edition.metrics])
    return {
        name: ScoreColumn(edition.metrics[name]["title"], edition.metrics[name]["direction"])
        for name in names
    }


def _row(
    found: Any, ratings: dict[str, float], shown_groups: Mapping[str, set[str]], is_outdated: bool
) -> LeaderboardRow:
    reliance = Reliance(**found.reliance).rounded(DECIMALS) if found.reliance else None
    if reliance:
        reliance = replace(reliance, by_group=_only_shown(reliance.by_group, shown_groups))
    return LeaderboardRow(
        rank=None,
        team=found.name,
        submission=found.id,
        source=found.source,
        commit=found.commit if found.source == Origin.REPO else None,
        accepted_at=found.accepted_at,
        scores={metric: round(value, DECIMALS) for metric, value in found.by_metric.items()} | ratings,
        by_group=_only_shown(found.by_group, shown_groups),
        team_id=found.team_id,
        method=found.method,
        label=found.label,
        run=found.run_id,
        run_seconds=None if found.seconds is None else rounded_run_time(found.seconds),
        is_baseline=found.is_baseline,
        is_outdated=is_outdated,
        is_late=found.is_late,
        intervals={RELIANCE: reliance.interval} if reliance and RELIANCE in found.by_metric else {},
        image_reliance=reliance,
    )


def _only_shown(
    by_group: Mapping[str, Mapping[str, float]], shown_groups: Mapping[str, set[str]]
) -> dict[str, dict[str, float]]:
    """Rounded, and without the dimensions that have no group left."""
    kept: dict[str, dict[str, float]] = {}
    for dimension, groups in by_group.items():
        for group, value in groups.items():
            if group in shown_groups.get(dimension, ()):
                kept.setdefault(dimension, {})[group] = round(value, DECIMALS)
    return kept
