"""What is worth telling. It is read from the tables, so no rule has to remember it and a restart loses none.

What a person has done leaves no such trace, and is told by `portal/accounts/notifying.py`.
No text holds a score, a log or anything that a user has typed, apart from their Hub name.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.errors import Reason
from portal.accounts.memberships import is_entrant
from portal.context import Portal
from portal.notices.destinations import Kind
from portal.queue.health import has_runner
from portal.reviews.rounds import named_users
from portal.store.tables import (
    ENDED,
    Delivery,
    Destination,
    Invitation,
    Notice,
    Purpose,
    Registration,
    Release,
    Review,
    Run,
    State,
    Submission,
    User,
)

_RECENT = timedelta(days=7)
_UNATTENDED = timedelta(minutes=10)
_ORGANIZERS = [None]
_HELD = {
    Reason.METRIC_FAILED: "is held, since a metric failed on it",
    Reason.TOOL_FAILED: "is held, since one of your tools failed in it. Mend that, and restart the portal",
    Reason.COMMIT_UNPROVEN: "is held until you accept its commit",
}
_BLOCKED = {
    Reason.TOKEN_REFUSED: "The Hub refuses the challenge's token.",
    Reason.ALLOWANCE_SPENT: "The challenge's Hub account has reached a limit.",
    Reason.NO_MACHINE: "No machine can be rented.",
    Reason.DISK_FULL: "A disk is full.",
    Reason.JUDGE_UNAVAILABLE: "A judge is not answering.",
    Reason.READER_UNAVAILABLE: "The reader's model cannot be loaded.",
}


class Event(NamedTuple):
    name: str
    users: Sequence[int | None]
    text: str
    # The email address that is to be sent its code. It is then the only destination that hears of this.
    unconfirmed: int | None = None


def note_events(portal: Portal) -> None:
    with portal.database.reading() as session:
        told = set(session.scalars(select(Notice.event).distinct()))
        events = (
            *_for_participants(portal, session),
            *_for_signers(portal, session),
            *_for_reviewers(session),
            *_for_organizers(portal, session),
        )
        new = {event.name: event for event in events if event.name not in told and event.users}
    if not new:
        return
    with portal.database.transaction() as session:
        outside: dict[int | None, list[int]] = {}
        confirmed = select(Destination).where(Destination.kind.not_in([Kind.MAIL_SERVER, Kind.HOST]))
        for destination in session.scalars(confirmed.filter_by(code="")):
            outside.setdefault(destination.user_id, []).append(destination.id)
        notices = [
            (event, Notice(event=event.name, user_id=user, at=portal.now(), text=event.text))
            for event in new.values()
            for user in event.users
            # Its owner may have removed the address just now.
            if not event.unconfirmed or session.get(Destination, event.unconfirmed) is not None
        ]
        session.add_all(notice for _, notice in notices)
        session.flush()
        session.add_all(
            Delivery(notice_id=notice.id, destination_id=number, not_before=portal.now())
            for event, notice in notices
            for number in ([event.unconfirmed] if event.unconfirmed else outside.get(notice.user_id, []))
        )


def _for_participants(portal: Portal, session: Session) -> Iterator[Event]:
    members: dict[int | None, list[int]] = {}
    for team, user in session.execute(select(User.team_id, User.id)):
        members.setdefault(team, []).append(user)
    since = portal.now() - _RECENT
    # How a final run ended is not for a team to know.
    ended = select(Run.id, Run.state, Submission.id, Submission.team_id).join(Submission)
    ended = ended.where(Run.finished_at > since, Run.state.in_(ENDED), Run.purpose != Purpose.PRIVATE)
    for run, state, entry, team in session.execute(
        ended.where(Run.reason.is_distinct_from(Reason.CANCELLED)).order_by(Run.id)
    ):
        words = "has been scored." if state == State.SCORED else "has failed. My submissions says why."
        yield Event(f"run {run} {state}", members.get(team, ()), f"Submission {entry} {words}")
    carried = select(Submission.id, Submission.carried_from, Submission.team_id)
    for copy, original, team in session.execute(
        carried.where(Submission.carried_from.is_not(None), Submission.accepted_at > since)
    ):
        text = (
            f"The organizers have carried submission {original} over to another phase, as submission {copy}."
        )
        yield Event(f"submission {copy} carried over", members.get(team, ()), text)
    for destination in session.scalars(select(Destination).where(Destination.code != "")):
        text = "Your email address has been sent a code. Enter it below, and notices will go there too."
        yield Event(f"address {destination.id}", [destination.user_id], text, unconfirmed=destination.id)
    invited = select(Invitation.team_id, User.id).join(User, Invitation.user_name == User.name)
    for team, user in session.execute(invited):
        yield Event(f"user {user} invited to {team}", [user], "A team invites you to join. See the Team tab.")
    for task, number in session.execute(
        select(Release.task, Release.number).where(Release.created_at > since)
    ):
        teams = session.scalars(select(Submission.team_id).filter_by(task=task).distinct())
        users = [user for team in teams for user in members.get(team, ())]
        yield Event(
            f"task {task} release {number}", users, f"Results of task {task} are out: release {number}."
        )


def _for_signers(portal: Portal, session: Session) -> Iterator[Event]:
    rules = portal.challenge.config.registration
    if rules.mode == "none" or not rules.agreement:
        return
    registered = select(Registration.user_id, Registration.signed).where(Registration.status != "refused")
    for user, signed in session.execute(registered):
        if signed and rules.agreement_version not in signed:
            text = "The agreement has changed. Sign it on the Team tab before you submit again."
            yield Event(f"user {user} to sign {rules.agreement_version}", [user], text)


def _for_reviewers(session: Session) -> Iterator[Event]:
    """A reviewer may be named before they have ever signed in."""
    for review in session.scalars(select(Review).where(Review.is_open)).all():
        for user in named_users(session, review.reviewers):
            if not is_entrant(session, user):
                text = f"The organizers ask you to review task {review.task}. Reload, and see the Review tab."
                yield Event(f"user {user.id} reviews {review.id}", [user.id], text)


def _for_organizers(portal: Portal, session: Session) -> Iterator[Event]:
    """What goes on failing is told once a day."""
    today = portal.now().date()
    if portal.challenge.config.registration.mode == "approval":
        for user, name in session.execute(
            select(User.id, User.name).join(Registration).filter_by(status="waiting")
        ):
            yield Event(
                f"user {user} waits", _ORGANIZERS, f"{name} has registered, and waits for your approval."
            )
    stuck = select(Run.id, Run.submission_id, Run.reason).where(
        Run.state.not_in(ENDED), Run.reason.is_not(None)
    )
    for run, entry, reason in session.execute(stuck):
        reason = Reason(str(reason))
        if reason in _HELD:
            yield Event(f"run {run} {reason}", _ORGANIZERS, f"Submission {entry} {_HELD[reason]}.")
        elif reason in _BLOCKED:
            yield Event(
                f"{reason} {today}", _ORGANIZERS, f"{_BLOCKED[reason]} Runs are waiting. See Admin, Queue."
            )
    oldest = session.scalar(select(func.min(Run.created_at)).where(Run.state == State.QUEUED))
    # After a start, runners need a moment to be heard of again.
    if oldest and max(oldest, portal.runners.since) < portal.now() - _UNATTENDED and not has_runner(portal):
        yield Event(f"no runner {today}", _ORGANIZERS, "Submissions are waiting, and no runner takes them.")
    if portal.backups and portal.backups.problem:
        yield Event(
            f"storage {today}", _ORGANIZERS, "The portal cannot write to its storage. See Admin, Queue."
        )
