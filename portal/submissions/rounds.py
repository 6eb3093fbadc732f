"""The phases whose final entries are ranked together, and when they close."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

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
    ranks_models: bool = False
    # Where its open phase has recurring cut-offs, the latest. Only `at` sets it.
    cut_off: datetime | None = None

    def at(self, now: datetime) -> Self:
        """With only the submissions that came before the latest cut-off, if it has any."""
        cut_offs = (phase.last_cut_off(now) for phase in self.phases)
        return replace(self, cut_off=next(filter(None, cut_offs), None))

    def is_cut_off_released(self, session: Session) -> bool:
        releases = select(Release.board["phase"].as_string(), Release.board["cut_off"].as_string())
        return any(
            self._is_own_release(phase) and cut_off and datetime.fromisoformat(cut_off) == self.cut_off
            for phase, cut_off in session.execute(releases.where(Release.task == self.task.number))
        )

    @property
    def names(self) -> list[str]:
        """What its submissions, baselines included, have as their phase."""
        return [*([] if self.split_id.phase else [NO_PHASE]), *(phase.name for phase in self.phases)]

    @property
    def has_submission(self) -> ColumnElement[bool]:
        """For a query of submissions."""
        is_own = (Submission.task == self.task.number) & Submission.phase.in_(self.names)
        return is_own & (Submission.accepted_at < self.cut_off) if self.cut_off else is_own

    @property
    def has_final_runs(self) -> bool:
        return self.split_id.split == Split.PRIVATE and self.task.runs_jobs

    @property
    def closes(self) -> datetime | None:
        return self.phases[-1].closes

    def is_released(self, session: Session) -> bool:
        """For good, and not at a cut-off."""
        phases = select(Release.board["phase"].as_string()).where(
            Release.task == self.task.number, Release.board["cut_off"].as_string().is_(None)
        )
        return any(map(self._is_own_release, session.scalars(phases)))

    def _is_own_release(self, phase: str | None) -> bool:
        """A release keeps the name that its phase had then."""
        if not self.split_id.phase:
            return not phase
        return phase in (self.split_id.phase, *self.phases[0].earlier_names)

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
        if self.task.private_run == "with_public" or self.cut_off:
            return True
        return self.closes is not None and now >= self.closes and not self.later_deadlines(session, now)


def rounds_of(challenge: Challenge, task: Task) -> list[Round]:
    """The one that ends last comes last."""
    phases: dict[SplitId, tuple[Phase, ...]] = {}
    for phase in (phase for phase in challenge.config.phases_with(task.number) if phase.counts):
        split_id = challenge.split_in(task.number, Split(task.final_split), phase.name)
        phases[split_id] = (*phases.pop(split_id, ()), phase)
    return [Round(task, split_id, own, challenge.config.ranks_models) for split_id, own in phases.items()]


def round_with(challenge: Challenge, task: Task, phase: str) -> Round | None:
    return next((round_ for round_ in rounds_of(challenge, task) if phase in round_.names), None)


def released_phases(challenge: Challenge, session: Session) -> set[str]:
    """Those whose results are out, in any task."""
    rounds = [round_ for task in challenge.config.tasks for round_ in rounds_of(challenge, task)]
    return {phase.name for round_ in rounds if round_.is_released(session) for phase in round_.phases}


def chosen_round(portal: Portal, number: int, phase: str = "") -> Round:
    """By default the last."""
    challenge = portal.challenge
    task = portal.task(number)
    name = challenge.config.require_phase(phase or challenge.config.final_phase_of(number))
    found = round_with(challenge, task, name)
    if not found:
        raise InputError(f"The phase {name} does not count for a final ranking.")
    return found.at(portal.now())
