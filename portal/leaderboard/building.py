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
from portal.entrants.facts import ModelFacts, is_asked_as_now
from portal.entrants.ready import Reported
from portal.leaderboard.entries import MODEL_NAME, Entry, best_of_each, ranks_of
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
        by_model: bool = False,
    ) -> Self:
        ratings = published_ratings(session, task.number)
        shown_groups = {
            dimension: {group for group, cases in sizes.items() if cases >= task.least_group}
            for dimension, sizes in edition.group_sizes.items()
        }
        rows, entry_of_run = {}, {entry.run: entry for entry in entries}
        for facts in _facts_of(session, edition, set(entry_of_run), late):
            row = _row(facts, task, ratings.get(facts.id, {}), shown_groups, is_outdated)
            rows[facts.id] = _as_model(row, facts, entry_of_run[facts.run_id]) if by_model else row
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
            group_sizes={
                dimension: {group: edition.group_sizes[dimension][group] for group in sorted(groups)}
                for dimension, groups in shown_groups.items()
            },
            encoder=edition.encoder,
            ranks_models=by_model,
        )
        return cls(blank, entries, rows)

    def with_reported(self, session: Session, *, ranked_on: str | None = None) -> Self:
        """With the results from papers that have a figure in one of the board's columns.

        Those are ranked that give the ranking metric, on the test set whose checksum is `ranked_on`.
        """
        results = session.scalars(
            select(ReportedResult).filter_by(task=self.blank.task).order_by(ReportedResult.id)
        )
        rows = []
        for result in results:
            if self.blank.columns.keys() & result.scores.keys():
                compares = result.test_set == ranked_on and self.blank.rank_by in result.scores
                rows.append(_reported_row(result, self.blank, is_ranked=compares))
        return replace(self, reported=rows)

    def leaderboard(self, label: str = "") -> Leaderboard:
        """Each contender's best entry, among those with the label if there is one."""
        entries = [entry for entry in self.entries if not label or entry.label == label]
        reported = [row for row in self.reported if not label or row.label == label]
        best_entries = best_of_each(entries)
        best, reported = self._ranked(best_entries, reported)
        if self.blank.rating_columns:
            rated = {entry.contender: entry for entry in reversed(entries) if self._ratings(entry)}
            best = [
                self._with_ratings(row, rated.get(entry.contender))
                for entry, row in zip(best_entries, best, strict=True)
            ]
        teams = [row for row in best if not row.is_baseline]
        baselines = [row for row in best if row.is_baseline] + reported
        return replace(self.blank, rows=tuple(teams), baselines=tuple(self.blank.in_order(baselines)))

    def all_entries(self) -> list[LeaderboardRow]:
        """Every submission, and not only each team's best, ranked among the others."""
        submitted, reported = self._ranked(self.entries, self.reported)
        return self.blank.in_order([*submitted, *reported])

    def _ratings(self, entry: Entry) -> dict[str, float]:
        scores = self.rows[entry.submission].scores
        return {name: scores[name] for name in self.blank.rating_columns if name in scores}

    def _with_ratings(self, row: LeaderboardRow, rated: Entry | None) -> LeaderboardRow:
        """Experts rate a team's final submission, which need not be its best."""
        if rated is None or rated.submission == row.submission:
            return row
        return replace(row, rated_submission=rated.submission, other_ratings=self._ratings(rated))

    def _ranked(
        self, entries: Sequence[Entry], reported: Sequence[LeaderboardRow]
    ) -> tuple[list[LeaderboardRow], list[LeaderboardRow]]:
        """The entries' rows and the reported ones, ranked among each other."""
        metric = self.blank.rank_by
        values = [entry.value for entry in entries if not entry.is_baseline]
        values += [row.scores[metric] for row in reported if not row.is_baseline]
        ranks = ranks_of(values, self.blank.direction)
        return (
            [
                replace(self.rows[e.submission], rank=None if e.is_baseline else ranks[e.value])
                for e in entries
            ],
            [row if row.is_baseline else replace(row, rank=ranks[row.scores[metric]]) for row in reported],
        )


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
            Submission.model,
            Submission.carried_from,
            MODEL_NAME.label("model_name"),
            Team.name,
            Team.is_baseline,
            Score.run_id,
            Score.by_metric,
            Score.reliance,
            Score.by_group[edition.rank_by].label("by_group"),
            Run.record["seconds"]["run"].as_float().label("seconds"),
            Run.record["api_versions"].label("api_versions"),
            Run.record["refusals"].as_integer().label("refusals"),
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


def _reported_row(result: ReportedResult, board: Leaderboard, *, is_ranked: bool) -> LeaderboardRow:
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
        is_baseline=not is_ranked,
        model=ModelFacts(**result.model) if board.ranks_models else None,
    )


def _as_model(row: LeaderboardRow, facts: Any, entry: Entry) -> LeaderboardRow:
    return replace(
        row,
        team=facts.model_name,
        entered_by="" if facts.is_baseline else facts.name,
        is_baseline=entry.is_baseline,
        model=ModelFacts(**facts.model),
    )


def _row(
    facts: Any, task: Task, ratings: dict[str, float], shown_groups: Mapping[str, set[str]], is_outdated: bool
) -> LeaderboardRow:
    entrant = entrant_of(facts.source)
    reliance = Reliance(**facts.reliance).rounded(DECIMALS) if facts.reliance else None
    if reliance:
        reliance = replace(reliance, by_group=_only_shown(reliance.by_group, shown_groups))
    return LeaderboardRow(
        rank=None,
        team=facts.name,
        submission=facts.id,
        source=facts.source,
        commit=entrant.public_commit(facts.commit),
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
        api_version=", ".join(facts.api_versions or ()),
        refusals=facts.refusals or 0,
        has_earlier_prompt=entrant.is_model and not is_asked_as_now(facts.commit, task),
        is_carried_over=facts.carried_from is not None,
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
