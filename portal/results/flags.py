"""What organizers should look into."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from portal.store.tables import Run, Submission, Team


def flags_of(session: Session, entries: Sequence[Submission]) -> dict[int, list[str]]:
    checksums = {run.predictions_checksum for entry in entries for run in entry.runs}
    shared = _shared_predictions().add_columns(
        func.min(Team.name), func.max(Team.name), func.count(Team.id.distinct())
    )
    twins = {
        row[0]: row[1:] for row in session.execute(shared.where(Run.predictions_checksum.in_(checksums)))
    }
    flags = {}
    for entry in entries:
        own = [flag for run in entry.runs for flag in run.flags]
        for first, last, teams in (
            twins[r.predictions_checksum] for r in entry.runs if r.predictions_checksum in twins
        ):
            other, more = last if first == entry.team.name else first, f" and {teams - 2} more" * (teams > 2)
            own += [f"The same predictions as {other}{more}."] * (not entry.team.is_baseline)
        flags[entry.id] = list(dict.fromkeys(own))
    return flags


def _shared_predictions() -> Select[str | None]:
    """The checksums that two teams or more have made."""
    made = select(Run.predictions_checksum).join_from(Run, Submission).join(Team).where(~Team.is_baseline)
    return (
        made.group_by(Run.predictions_checksum).having(func.min(Team.id) < func.max(Team.id)).correlate(None)
    )


def is_flagged() -> ColumnElement[bool]:
    """For a query of submissions and their teams."""
    has_twin = Run.predictions_checksum.in_(_shared_predictions())
    return Submission.runs.any(or_(has_twin, func.json_array_length(Run.flags) > 0)) & ~Team.is_baseline
