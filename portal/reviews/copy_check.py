"""Generated images beside the real ones that they are most like. For organizers alone."""

from dataclasses import dataclass

from sqlalchemy import select

from evaluator.errors import NotAllowed
from evaluator.scoring.copy_check import NEIGHBOURS, Neighbour, shown_neighbours
from evaluator.scoring.generated import Generated
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.files import neighbour_key, neighbours_key, output_key
from portal.store.tables import Run, State, Submission, Team

_MOST_ENTRIES = 100


@dataclass(frozen=True)
class CopyReport:
    run: int
    submission: int
    team: str
    images: int
    copies: int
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
            copies = [pair for pair in found if pair.is_copy]
            reports.append(
                CopyReport(run, submission, team, len(found), len(copies), shown_neighbours(found))
            )
    return sorted(reports, key=lambda report: -report.copies)


def neighbours(portal: Portal, actor: Actor, run: int) -> list[Neighbour]:
    actor.require_organizer()
    return NEIGHBOURS.validate_json(portal.files.text(neighbours_key(run)) or "[]")


def picture(portal: Portal, actor: Actor, run: int, rank: int, *, real: bool) -> bytes:
    """One side of the pair that stands at `rank` among the run's neighbours, as PNG."""
    found = neighbours(portal, actor, run)
    if rank >= len(found):
        raise NotAllowed("There is no such image.")
    if real:
        return (portal.challenge.media / found[rank].media).read_bytes()
    key = neighbour_key(run, rank)
    if portal.files.has(key):
        return portal.files.get(key)
    with portal.files.at_hand(output_key(run)) as output:
        return Generated(output).read(found[rank].image)
