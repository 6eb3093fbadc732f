"""The log of what organizers did. An action and its line are one transaction."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.rules import in_utc
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import AuditEntry


@dataclass
class Action:
    session: Session
    detail: str


@dataclass(frozen=True)
class AuditLine:
    id: int
    at: datetime
    organizer: str
    action: str
    detail: str


@contextmanager
def organizing(portal: Portal, actor: Actor, name: str, detail: str = "") -> Iterator[Action]:
    """The transaction of an organizer's action, which may fill in the detail as it goes."""
    actor.require_organizer()
    with portal.database.transaction() as session:
        action = Action(session, detail)
        yield action
        add_line(portal, session, actor, name, action.detail)
    portal.signals.results_changed.send()


def add_line(portal: Portal, session: Session, actor: Actor, name: str, detail: str) -> None:
    session.add(AuditEntry(at=portal.now(), organizer=actor.name, action=name, detail=detail))


def note_reading(portal: Portal, actor: Actor, name: str, detail: str) -> None:
    """For hidden data that leaves the portal."""
    actor.require_organizer()
    with portal.database.transaction() as session:
        add_line(portal, session, actor, name, detail)


def changed(what: str, old: object, new: object) -> str:
    """As in: Team size: from 8 to 4."""
    return f"{what[:1].upper()}{what[1:]}: from {_value(old)} to {_value(new)}."


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [changed(what, old[what], new[what]) for what in old if old[what] != new[what]]


def _value(value: object) -> str:
    if isinstance(value, datetime):
        return in_utc(value)
    if value is None or value == "":
        return "none"
    return f"“{value}”" if isinstance(value, str) else readable(value)


def readable(detail: object) -> str:
    """A value in words. The log of an earlier version holds edits as JSON."""
    if isinstance(detail, str) and detail.startswith(("{", "[", '"', "null")):
        with suppress(ValueError):
            detail = json.loads(str(detail))
    if isinstance(detail, dict):
        return ", ".join(f"{name.replace('_', ' ')}: {readable(value)}" for name, value in detail.items())
    if isinstance(detail, list):
        return "; ".join(map(readable, detail)) or "none"
    return ("no", "yes")[detail] if isinstance(detail, bool) else "not set" if detail is None else str(detail)


def audit_log(portal: Portal, actor: Actor, most: int | None = None) -> list[AuditLine]:
    """The latest comes first."""
    actor.require_organizer()
    with portal.database.reading() as session:
        lines = session.scalars(select(AuditEntry).order_by(AuditEntry.id.desc()).limit(most))
        return [AuditLine(line.id, line.at, line.organizer, line.action, line.detail) for line in lines]
