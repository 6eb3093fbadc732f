"""The phases whose final entries are ranked together, and when they close."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Phase
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from evaluator.items import Split
from portal.context import Portal
from portal.store.tables import Release, Submission, Team
from portal.submissions.phases import NO_PHASE


@dataclass(frozen=True)
class Round:
    """The counting phases that share a final split. Most challenges have one."""

    task: Task
    split_id: SplitId
    phases: tuple[Phase, ...]

    @property
    def names(self) -> list[str]:
        """What its submissions, baselines included, have as their phase."""
        return [*([] if self.split_id.phase else [NO_PHASE]), *(phase.name for phase in self.phases)]

    @property
    def has_submission(self) -> ColumnElement[bool]:
        """For a query of submissions."""
        return (Submission.task == self.task.number) & Submission.phase.in_(self.names)

    @property
    def has_final_runs(self) -> bool:
        return self.split_id.split == Split.PRIVATE and self.task.runs_jobs

    @property
    def closes(self) -> datetime | None:
        return self.phases[-1].closes

    def is_released(self, session: Session) -> bool:
        phases = select(Release.board["phase"].as_string()).where(Release.task == self.task.number)
        return self.split_id.phase in {phase or NO_PHASE for phase in session.scalars(phases)}

    def later_deadlines(self, session: Session, now: datetime) -> dict[str, datetime]:
        """Those that have not passed, by the team's name."""
        extended = select(Team.name, Team.deadlines).where(Team.disqualified_for == "", Team.deadlines != {})
        return {
            team: last
            for team, own in session.execute(extended)
            if (
                last := max([now, *(datetime.fromisoformat(own[name]) for name in self.names if name in own)])
            )
            > now
        }

    def may_run_private(self, session: Session, now: datetime) -> bool:
        """A script could carry rows out in its scores or caches, so it waits until no team can submit."""
        if self.task.private_run == "with_public":
            return True
        return self.closes is not None and now >= self.closes and not self.later_deadlines(session, now)


def rounds_of(challenge: Challenge, task: Task) -> list[Round]:
    """The one that ends last comes last."""
    phases: dict[SplitId, tuple[Phase, ...]] = {}
    for phase in (phase for phase in challenge.config.phases if phase.counts):
        split_id = challenge.split_in(task.number, Split(task.final_split), phase.name)
        phases[split_id] = (*phases.pop(split_id, ()), phase)
    return [Round(task, split_id, own) for split_id, own in phases.items()]


def round_with(challenge: Challenge, task: Task, phase: str) -> Round | None:
    return next((round_ for round_ in rounds_of(challenge, task) if phase in round_.names), None)


def released_phases(challenge: Challenge, session: Session) -> set[str]:
    """Those whose results are out, in any task."""
    rounds = [round_ for task in challenge.config.tasks for round_ in rounds_of(challenge, task)]
    return {phase.name for round_ in rounds if round_.is_released(session) for phase in round_.phases}


def chosen_round(portal: Portal, number: int, phase: str = "") -> Round:
    """By default the last."""
    challenge = portal.challenge
    name = challenge.config.require_phase(phase or challenge.config.final_phase)
    found = round_with(challenge, portal.task(number), name)
    if not found:
        raise InputError(f"The phase {name} does not count for a final ranking.")
    return found
