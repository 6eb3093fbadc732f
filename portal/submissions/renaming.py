"""Renaming a phase that has submissions, extensions, splits or releases.

The challenge file lists the phase's earlier names, and each start moves the database's rows from those to its
name. So a crash, or a database that is older than the file, loses nothing. Splits' files and releases keep
the name that they were written under.
"""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from evaluator.challenge.config import Config
from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Phase
from portal.store.tables import Edition, Submission, Team


def names_in_use(challenge: Challenge, session: Session) -> set[str]:
    """The phases' names that something is stored under."""
    names = {split_id.phase for split_id in challenge.stored()}
    for column in (Submission.phase, Edition.phase):
        names.update(session.scalars(select(column).distinct()))
    for deadlines in session.scalars(select(Team.deadlines).where(Team.deadlines != {})):
        names.update(deadlines)
    return names


def under_running_names(edited: Config, running: Config) -> list[Phase]:
    """The edited phases, as a portal keeps them until its next start: its scorers know only these names."""
    phases = []
    for phase in edited.phases:
        old = next((old for old in running.phases if old.name in phase.earlier_names), None)
        names = {"name": old.name, "earlier_names": old.earlier_names} if old else {}
        phases.append(phase.model_copy(update=names))
    return phases


def follow_renamed_phases(config: Config, session: Session) -> None:
    renamed = config.renamed_phases
    for earlier, name in renamed.items():
        for table in (Submission, Edition):
            session.execute(update(table).where(table.phase == earlier).values(phase=name))
    for team in session.scalars(select(Team).where(Team.deadlines != {})):
        if team.deadlines.keys() & renamed.keys():
            team.deadlines = {renamed.get(name, name): until for name, until in team.deadlines.items()}
