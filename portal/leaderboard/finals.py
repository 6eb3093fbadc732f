"""Which of a team's entries are final."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.errors import Reason
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.entrants import whose_entrant
from portal.leaderboard.entries import Entry, entries_apart, entries_on
from portal.runs.summary import failure_of
from portal.store.editions import SHOWN, find_edition, submissions_scored_on
from portal.store.tables import (
    NOT_ASKED,
    Edition,
    EditionState,
    Purpose,
    Run,
    Score,
    State,
    Submission,
)
from portal.submissions.blanks import Blanks, blanks_of_files
from portal.submissions.phases import is_scored_on
from portal.submissions.rounds import Round, rounds_of

_LACKS_PRIVATE_ROWS = "The run file does not answer the private rows."


@dataclass(frozen=True)
class Finals:
    entries: list[Entry]
    # Why each of these gave way to its team's next best.
    passed_over: dict[int, str]


def candidates(
    challenge: Challenge,
    session: Session,
    round_: Round,
    *conditions: ColumnElement[bool],
    states: tuple[EditionState, ...] = SHOWN,
) -> dict[int | str, list[Entry]]:
    """By contender, best first. Scores of two editions do not compare, so the later phase and edition win."""
    task, own = round_.task.number, (round_.has_submission, *conditions)
    by_contender: dict[int | str, list[Entry]] = {}
    for split_id in dict.fromkeys(
        challenge.split_in(task, Split.PUBLIC, name) for name in reversed(round_.names)
    ):
        if edition := find_edition(session, split_id, states):
            entries = entries_on(
                session, edition, is_scored_on(challenge, split_id), *own, by_model=round_.ranks_models
            )
            entries += [
                entry for _, apart in entries_apart(challenge, session, edition, *own) for entry in apart
            ]
            for entry in entries:
                by_contender.setdefault(entry.contender, []).append(entry)
    return by_contender


def choose_finals(
    round_: Round,
    by_contender: Mapping[int | str, Sequence[Entry]],
    blanks: Mapping[int, Blanks],
    setbacks: Mapping[int, str] = {},
) -> Finals:
    """Each team's own choice, or else its best entry. `blanks` and `setbacks` are by submission."""
    finals = Finals([], {})
    for entries in by_contender.values():
        by_default = _in_default_order(entries, blanks)
        wanted = [entry for entry in entries if entry.is_final][: round_.task.final_entries]
        wanted = wanted or by_default[:1]
        if not wanted:
            finals.passed_over[entries[0].submission] = _LACKS_PRIVATE_ROWS
        spare = (entry for entry in by_default if entry not in wanted)
        entry: Entry | None
        for entry in wanted:
            while entry and entry.submission in setbacks:
                finals.passed_over[entry.submission] = setbacks[entry.submission]
                entry = next(spare, None)
            if entry:
                finals.entries.append(entry)
    return finals


def final_entries(
    challenge: Challenge, session: Session, round_: Round, states: tuple[EditionState, ...] = SHOWN
) -> Finals:
    edition = find_edition(session, round_.split_id, states)
    setbacks = _setbacks(session, edition) if edition and edition.split == Split.PRIVATE else {}
    by_contender = candidates(challenge, session, round_, states=states)
    return choose_finals(round_, by_contender, _blanks(challenge, session, round_, states=states), setbacks)


def own_finals(portal: Portal, actor: Actor) -> set[int]:
    """As the team has chosen. How a final run went is not for it to know."""
    actor.require_user()
    challenge, is_own = portal.challenge, Submission.team_id == actor.team_id
    finals: set[int] = set()
    with portal.database.reading() as session:
        for task in challenge.ready_tasks:
            for round_ in rounds_of(challenge, task):
                by_contender = candidates(challenge, session, round_, is_own)
                chosen = choose_finals(round_, by_contender, _blanks(challenge, session, round_, is_own))
                finals.update(entry.submission for entry in chosen.entries)
    return finals


def latest_final_runs(session: Session, task: int) -> dict[int, Run]:
    """By submission."""
    runs = select(Run).join(Submission).where(Submission.task == task, Run.purpose == Purpose.PRIVATE)
    return {run.submission_id: run for run in session.scalars(runs.order_by(Run.id))}


def _blanks(
    challenge: Challenge,
    session: Session,
    round_: Round,
    *conditions: ColumnElement[bool],
    states: tuple[EditionState, ...] = SHOWN,
) -> dict[int, Blanks]:
    if round_.split_id.split != Split.PRIVATE:
        return {}
    return blanks_of_files(challenge, session, round_.has_submission, *conditions, states=states)


def _in_default_order(entries: Sequence[Entry], blanks: Mapping[int, Blanks]) -> list[Entry]:
    """A team's complete entries, best first, and then the run files that answer only some private rows."""
    complete: list[Entry] = []
    incomplete: list[Entry] = []
    for entry in entries:
        own_blanks = blanks.get(entry.submission, Blanks())
        if own_blanks.cannot_rank:
            continue
        (incomplete if own_blanks.is_incomplete else complete).append(entry)
    return [*complete, *incomplete]


def _setbacks(session: Session, edition: Edition) -> dict[int, str]:
    """The entries that lack a private score by their team's fault, each with the reason."""
    of_files = select(Submission.id, Score.problem).join_from(Score, Run).join(Submission)
    of_files = of_files.where(
        Score.edition_id == edition.id,
        Score.problem != "",
        ~whose_entrant(lambda entrant: entrant.can_run_again),
    )
    found = {
        submission: _LACKS_PRIVATE_ROWS if problem == NOT_ASKED else problem
        for submission, problem in session.execute(of_files)
    }
    for submission, run in latest_final_runs(session, edition.task).items():
        failure = failure_of(run) if run.state == State.FAILED else None
        if failure and failure.fault == "participant" and failure.reason != Reason.CANCELLED:
            found[submission] = failure.message
    scored = set(session.scalars(submissions_scored_on(edition))) if found else set()
    return {submission: why for submission, why in found.items() if submission not in scored}
