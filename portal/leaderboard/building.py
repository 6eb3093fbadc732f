"""From an edition's entries to its leaderboard. `intervals.py` adds the statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.items import Split
from evaluator.reliance.measure import RELIANCE, Reliance
from portal.entrants import entrant_of
from portal.entrants.ready import Reported
from portal.leaderboard.entries import Entry, best_of_each_team, ranks_of
from portal.leaderboard.model import Leaderboard, LeaderboardRow, ScoreColumn
from portal.leaderboard.ratings import published_ratings, rating_columns
from portal.store.tables import Edition, ReportedResult, Run, Score, Submission, Team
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
        shown_groups = {
            dimension: {group for group, cases in sizes.items() if cases >= task.least_group}
            for dimension, sizes in edition.group_sizes.items()
        }
        rows = {}
        for facts in _facts_of(session, edition, {entry.run for entry in entries}, late):
            rows[facts.id] = _row(facts, ratings.get(facts.id, {}), shown_groups, is_outdated)
        shown_ratings = [ratings[submission] for submission in ratings.keys() & rows.keys()]
        blank = Leaderboard(
            task=task.number,
            split=Split(edition.split),
            rank_by=edition.rank_by,
            direction=edition.direction,
            answers_published=edition.split in task.published_splits,
            rows=(),
            phase=edition.phase,
            columns=columns_of(edition) | rating_columns(shown_ratings),
            size=edition.size,
            encoder=edition.encoder,
        )
        return cls(blank, entries, rows)

    def with_reported(self, session: Session) -> Self:
        """With the results from papers that have a figure in one of the board's columns."""
        results = session.scalars(
            select(ReportedResult).filter_by(task=self.blank.task).order_by(ReportedResult.id)
        )
        rows = [
            _reported_row(result) for result in results if self.blank.columns.keys() & result.scores.keys()
        ]
        return replace(self, reported=rows)

    def leaderboard(self, label: str = "") -> Leaderboard:
        """Each team's best entry, among those with the label if there is one."""
        entries = [entry for entry in self.entries if not label or entry.label == label]
        reported = [row for row in self.reported if not label or row.label == label]
        best = self._ranked(best_of_each_team(entries))
        teams = [row for row in best if not row.is_baseline]
        baselines = [row for row in best if row.is_baseline] + reported
        return replace(self.blank, rows=tuple(teams), baselines=tuple(self.blank.in_order(baselines)))

    def all_entries(self) -> list[LeaderboardRow]:
        """Every submission, and not only each team's best, ranked among the others."""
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


def _facts_of(session: Session, edition: Edition, runs: set[int], late_phases: Sequence[str]) -> list[Any]:
    """For each of these runs, all that its row shows."""
    query = (
        select(
            Submission.id,
            Submission.source,
            Submission.commit,
            Submission.accepted_at,
            Submission.method,
            Submission.label,
            Submission.phase.in_(late_phases).label("is_late"),
            Submission.team_id,
            Team.name,
            Team.is_baseline,
            Score.run_id,
            Score.by_metric,
            Score.reliance,
            Score.by_group[edition.rank_by].label("by_group"),
            Run.record["seconds"]["run"].as_float().label("seconds"),
        )
        .join_from(Score, Run)
        .join(Submission)
        .join(Team)
        .where(Score.edition_id == edition.id)
    )
    # Naming thousands of runs in the query takes longer than reading them all.
    if len(runs) <= _MOST_NAMED:
        query = query.where(Run.id.in_(runs))
    return [facts for facts in session.execute(query) if facts.run_id in runs]


def _reported_row(result: ReportedResult) -> LeaderboardRow:
    return LeaderboardRow(
        rank=None,
        team=result.team,
        submission=None,
        source=Reported.source,
        commit=None,
        accepted_at=None,
        scores=result.scores,
        by_group=result.by_group,
        method=result.method,
        label=result.label,
        is_baseline=True,
    )


def _row(
    facts: Any, ratings: dict[str, float], shown_groups: Mapping[str, set[str]], is_outdated: bool
) -> LeaderboardRow:
    reliance = Reliance(**facts.reliance).rounded(DECIMALS) if facts.reliance else None
    if reliance:
        reliance = replace(reliance, by_group=_only_shown(reliance.by_group, shown_groups))
    return LeaderboardRow(
        rank=None,
        team=facts.name,
        submission=facts.id,
        source=facts.source,
        commit=entrant_of(facts.source).public_commit(facts.commit),
        accepted_at=facts.accepted_at,
        scores={metric: round(value, DECIMALS) for metric, value in facts.by_metric.items()} | ratings,
        by_group=_only_shown(facts.by_group, shown_groups),
        team_id=facts.team_id,
        method=facts.method,
        label=facts.label,
        run=facts.run_id,
        run_seconds=None if facts.seconds is None else rounded_run_time(facts.seconds),
        is_baseline=facts.is_baseline,
        is_outdated=is_outdated,
        is_late=facts.is_late,
        intervals={RELIANCE: reliance.interval} if reliance and RELIANCE in facts.by_metric else {},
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
