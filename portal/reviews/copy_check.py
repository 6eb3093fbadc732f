"""Generated images beside the real ones that they are most like. For organizers alone."""

from dataclasses import dataclass

from sqlalchemy import select

from evaluator.errors import NotAllowed
from evaluator.scoring.copy_check import NEIGHBOURS, Neighbour
from evaluator.scoring.generated import Generated
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.files import neighbours_key, output_key
from portal.store.tables import Run, State, Submission, Team

_MOST_SHOWN = 6
_MOST_ENTRIES = 100


@dataclass(frozen=True)
class CopyReport:
    run: int
    submission: int
    team: str
    images: int
    copies: int
    # The copies, or else the one nearest pair.
    shown: list[Neighbour]


def copy_reports(portal: Portal, actor: Actor, task: int) -> list[CopyReport]:
    """Of the latest entries, those with the most copies first."""
    actor.require_organizer()
    query = (
        select(Run.id, Submission.id, Team.name)
        .select_from(Run)
        .join(Submission)
        .join(Team)
        .where(Submission.task == task, Run.state == State.SCORED)
    )
    with portal.database.reading() as session:
        runs = session.execute(query.order_by(Run.id.desc()).limit(_MOST_ENTRIES)).all()
    reports = []
    for run, submission, team in runs:
        if found := neighbours(portal, actor, run):
            copies = [one for one in found if one.is_copy]
            reports.append(
                CopyReport(run, submission, team, len(found), len(copies), copies[:_MOST_SHOWN] or found[:1])
            )
    return sorted(reports, key=lambda report: -report.copies)


def neighbours(portal: Portal, actor: Actor, run: int) -> list[Neighbour]:
    actor.require_organizer()
    return NEIGHBOURS.validate_json(portal.files.text(neighbours_key(run)) or "[]")


def picture(portal: Portal, actor: Actor, run: int, rank: int, *, real: bool) -> bytes:
    """One side of the pair that stands at `rank` among the run's neighbours, as PNG."""
    if rank >= len(found := neighbours(portal, actor, run)):
        raise NotAllowed("There is no such image.")
    if real:
        return (portal.challenge.media / found[rank].media).read_bytes()
    return Generated(portal.files.path(output_key(run))).read(found[rank].image)
