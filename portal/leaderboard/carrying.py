"""Carrying submissions over to another phase's rows, such as last year's to this year's."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from evaluator.errors import InputError, first_few
from evaluator.items import HIDDEN_SPLITS
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.entrants import entrant_of
from portal.entrants.base import HubEntrant
from portal.leaderboard.finals import final_entries
from portal.store.tables import Submission
from portal.submissions.choices import has_failed, is_scored
from portal.submissions.intake import same_commit
from portal.submissions.reruns import add_free_run
from portal.submissions.rounds import rounds_of


def carry_over(portal: Portal, actor: Actor, task: int, *, phase: str, numbers: Sequence[int] = ()) -> str:
    """Runs these submissions on the phase's rows, at no cost to their teams. Returns what was done.

    By default they are the final submissions of the phases before it.
    """
    challenge = portal.challenge
    with organizing(portal, actor, "submissions carried over") as action:
        session = action.session
        challenge.require_splits(portal.task(task).number, challenge.config.require_phase(phase))
        numbers = list(dict.fromkeys(numbers)) or _earlier_finals(portal, session, task, phase)
        queued, left_out = 0, []
        for number in numbers:
            original = session.get(Submission, number)
            if original is None or original.task != task or not is_scored(original):
                raise InputError(f"Task {task} has no scored submission {number}. Nothing was queued.")
            if why := _why_not(portal, original, phase):
                left_out.append(f"{number} {why}")
            else:
                queued += _carry(portal, session, original, phase)
        action.detail = f"Task {task}: {queued} submissions are queued on {phase}."
        if left_out:
            action.detail += f" Left out: {first_few(left_out, 10)}."
    return action.detail


def _earlier_finals(portal: Portal, session: Session, task: int, phase: str) -> list[int]:
    names = [listed.name for listed in portal.challenge.config.phases]
    earlier = set(names[: names.index(phase)])
    rounds = [
        round_ for round_ in rounds_of(portal.challenge, portal.task(task)) if earlier & set(round_.names)
    ]
    finals = [
        entry for round_ in rounds for entry in final_entries(portal.challenge, session, round_).entries
    ]
    if not finals:
        raise InputError(f"No phase before {phase} has a final submission. Name the submissions by number.")
    return [entry.submission for entry in finals if not entrant_of(entry.source).is_automatic]


def _why_not(portal: Portal, original: Submission, phase: str) -> str:
    if not isinstance(entrant_of(original.source), HubEntrant):
        return "is a file or an endpoint"
    if original.is_withdrawn or original.team.disqualified_for:
        return "is withdrawn or disqualified"
    splits_in = portal.challenge.split_in
    if all(
        splits_in(original.task, own, original.phase) == splits_in(original.task, own, phase)
        for own in HIDDEN_SPLITS
    ):
        return "has these rows already"
    return ""


def _carry(portal: Portal, session: Session, original: Submission, phase: str) -> bool:
    """False if it has been carried over before, or its team has submitted it there itself."""
    copy = Submission(
        team_id=original.team_id,
        user_id=original.user_id,
        task=original.task,
        phase=phase,
        accepted_at=portal.now(),
        source=original.source,
        repo_id=original.repo_id,
        commit=original.commit,
        method=original.method,
        label=original.label,
        model=original.model,
        settings=original.settings,
        carried_from=original.id,
    )
    copy = same_commit(session, copy, str(original.commit)) or copy
    if not has_failed(copy):
        return False
    add_free_run(portal, copy)
    session.add(copy)
    session.flush()
    return True
