"""Final results. A release is the only way by which a private score reaches anyone but an organizer."""

import hashlib
import json
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.rules import in_utc
from evaluator.errors import InputError, first_few
from evaluator.messages import Fix, Message, joined
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.entrants import entrant_of
from portal.leaderboard.building import Contenders
from portal.leaderboard.entries import MODEL_NAME, entries_on
from portal.leaderboard.final_runs import teams_still_running
from portal.leaderboard.finals import final_entries, latest_final_runs
from portal.leaderboard.intervals import Intervals
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.snapshots import BOARD, Details
from portal.runs.summary import failure_of
from portal.scoring.editions import runs_awaited_on
from portal.scoring.rescoring import has_changed_files, pending_editions
from portal.store.editions import find_edition, submissions_scored_on
from portal.store.tables import Release, Run, State, Submission, Team
from portal.submissions.rounds import Round


@dataclass(frozen=True)
class Setback:
    """An entry whose final run failed."""

    team: str
    submission: int
    why: str


@dataclass(frozen=True)
class Preview:
    board: Leaderboard
    # Releasing names it, so that nothing is released unseen.
    digest: str
    # Teams whose final entries have no score on the final split as it is now.
    unscored: list[str]
    # By the team's fault. Its next best entry has taken the place of each.
    passed_over: list[Setback]
    # Not by the team's fault, so the release waits for another try.
    held: list[Setback]
    # Final entries that have yet to be run on the private rows.
    to_run: list[int]
    number: int = 0
    # The round's latest release, which this one would correct, and whether that says the same.
    corrects: int = 0
    is_released: bool = False
    # Why it cannot be released yet.
    waiting: tuple[str, ...] = ()


def final_ranking(portal: Portal, session: Session, round_: Round, resampled: Intervals) -> Preview:
    edition, finals = resampled.edition, final_entries(portal.challenge, session, round_)
    is_final = Submission.id.in_([entry.submission for entry in finals.entries])
    entries = entries_on(session, edition, is_final, by_model=round_.ranks_models)
    contenders = Contenders.read(session, round_.task, edition, entries, by_model=round_.ranks_models)
    board = replace(resampled.judge(contenders.leaderboard()), cut_off=round_.cut_off)
    scored, runs = (
        set(session.scalars(submissions_scored_on(edition))),
        latest_final_runs(session, edition.task),
    )
    lacking = [entry for entry in finals.entries if entry.submission not in scored]
    named = select(Submission.id, MODEL_NAME if round_.ranks_models else Team.name).join(Team)
    named = named.where(Submission.id.in_([*(entry.submission for entry in lacking), *finals.passed_over]))
    teams = {row[0]: row[1] for row in session.execute(named)}
    to_run = [e.submission for e in lacking if entrant_of(e.source).can_run_again and round_.has_final_runs]
    failures = {n: failure_of(runs[n]) for n in to_run if n in runs and runs[n].state == State.FAILED}
    return Preview(
        board,
        digest_of(board),
        sorted(
            {teams[e.submission] for e in lacking}
            | ({teams[n] for n in finals.passed_over} - {r.team for r in board.all_rows})
        ),
        [Setback(teams[submission], submission, why) for submission, why in finals.passed_over.items()],
        [
            Setback(teams[submission], submission, failure.message)
            for submission, failure in failures.items()
            if failure
        ],
        to_run,
    )


def reasons_to_wait(portal: Portal, session: Session, round_: Round, preview: Preview) -> tuple[str, ...]:
    reasons, now, closes = [], portal.now(), round_.cut_off or round_.closes
    if has_changed_files(portal, session, round_.task.number):
        reasons.append("The challenge's files have changed. Apply the new scores first.")
    elif pending_editions(portal, session, round_.task.number):
        reasons.append("New scores are waiting below. Apply or discard them first.")
    elif awaited := _awaited_submissions(portal, session, round_):
        reasons.append(f"Submissions that are still being scored again: {first_few(awaited)}.")
    if closes and now >= closes:
        if not round_.cut_off and (later := round_.later_deadlines(session, now)):
            last = in_utc(max(later.values()))
            reasons.append(
                f"Teams with a later deadline can submit until {last}: {first_few(sorted(later))}."
            )
        if busy := teams_still_running(session, round_):
            reasons.append(f"Teams whose submissions are still being run: {len(busy)}.")
    elif preview.to_run and round_.task.private_run == "after_close":
        name = round_.phases[-1].name
        waiting = f"Final submissions are run on the private rows once {name} has closed."
        reasons.append(waiting if closes else Message(f"{waiting} ", Fix.SET_DEADLINE))
        return tuple(reasons)
    if preview.to_run:
        reasons.append(
            f"Final submissions that have yet to be run on the private rows: {first_few(preview.to_run)}."
        )
    return tuple(reasons)


def _awaited_submissions(portal: Portal, session: Session, round_: Round) -> list[int]:
    """Those whose stored output has yet to be scored on a shown edition. Any of them may be a final one."""
    awaited: set[int] = set()
    for split_id in portal.challenge.stored(round_.task.number):
        if edition := find_edition(session, split_id):
            runs = runs_awaited_on(portal.challenge, edition).where(round_.has_submission)
            awaited.update(session.scalars(select(Run.submission_id).where(Run.id.in_(runs))))
    return sorted(awaited)


def digest_of(board: Leaderboard) -> str:
    """Without what teams can edit, or one of them could keep a release from ever matching its preview."""
    facts = [
        (row.submission, row.run, row.rank, sorted(row.scores.items()))
        for row in (*board.rows, *board.baselines)
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def publish(
    portal: Portal, actor: Actor, round_: Round, preview: Preview, details: Details, reason: str
) -> int:
    task, number, reason = preview.board.task, preview.number, reason.strip()
    with organizing(
        portal, actor, "results released", f"task {task}, release {number}. {reason}".strip()
    ) as action:
        if action.session.get(Release, (task, number)):
            raise InputError(f"Release {number} has just been made.")
        if waiting := reasons_to_wait(portal, action.session, round_, preview):
            raise InputError(joined(" ", waiting))
        if not preview.board.rows:
            raise InputError("No team has a score to release.")
        if preview.corrects and not reason:
            raise InputError(
                f"This corrects release {preview.corrects}. Give the reason, which is published with it."
            )
        frozen = {
            "board": BOARD.dump_python(preview.board, mode="json"),
            "details": details.model_dump(mode="json"),
        }
        action.session.add(
            Release(task=task, number=number, created_at=portal.now(), reason=reason, **frozen)
        )
    return number
