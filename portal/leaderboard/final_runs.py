"""Running final entries on the private rows, once submissions have closed."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from evaluator.errors import InputError
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.finals import candidates, final_entries, latest_final_runs
from portal.scoring.editions import runs_awaited_on
from portal.scoring.rescoring import has_changed_files
from portal.store.editions import find_edition, submissions_scored_on
from portal.store.tables import ENDED, Origin, Purpose, Run, State, Submission
from portal.submissions.reruns import add_free_run
from portal.submissions.rounds import Round, chosen_round, rounds_of

# Beside a team's final entries, runners keep this many of its next best.
_SPARE_ENTRIES = 2


def queue_final_runs(portal: Portal) -> None:
    """It looks first without the writer's lock, since there is seldom anything to do."""
    for own_round in _rounds_with_final_runs(portal):
        with portal.database.reading() as session:
            if not any(_plan(portal, session, own_round)):
                continue
        with portal.database.transaction() as session:
            lacking, needless = _plan(portal, session, own_round)
            for submission in lacking:
                add_free_run(portal, session.get_one(Submission, submission), Purpose.PRIVATE)
            for run in needless:
                session.delete(run)


def mark_kept_commits(portal: Portal) -> None:
    """A new submission is kept until it is known not to be among its team's best."""
    for own_round in _rounds_with_final_runs(portal):
        has_ended = ~Submission.runs.any(Run.state.not_in(ENDED))
        with portal.database.reading() as session:
            wanted = {
                entry.submission
                for own in candidates(portal.challenge, session, own_round).values()
                for place, entry in enumerate(own)
                if entry.is_final or place < own_round.task.final_entries + _SPARE_ENTRIES
            }
            marks = session.execute(
                select(Submission.id, Submission.is_kept).where(own_round.has_submission, has_ended)
            )
            changes = [
                {"id": one, "is_kept": not is_kept} for one, is_kept in marks if is_kept != (one in wanted)
            ]
        if changes:
            with portal.database.transaction() as session:
                session.execute(update(Submission), changes)


def rerun_finals(portal: Portal, actor: Actor, number: int, phase: str = "") -> str:
    """Those that have no score on the final split, even if they failed by their team's fault."""
    with organizing(portal, actor, "final submissions rerun") as action:
        session, own_round = action.session, chosen_round(portal, number, phase)
        if not portal.challenge.imported(place := own_round.place) or not (
            edition := find_edition(session, place)
        ):
            raise InputError(f"Task {number} has no {place} yet. Import it first.")
        if has_changed_files(portal, session, number):
            raise InputError("The challenge's files have changed. Apply the new scores first.")
        finals, scored = (
            final_entries(portal.challenge, session, own_round),
            set(session.scalars(submissions_scored_on(edition))),
        )
        lacking = {*(entry.submission for entry in finals.entries), *finals.passed_over} - scored
        entries = [session.get_one(Submission, submission) for submission in sorted(lacking)]
        idle = [e for e in entries if e.source == Origin.REPO and all(run.state in ENDED for run in e.runs)]
        if idle and place.split == Split.PRIVATE and not own_round.may_run_private(session, portal.now()):
            raise InputError(
                "Final submissions meet the private rows only once every team's deadline has passed."
            )
        for entry in idle:
            add_free_run(portal, entry, Purpose(place.split))
        action.detail = f"Task {number}: {len(idle)} final submissions are queued."
        if files := [str(entry.id) for entry in entries if entry.source != Origin.REPO]:
            action.detail += f" Uploaded runs cannot be rerun: submissions {', '.join(files)}."
    return action.detail


def teams_still_running(session: Session, own_round: Round) -> set[int]:
    """Any of their open runs may yet be their best."""
    is_open = Run.state.in_([state for state in State if state not in ENDED]), Run.purpose != Purpose.PRIVATE
    return set(
        session.scalars(select(Submission.team_id).join(Run).where(own_round.has_submission, *is_open))
    )


def _rounds_with_final_runs(portal: Portal) -> list[Round]:
    rounds = (one for task in portal.challenge.ready_tasks for one in rounds_of(portal.challenge, task))
    return [one for one in rounds if one.has_final_runs]


def _plan(portal: Portal, session: Session, own_round: Round) -> tuple[list[int], list[Run]]:
    """The submissions that need a final run, and the waiting runs of entries that are no longer final."""
    challenge, task = portal.challenge, own_round.task.number
    if not own_round.may_run_private(session, portal.now()) or not challenge.imported(own_round.place):
        return [], []
    edition = find_edition(session, own_round.place)
    if not edition or has_changed_files(portal, session, task):
        return [], []
    # A stored output may yet turn out to answer these rows.
    if session.scalar(runs_awaited_on(challenge, edition).limit(1)):
        return [], []
    finals, runs = final_entries(challenge, session, own_round).entries, latest_final_runs(session, task)
    scored, busy = (
        set(session.scalars(submissions_scored_on(edition))),
        teams_still_running(session, own_round),
    )
    lacking = [
        entry.submission
        for entry in finals
        if entry.source == Origin.REPO and entry.submission not in scored and entry.team not in busy
        if entry.submission not in runs or runs[entry.submission].state == State.SCORED
    ]
    others = (runs[submission] for submission in runs.keys() - {entry.submission for entry in finals})
    waiting = (run for run in others if run.state == State.QUEUED and not run.attempt)
    # A second try is an organizer's own doing.
    return lacking, [
        run
        for run in waiting
        if run.submission.phase in own_round.names
        and sum(r.purpose == run.purpose for r in run.submission.runs) == 1
    ]
