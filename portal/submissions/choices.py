"""A team's choice of its final submissions, and until when it may choose."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.accounts.teams import team_of
from portal.context import Portal
from portal.store.tables import ENDED, Purpose, Run, State, Submission, Team
from portal.submissions.phases import phases_of
from portal.submissions.rounds import Round, round_with, rounds_of

CHOICE_FAILED = (
    "Your team chose it as final. Since it has failed, the earlier choice holds, or else your best."
)
CHOICE_WAITS = "Your team has chosen it as final. That holds once it is scored."


def choose_as_final(session: Session, submission: Submission, round_: Round | None) -> None:
    if submission.is_withdrawn or not round_ or has_failed(submission):
        raise InputError(
            "A final submission cannot be withdrawn, failed, or from a phase that does not count."
        )
    most = round_.task.final_entries
    others = [other for other in _chosen(session, submission, round_) if other is not submission]
    if most > 1 and sum(not has_failed(other) for other in others) >= most:
        raise InputError(f"A team may choose {most} final submissions. Take one back first.")
    submission.is_final = True
    submission.choice_number = 1 + (session.scalar(select(func.max(Submission.choice_number))) or 0)
    if is_scored(submission):
        _replace_earlier_choices(session, submission, round_)


def settle_choice(portal: Portal, session: Session, submission: Submission, task: Task) -> None:
    """For a submission that has just been scored. Until then the earlier choice held, in case it failed."""
    if submission.is_final and (round_ := round_with(portal.challenge, task, submission.phase)):
        _replace_earlier_choices(session, submission, round_)


def why_choice_is_fixed(portal: Portal, session: Session, team: Team, round_: Round) -> str:
    """Why the team can no longer choose, withdraw or restore. Each such change could cost a final run."""
    if round_.is_released(session):
        return "The results are released, so only the organizers can change which submissions count."
    now, last_phase = portal.now(), round_.phases[-1].name
    closes = next(phase.closes for phase in phases_of(portal, team) if phase.name == last_phase)
    if closes is None or now < closes:
        return ""
    runs = select(Run.id).join(Submission).where(Submission.team_id == team.id, round_.has_submission)
    has_final_run = session.scalar(runs.where(Run.purpose == Purpose.PRIVATE).limit(1))
    # A team sees all its public scores before its choice is fixed.
    has_open_run = session.scalar(runs.where(Run.state.not_in(ENDED)).limit(1))
    if has_final_run or not (has_open_run or round_.later_deadlines(session, now)):
        return "Submissions have closed, so only the organizers can change which of yours count."
    return ""


def awaits_release(portal: Portal, session: Session, submission: Submission, round_: Round) -> bool:
    """Whether it is part of a cut-off that is not released. Each change could cost a final run."""
    round_ = round_.at(portal.now())
    if round_.cut_off is None or not (round_.has_final_runs and portal.challenge.imported(round_.split_id)):
        return False
    return submission.accepted_at < round_.cut_off and not round_.is_cut_off_released(session)


def settled_phases(portal: Portal, actor: Actor) -> set[tuple[int, str]]:
    """Each task and phase in which the actor's team can no longer choose."""
    challenge = portal.challenge
    with portal.database.reading() as session:
        team = team_of(session, actor)
        return {
            (task.number, name)
            for task in challenge.ready_tasks
            for round_ in rounds_of(challenge, task)
            if why_choice_is_fixed(portal, session, team, round_)
            for name in round_.names
        }


def has_failed(submission: Submission) -> bool:
    return all(run.state == State.FAILED for run in submission.runs)


def is_scored(submission: Submission) -> bool:
    return any(run.state == State.SCORED for run in submission.runs)


def _chosen(session: Session, submission: Submission, round_: Round) -> list[Submission]:
    chosen = select(Submission).filter_by(team_id=submission.team_id, is_final=True)
    if round_.ranks_models:
        chosen = chosen.filter_by(repo_id=submission.repo_id)
    return list(session.scalars(chosen.where(round_.has_submission)))


def _replace_earlier_choices(session: Session, submission: Submission, round_: Round) -> None:
    if round_.task.final_entries > 1:
        return
    for other in _chosen(session, submission, round_):
        if other.choice_number < submission.choice_number:
            other.is_final = False
