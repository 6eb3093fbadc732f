"""Registering, signing the agreement, and being approved."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from evaluator.challenge.rules import RegistrationRules, in_utc
from evaluator.errors import InputError, NotAllowed
from evaluator.messages import setting
from portal.accounts.actors import Actor
from portal.accounts.audit import changed, organizing
from portal.accounts.notifying import notify
from portal.context import Portal
from portal.store.tables import Agreement, Registration, User

Decision = Literal["approved", "refused"]
WhyRefused = Annotated[str, Field(serialization_alias="obstacle")]


class Contact(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    institution: str = Field(min_length=1, max_length=200)
    country: str = Field(min_length=1, max_length=80)
    email: str = Field(max_length=200)


@dataclass(frozen=True)
class Registrant:
    user: int
    name: str
    team: str
    institution: str
    country: str
    email: str
    registered_at: datetime
    status: str
    # When each version of the agreement was signed.
    signed: dict[str, str]


def register(portal: Portal, actor: Actor, contact: Contact, *, signs: str = "", read: str = "") -> None:
    """`signs` is the agreement's version, and `read` its `digest_of` as shown. Details can be mended."""
    user, rules, now = actor.require_user(), portal.challenge.config.registration, portal.now()
    if rules.mode == "none":
        raise InputError("This challenge has no registration: signing in is enough.")
    name, _, domain = contact.email.rpartition("@")
    if not name or "." not in domain.strip(".") or len(contact.email.split()) > 1:
        raise InputError(f"{contact.email!r} is not an email address.")
    with portal.database.transaction() as session:
        rules = portal.challenge.config.registration
        if signs and (signs != rules.agreement_version or read not in ("", digest_of(rules.agreement))):
            raise InputError("The agreement has changed. Reload the page, and read it again.")
        found = session.get(Registration, user)
        if not found:
            if rules.closes and now >= rules.closes:
                raise InputError(f"Registration closed at {in_utc(rules.closes)}.")
            status = "waiting" if rules.mode == "approval" else "approved"
            found = Registration(user_id=user, registered_at=now, status=status, signed={})
            session.add(found)
        found.institution, found.country, found.email = contact.institution, contact.country, contact.email
        if signs and rules.agreement:
            found.signed = {signs: now.isoformat()} | found.signed
            require_signed_text(session, rules)


def digest_of(agreement: str) -> str:
    return hashlib.sha256(" ".join(agreement.split()).encode()).hexdigest()[:16]


def require_signed_text(session: Session, rules: RegistrationRules) -> None:
    """Keeps the words of a version from its first signature on, and refuses others under that version."""
    if not rules.agreement:
        return
    kept = session.get(Agreement, rules.agreement_version)
    if not kept:
        if any(rules.agreement_version in signed for signed in session.scalars(select(Registration.signed))):
            session.add(Agreement(version=rules.agreement_version, text=rules.agreement))
    elif digest_of(kept.text) != digest_of(rules.agreement):
        raise InputError(
            f"People have signed version {kept.version} of the agreement in other words. Give the new text "
            "a new ",
            setting("agreement_version"),
            ", which they are then asked to sign.",
        )


def why_refused(portal: Portal, session: Session, actor: Actor, *, where: str = "") -> str:
    """What keeps the user from taking part, or nothing."""
    rules, found = portal.challenge.config.registration, session.get(Registration, actor.require_user())
    if rules.mode == "none":
        return ""
    if found is None:
        return f"Register first{where}."
    if found.status == "refused":
        return "The organizers have not accepted your registration."
    if rules.agreement and rules.agreement_version not in found.signed:
        return f"Sign version {rules.agreement_version} of the agreement first{where}."
    if found.status == "waiting" and rules.mode == "approval":
        return "Your registration is waiting for the organizers' approval."
    return ""


def require_registered(portal: Portal, session: Session, actor: Actor) -> None:
    if problem := why_refused(portal, session, actor, where=", on the Team tab"):
        raise NotAllowed(problem)


def own_registration(portal: Portal, actor: Actor) -> Registrant | None:
    with portal.database.reading() as session:
        user = session.get_one(User, actor.require_user())
        return _view(user, user.registration) if user.registration else None


def registrants(portal: Portal, actor: Actor) -> list[Registrant]:
    """Those who wait come first."""
    actor.require_organizer()
    query = select(User, Registration).join(Registration).options(joinedload(User.team))
    with portal.database.reading() as session:
        rows = session.execute(query.order_by(Registration.status != "waiting", Registration.registered_at))
        return [_view(user, registration) for user, registration in rows]


def decide(portal: Portal, actor: Actor, user: int, decision: Decision) -> None:
    with organizing(portal, actor, f"registration {decision}") as action:
        found = action.session.get(Registration, user)
        if not found:
            raise NotAllowed("There is no such registration.")
        if found.status != decision:
            notify(portal, action.session, user, f"The organizers have {decision} your registration.")
        name = action.session.get_one(User, user).name
        found.status, action.detail = decision, changed(f"registration of {name}", found.status, decision)


def _view(user: User, own: Registration) -> Registrant:
    team, contact = user.team.name if user.team else "", (own.institution, own.country, own.email)
    return Registrant(user.id, user.name, team, *contact, own.registered_at, own.status, own.signed)
