"""Edits of the challenge's rules. They are kept in the database, and win over `challenge.toml`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Config, describe_problem
from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import split_path
from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.accounts.registration import require_signed_text
from portal.context import Portal
from portal.store.tables import Announcement, PortalState, RuleEdit, Submission
from portal.submissions.phases import NO_PHASE

_PARTS = ("about", "shared_models", "registration", "phases")


@dataclass(frozen=True)
class Notices:
    announcement: str
    is_paused: bool
    # The parts of `challenge.toml` that are overridden.
    edited: list[str]


def edited_config(portal: Portal, session: Session) -> Config:
    return with_edits(portal.file_config, stored_edits(session))


def stored_edits(session: Session) -> dict[str, Any]:
    return {edit.part: edit.value for edit in session.scalars(select(RuleEdit))}


def require_kept_rules(challenge: Challenge, session: Session) -> None:
    """For the file and for Admin. A phase under a new name would lose its entries and bring a new quota."""
    require_signed_text(session, challenge.config.registration)
    names = {NO_PHASE, *(phase.name for phase in challenge.config.phases)}
    if lost := set(session.scalars(select(Submission.phase).distinct())) - names:
        raise InputError(
            f"The phase {min(lost)} has submissions, so it must keep its name. Keep it among the phases; "
            "others can follow it."
        )
    for place in (place for place in challenge.stored() if place.phase not in names):
        raise InputError(
            f"The phase {place.phase} has a split of its own, so it must keep its name. Keep it among the "
            f"phases, or remove {split_path(challenge.folder, place)}."
        )


def edit_rules(portal: Portal, actor: Actor, part: str, value: Any) -> None:
    """`part` is a key of the file, or `quota-N` for task N's. None goes back to the file's value."""
    parts = [*_PARTS, *(f"quota-{task.number}" for task in portal.file_config.tasks)]
    with organizing(portal, actor, f"{part} edited", json.dumps(value, ensure_ascii=False)) as action:
        portal.require_settled()
        if part not in parts:
            raise InputError(f"What can be edited is: {', '.join(parts)}.")
        action.session.execute(delete(RuleEdit).filter_by(part=part))
        if value is not None:
            action.session.add(RuleEdit(part=part, value=value))
        challenge = portal.challenge.with_config(edited_config(portal, action.session))
        require_kept_rules(challenge, action.session)
        portal.change_challenge(challenge)


def announce(portal: Portal, actor: Actor, text: str) -> None:
    with organizing(portal, actor, "announcement", text) as action:
        action.session.get_one(PortalState, 1).announcement = text.strip()
        if text.strip():
            action.session.add(Announcement(at=portal.now(), text=text.strip()))


def announcements(portal: Portal) -> Sequence[Announcement]:
    """The latest comes first."""
    with portal.database.reading() as session:
        return session.scalars(select(Announcement).order_by(Announcement.id.desc())).all()


def remove_announcement(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "announcement removed") as action:
        if not (found := action.session.get(Announcement, number)):
            raise NotAllowed("There is no such announcement.")
        state, action.detail = action.session.get_one(PortalState, 1), found.text
        state.announcement = "" if state.announcement == found.text else state.announcement
        action.session.delete(found)


def pause(portal: Portal, actor: Actor, *, is_paused: bool) -> None:
    """No further run starts. Submissions are still accepted, so that a pause costs nobody a deadline."""
    with organizing(portal, actor, "queue paused" if is_paused else "queue resumed") as action:
        action.session.get_one(PortalState, 1).is_paused = is_paused
    portal.run_queued.send()


def notices(portal: Portal) -> Notices:
    with portal.database.reading() as session:
        state = session.get_one(PortalState, 1)
        return Notices(state.announcement, state.is_paused, list(session.scalars(select(RuleEdit.part))))


def with_edits(config: Config, edits: dict[str, Any]) -> Config:
    plain = config.model_dump() | {part: edits[part] for part in _PARTS if part in edits}
    for task in plain["tasks"]:
        task["quota"] = edits.get(f"quota-{task['number']}", task["quota"])
    try:
        edited = Config.model_validate(plain)
    except ValidationError as error:
        raise InputError(" ".join(f"{describe_problem(one)}." for one in error.errors()[:5])) from None
    # The tasks keep the metrics that were read from the challenge's folder.
    tasks = [
        old.model_copy(update={"quota": new.quota})
        for old, new in zip(config.tasks, edited.tasks, strict=True)
    ]
    return edited.model_copy(update={"tasks": tasks})
