"""The gate that every new run passes, whichever door it came through."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.rules import Phase
from evaluator.errors import InputError, MedVQAError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line
from portal.accounts.registration import WhyRefused, require_registered
from portal.accounts.teams import checked_name, team_of
from portal.context import Portal
from portal.store.tables import PaidBy, Run, Submission, Team
from portal.submissions.phases import baseline_phase, current_or_next, open_phase, open_phases, phases_of
from portal.submissions.quotas import Usage, payer, usage

BARRED = "The organizers have withdrawn this submission, so only they can restore it."


@dataclass(frozen=True)
class Admission:
    """The rules are those of the moment at which a submission arrived, however long its checks take."""

    portal: Portal
    actor: Actor
    task: int
    at: datetime
    # Its name, where an organizer adds a baseline.
    baseline: str = ""

    def check(self) -> None:
        """What can be refused before any work is done."""
        if self.baseline:
            self.actor.require_organizer()
            checked_name(self.baseline)
        else:
            with self.portal.database.reading() as session:
                self.team_and_phase(session)

    def team_and_phase(self, session: Session) -> tuple[Team, str]:
        if self.baseline:
            return baseline_team(session, checked_name(self.baseline)), self.phase(session)
        require_registered(self.portal, session, self.actor)
        team = team_of(session, self.actor)
        if team.disqualified_for:
            raise NotAllowed(f"Your team is disqualified: {team.disqualified_for}")
        return team, self.phase(session)

    def phase(self, session: Session) -> str:
        challenge = self.portal.challenge
        if self.baseline:
            phase = current_or_next(challenge.config.phases, self.at) or challenge.config.phases[-1]
        else:
            phase = open_phase(self.portal, team_of(session, self.actor), self.at)
        if not phase.has_task(self.portal.task(self.task).number):
            raise InputError(f"Task {self.task} is not part of the phase {phase.name}.")
        if challenge.lacks(self.task, phase.name):
            raise InputError(f"Task {self.task} is not open in the phase {phase.name} yet.")
        return baseline_phase(challenge, self.task, phase.name) if self.baseline else phase.name

    def submission(self, session: Session, **facts: object) -> Submission:
        """Not yet stored."""
        team, phase = self.team_and_phase(session)
        return Submission(
            team_id=team.id,
            user_id=self.actor.user_id,
            task=self.task,
            phase=phase,
            accepted_at=self.at,
            **facts,
        )

    def add_run(self, session: Session, submission: Submission, run: Run) -> None:
        """Counting and adding are one transaction, so runs that arrive together cannot overdraw."""
        if submission.is_barred:
            raise NotAllowed(BARRED)
        if self.baseline:
            run.paid_by = PaidBy.ORGANIZERS
            add_line(self.portal, session, self.actor, "baseline added", f"{self.baseline}, task {self.task}")
        elif self.actor.is_organizer and self.portal.challenge.config.ranks_models:
            # They fill a standing benchmark with dozens of models at once.
            run.paid_by = PaidBy.ORGANIZERS
        else:
            team, task = session.get_one(Team, submission.team_id), self.portal.task(self.task)
            run.paid_by = payer(usage(session, team, task, submission.phase, self.at))
        run.created_at, submission.is_withdrawn = self.at, False
        submission.runs.append(run)
        session.add(submission)
        session.flush()


@dataclass(frozen=True)
class Allowance:
    # Why a submission would be refused now, or nothing.
    why_refused: WhyRefused
    phase: Phase | None = None
    used: Usage | None = None
    # Another that is open to the team, by its extension.
    other_phase: str = ""


def allowance(portal: Portal, actor: Actor, task: int) -> Allowance:
    actor.require_user()
    chosen, now, phase, used = portal.task(task), portal.now(), None, None
    with portal.database.reading() as session:
        try:
            team, name = Admission(portal, actor, task, now).team_and_phase(session)
            phase, used = open_phase(portal, team, now), usage(session, team, chosen, name, now)
            payer(used)
            problem = ""
        except MedVQAError as error:
            problem = str(error)
        own = team_of(session, actor)
        names = [phase.name for phase in open_phases(phases_of(portal, own), now)] if own.deadlines else []
    other = names[0 if own.prefers_later_phase else -1] if names[1:] else ""
    return Allowance(problem, phase, used, other)


def baseline_team(session: Session, name: str) -> Team:
    team = session.scalar(select(Team).where(Team.name == name))
    if not team:
        team = Team(name=name, is_baseline=True)
        session.add(team)
        session.flush()
    if not team.is_baseline:
        raise InputError(f"A team is called {name}. Give the baseline another name.")
    return team
