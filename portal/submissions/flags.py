"""What organizers should look into."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, aliased

from portal.store.tables import Run, Submission, Team


def flags_of(session: Session, entries: Sequence[Submission]) -> dict[int, list[str]]:
    makers = _makers(session, {run.predictions_checksum for entry in entries for run in entry.runs})
    flags = {}
    for entry in entries:
        own = [flag for run in entry.runs for flag in run.flags]
        for run in () if entry.team.is_baseline else entry.runs:
            first, last, teams = makers.get(run.predictions_checksum, ("", "", 0))
            if teams > 1:
                more = f" and {teams - 2} more" if teams > 2 else ""
                own.append(f"The same predictions as {last if first == entry.team.name else first}{more}.")
        flags[entry.id] = list(dict.fromkeys(own))
    return flags


def is_flagged() -> ColumnElement[bool]:
    """For a query of submissions and their teams."""
    run, submission, team = aliased(Run), aliased(Submission), aliased(Team)
    twins = (
        select(run.id)
        .join(submission, run.submission)
        .join(team, submission.team)
        .where(run.predictions_checksum == Run.predictions_checksum, team.id != Team.id, ~team.is_baseline)
        .correlate(Run, Team)
    )
    return Submission.runs.any(twins.exists() | (func.json_array_length(Run.flags) > 0)) & ~Team.is_baseline


def _makers(session: Session, checksums: set[str | None]) -> dict[str | None, tuple[str, str, int]]:
    """Of the teams that made each set of predictions: the first and the last by name, and their number."""
    query = (
        select(
            Run.predictions_checksum, func.min(Team.name), func.max(Team.name), func.count(Team.id.distinct())
        )
        .join_from(Run, Submission)
        .join(Team)
        .where(Run.predictions_checksum.in_(checksums), ~Team.is_baseline)
        .group_by(Run.predictions_checksum)
    )
    return {checksum: (first, last, teams) for checksum, first, last, teams in session.execute(query)}
