"""Running final submissions on the private rows, once submissions have closed."""

from dataclasses import dataclass, field

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from evaluator.errors import InputError
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.entrants import entrant_of
from portal.leaderboard.entries import Entry
from portal.leaderboard.finals import candidates, final_entries, latest_final_runs
from portal.scoring.editions import runs_awaited_on
from portal.scoring.rescoring import has_changed_files
from portal.store.editions import find_edition, submissions_scored_on
from portal.store.tables import ENDED, Edition, Purpose, Run, State, Submission
from portal.submissions.reruns import add_free_run
from portal.submissions.rounds import Round, chosen_round, rounds_of

# Beside a team's final submissions, runners keep the commits of this many of its next best.
_SPARE_SUBMISSIONS = 2


@dataclass(frozen=True)
class _Plan:
    submissions_to_run: list[int] = field(default_factory=list)
    runs_to_delete: list[Run] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.submissions_to_run and not self.runs_to_delete


def queue_final_runs(portal: Portal) -> None:
    """Queues the final runs that are lacking, and deletes those that are no longer wanted."""
    for whole_round in _rounds_with_final_runs(portal):
        round_ = whole_round.at(portal.now())
        # There is seldom anything to do, so the first look is without the writer's lock.
        with portal.database.reading() as session:
            if _plan(portal, session, round_).is_empty:
                continue
        with portal.database.transaction() as session:
            plan = _plan(portal, session, round_)
            for submission_id in plan.submissions_to_run:
                add_free_run(portal, session.get_one(Submission, submission_id), Purpose.PRIVATE)
            for run in plan.runs_to_delete:
                session.delete(run)


def mark_kept_commits(portal: Portal) -> None:
    """Marks the submissions whose commits runners must keep. One with an open run stays as it is."""
    for round_ in _rounds_with_final_runs(portal):
        with portal.database.reading() as session:
            wanted = _may_become_final(portal, session, round_)
            has_open_run = Submission.runs.any(Run.state.not_in(ENDED))
            marks = select(Submission.id, Submission.is_kept).where(round_.has_submission, ~has_open_run)
            changes = [
                {"id": submission_id, "is_kept": submission_id in wanted}
                for submission_id, is_kept in session.execute(marks)
                if is_kept != (submission_id in wanted)
            ]
        if changes:
            with portal.database.transaction() as session:
                session.execute(update(Submission), changes)


def rerun_finals(portal: Portal, actor: Actor, task: int, phase: str = "") -> str:
    """Runs again the final submissions that have no final score, whoever's fault that was.

    Returns what was done.
    """
    with organizing(portal, actor, "final submissions rerun") as action:
        session = action.session
        round_ = chosen_round(portal, task, phase)
        edition = _final_edition(portal, session, round_)
        if edition is None:
            raise InputError(f"Task {task} has no {round_.split_id} yet. Import it first.")
        if has_changed_files(portal, session, task):
            raise InputError("The challenge's files have changed. Apply the new scores first.")

        unscored = _finals_without_score(portal, session, round_, edition)
        runnable = [submission for submission in unscored if entrant_of(submission.source).can_run_again]
        to_run = [submission for submission in runnable if all(run.state in ENDED for run in submission.runs)]
        # A task's `final_split` may also be the public one.
        is_private = round_.split_id.split == Split.PRIVATE
        if to_run and is_private and not round_.may_run_private(session, portal.now()):
            raise InputError(
                "Final submissions meet the private rows only once every team's deadline has passed."
            )
        for submission in to_run:
            add_free_run(portal, submission, Purpose(round_.split_id.split))

        action.detail = f"Task {task}: {len(to_run)} final submissions are queued."
        uploaded = [str(submission.id) for submission in unscored if submission not in runnable]
        if uploaded:
            action.detail += f" Uploaded runs cannot be rerun: submissions {', '.join(uploaded)}."
    return action.detail


def teams_still_running(session: Session, round_: Round) -> set[int]:
    """The teams that have an open run on the public rows. That run may yet be their best."""
    is_open = Run.state.in_([state for state in State if state not in ENDED])
    teams = select(Submission.team_id).join(Run).where(round_.has_submission)
    return set(session.scalars(teams.where(is_open, Run.purpose != Purpose.PRIVATE)))


def _plan(portal: Portal, session: Session, round_: Round) -> _Plan:
    edition = _final_edition(portal, session, round_)
    if edition is None or not _may_begin(portal, session, round_, edition):
        return _Plan()
    finals = final_entries(portal.challenge, session, round_).entries
    final_run_of = latest_final_runs(session, round_.task.number)
    scored = set(session.scalars(submissions_scored_on(edition)))
    undecided_teams = teams_still_running(session, round_)

    def needs_final_run(final: Entry) -> bool:
        if not entrant_of(final.source).can_run_again:
            return False
        if final.submission in scored or final.team in undecided_teams:
            return False
        # A run that is open needs no second, and one that has failed is repeated only by an organizer.
        # One that is scored, but not on this edition, was asked rows that have been replaced since.
        earlier_run = final_run_of.get(final.submission)
        return earlier_run is None or earlier_run.state == State.SCORED

    final_ids = {final.submission for final in finals}
    no_longer_final = [run for submission_id, run in final_run_of.items() if submission_id not in final_ids]
    return _Plan(
        submissions_to_run=[final.submission for final in finals if needs_final_run(final)],
        runs_to_delete=[run for run in no_longer_final if _can_be_deleted(run, round_)],
    )


def _may_begin(portal: Portal, session: Session, round_: Round, edition: Edition) -> bool:
    """Whether every deadline has passed, and it is settled which submissions lack a private score."""
    if not round_.may_run_private(session, portal.now()):
        return False
    # A choice that is changed after a cut-off's release counts from the next.
    if round_.is_cut_off_released(session) or has_changed_files(portal, session, round_.task.number):
        return False
    # A stored output that is still to be scored on this edition may turn out to answer its rows.
    return session.scalar(runs_awaited_on(portal.challenge, edition).limit(1)) is None


def _can_be_deleted(final_run: Run, round_: Round) -> bool:
    """Whether it is of this round, is its submission's first, and has never been given to a runner."""
    submission = final_run.submission
    has_begun = final_run.state != State.QUEUED or final_run.runner is not None
    # A second final run follows an organizer's rerun or import, and stays.
    is_first = sum(run.purpose == Purpose.PRIVATE for run in submission.runs) == 1
    return submission.phase in round_.names and is_first and not has_begun


def _may_become_final(portal: Portal, session: Session, round_: Round) -> set[int]:
    """Each team's chosen submissions, and its best ones."""
    most_best = round_.task.final_entries + _SPARE_SUBMISSIONS
    wanted: set[int] = set()
    for best_first in candidates(portal.challenge, session, round_).values():
        wanted.update(entry.submission for entry in best_first[:most_best])
        wanted.update(entry.submission for entry in best_first if entry.is_final)
    return wanted


def _finals_without_score(
    portal: Portal, session: Session, round_: Round, edition: Edition
) -> list[Submission]:
    """The final submissions that lack a score, and those that were passed over for lack of one."""
    finals = final_entries(portal.challenge, session, round_)
    submission_ids = {final.submission for final in finals.entries} | finals.passed_over.keys()
    submission_ids -= set(session.scalars(submissions_scored_on(edition)))
    return [session.get_one(Submission, submission_id) for submission_id in sorted(submission_ids)]


def _final_edition(portal: Portal, session: Session, round_: Round) -> Edition | None:
    """None until the round's final split has been imported."""
    return find_edition(session, round_.split_id) if portal.challenge.imported(round_.split_id) else None


def _rounds_with_final_runs(portal: Portal) -> list[Round]:
    challenge = portal.challenge
    rounds = [round_ for task in challenge.ready_tasks for round_ in rounds_of(challenge, task)]
    return [round_ for round_ in rounds if round_.has_final_runs]
