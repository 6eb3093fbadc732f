"""Where notices go outside the portal. Every host is one that the organizers have named."""

import re
import secrets
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line
from portal.accounts.registration import require_registered
from portal.context import Portal
from portal.store.tables import Delivery, Destination

# Apprise's services that take their recipient as `to`.
_MAIL_SERVICES = (
    "mailto",
    "mailtos",
    "brevo",
    "mailgun",
    "resend",
    "sendgrid",
    "ses",
    "smtp2go",
    "sparkpost",
)
_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+", re.ASCII)
_HOST = re.compile(r"https?://[a-z0-9.-]+(:\d+)?")


class Kind(StrEnum):
    # The organizers' own: any address of Apprise.
    ORGANIZERS = "organizers"
    # What sends participants' mail, and where their webhooks may be.
    MAIL_SERVER = "mail_server"
    HOST = "host"
    # A participant's.
    MAIL = "mail"
    WEBHOOK = "webhook"


@dataclass(frozen=True)
class DestinationView:
    id: int
    kind: str
    # Without its secrets.
    shown: str
    problem: str
    # An email address gets no notice until its owner has entered the code that it was sent.
    is_confirmed: bool


@dataclass(frozen=True)
class Destinations:
    own: list[DestinationView]
    sends_mail: bool
    hosts: list[str]


def destinations(portal: Portal, actor: Actor) -> Destinations:
    owners = (actor.require_user(), None) if actor.is_organizer else (actor.require_user(),)
    with portal.database.reading() as session:
        found = [
            destination
            for owner in owners
            for destination in session.scalars(select(Destination).filter_by(user_id=owner))
        ]
        own = [
            DestinationView(
                destination.id,
                destination.kind,
                _shown(destination),
                destination.problem,
                not destination.code,
            )
            for destination in found
        ]
        return Destinations(own, bool(addresses(session, Kind.MAIL_SERVER)), addresses(session, Kind.HOST))


def add_destination(portal: Portal, actor: Actor, kind: Kind, address: str) -> None:
    """It replaces an earlier mail server, or the user's earlier one of its kind."""
    is_own, address = kind in (Kind.MAIL, Kind.WEBHOOK), address.strip()
    owner = actor.require_user() if is_own else None
    if not is_own:
        actor.require_organizer()
        address = _checked_service(portal, kind, address)
    with portal.database.transaction() as session:
        if is_own and not actor.is_organizer:
            require_registered(portal, session, actor)
        if is_own and (problem := why_unusable(session, kind, address)):
            raise InputError(problem)
        if kind == Kind.MAIL:
            # Each sends a code, to an address that may be a stranger's.
            portal.rates.count("5/day", "email addresses", owner)
        for old in session.scalars(select(Destination).filter_by(user_id=owner, kind=kind)).all():
            if old.address == address or kind not in (Kind.ORGANIZERS, Kind.HOST):
                _remove(session, old)
        code = f"{secrets.randbelow(10**8):08}" if kind == Kind.MAIL else ""
        new = Destination(user_id=owner, kind=kind, address=address, code=code)
        session.add(new)
        if not is_own:
            add_line(portal, session, actor, "destination added", _shown(new))


def confirm_destination(portal: Portal, actor: Actor, number: int, code: str) -> None:
    user = actor.require_user()
    portal.rates.count("10/hour", "codes", user)
    with portal.database.transaction() as session:
        found = session.get(Destination, number)
        if not found or found.user_id != user:
            raise NotAllowed("You have no such destination.")
        if found.code and not secrets.compare_digest(code.strip().encode(), found.code.encode()):
            raise InputError(f"That is not the code that was sent to {found.address}.")
        found.code = ""


def remove_destination(portal: Portal, actor: Actor, number: int) -> None:
    with portal.database.transaction() as session:
        found, user = session.get(Destination, number), actor.require_user()
        if not found or not (found.user_id == user or (found.user_id is None and actor.is_organizer)):
            raise NotAllowed("You have no such destination.")
        if found.user_id is None:
            add_line(portal, session, actor, "destination removed", _shown(found))
        _remove(session, found)


def why_unusable(session: Session, kind: str, address: str) -> str:
    """Of a participant's. It is asked again before each notice, since organizers can take a host away."""
    if kind == Kind.MAIL:
        if not addresses(session, Kind.MAIL_SERVER):
            return "This portal sends no mail."
        return "" if _ADDRESS.fullmatch(address) else f"{address[:100]!r} is not an email address."
    hosts = addresses(session, Kind.HOST)
    if any(re.fullmatch(rf"{re.escape(host)}/[!-~]*", address) for host in hosts):
        return ""
    return f"A webhook must be at one of: {', '.join(hosts)}." if hosts else "This portal calls no webhooks."


def addresses(session: Session, kind: Kind) -> list[str]:
    return list(session.scalars(select(Destination.address).filter_by(kind=kind)))


def service(address: str) -> Any:
    """None if Apprise cannot read the address."""
    from apprise import Apprise

    return Apprise.instantiate(address)


def mail_service(server: str, recipient: str) -> Any:
    """Apprise would split an address such as sean.o'brien@… into a name and another address."""
    sender = service(f"{server}{'&' if '?' in server else '?'}to=someone@example.org")
    if not sender or not sender.targets:
        return None
    # Some services keep a name beside each address.
    sender.targets = [(False, recipient) if isinstance(sender.targets[-1], tuple) else recipient]
    return sender


def _checked_service(portal: Portal, kind: Kind, address: str) -> str:
    scheme = address.partition("://")[0].lower()
    if kind == Kind.HOST:
        address = address.lower().rstrip("/")
        if not _HOST.fullmatch(address):
            raise InputError("Give the host alone, such as https://hooks.slack.com.")
    elif kind == Kind.MAIL_SERVER and scheme not in _MAIL_SERVICES:
        raise InputError(f"A mail server's address starts with one of: {', '.join(_MAIL_SERVICES)}.")
    elif not (mail_service(address, "someone@example.org") if kind == Kind.MAIL_SERVER else service(address)):
        raise InputError(
            "Apprise cannot read this address. An example: mailtos://user:password@smtp.example.org"
        )
    if portal.settings.space_host and scheme in ("mailto", "mailtos"):
        raise InputError(f"A Space reaches no mail server. Use one of: {', '.join(_MAIL_SERVICES[2:])}.")
    return address


def _shown(destination: Destination) -> str:
    """A token can be in any part of an address but its scheme."""
    if destination.kind in (Kind.MAIL, Kind.HOST):
        return destination.address
    scheme, _, rest = destination.address.partition("://")
    has_host = scheme in ("http", "https", "mailto", "mailtos", "json", "jsons")
    host = re.split(r"[/?]", rest)[0].rpartition("@")[2] if has_host and rest.count("@") < 2 else ""
    return f"{scheme}://{host if _HOST.fullmatch(f'http://{host}') else ''}/…"


def _remove(session: Session, destination: Destination) -> None:
    session.execute(delete(Delivery).filter_by(destination_id=destination.id))
    session.delete(destination)
