"""Every rule and query takes an `Actor`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import NotAllowed
from portal.context import Portal
from portal.store.tables import Team, User

USER_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,95}"
# No account of the Hub has such an id.
TRY_OUT_PREFIX = "try-out:"
TRY_OUT_ORGANIZER = "organizer"


@dataclass(frozen=True)
class Actor:
    user_id: int | None = None
    name: str = ""
    team_id: int | None = None
    writable_orgs: tuple[str, ...] = ()
    is_organizer: bool = False
    sub: str = ""
    by_key: bool = False
    # A runner is nobody's account.
    is_runner: bool = False

    def is_among(self, names: Sequence[str]) -> bool:
        """`names` are Hub user names or account ids, in lower case."""
        return self.user_id is not None and bool({self.sub.lower(), self.name.lower()}.intersection(names))

    def require_user(self) -> int:
        if self.user_id is None:
            raise NotAllowed("Sign in first.")
        return self.user_id

    def require_organizer(self) -> None:
        if not self.is_organizer:
            fix = " A key needs the rights of one: choose them when you make it, on the Submit tab."
            raise NotAllowed(f"Only organizers can do this.{fix if self.by_key else ''}")

    def require_runner(self) -> None:
        if not self.is_runner:
            raise NotAllowed("This needs a runner's key. Make one under Admin → Queue.")

    def may_write_to(self, repo_id: str) -> bool:
        return repo_id.partition("/")[0].lower() in (self.name.lower(), *self.writable_orgs)


VISITOR = Actor()


def sign_in(portal: Portal, *, sub: str, name: str, writable_orgs: Sequence[str] = ()) -> Actor:
    """Record an identity that the provider has vouched for."""
    with portal.database.transaction() as session:
        user = session.scalar(select(User).where(User.sub == sub))
        if user is None:
            user = User(sub=sub, team=new_team(session, name))
            session.add(user)
        user.name, user.writable_orgs = name, [org.lower() for org in writable_orgs]
        session.flush()
        return actor_of(portal, user)


def find_actor(portal: Portal, sub: str | None) -> Actor:
    if sub is None or (sub.startswith(TRY_OUT_PREFIX) and not portal.mode.try_out):
        return VISITOR
    with portal.database.reading() as session:
        user = session.scalar(select(User).where(User.sub == sub))
        return actor_of(portal, user) if user else VISITOR


def actor_of(portal: Portal, user: User) -> Actor:
    actor = Actor(user.id, user.name, user.team_id, tuple(user.writable_orgs), sub=user.sub)
    if user.sub.startswith(TRY_OUT_PREFIX):
        return replace(actor, is_organizer=user.name == TRY_OUT_ORGANIZER)
    return replace(actor, is_organizer=actor.is_among(portal.settings.organizers))


def new_team(session: Session, name: str) -> Team:
    candidate, number = name, 1
    while session.scalar(select(Team.id).where(Team.name == candidate)):
        number += 1
        candidate = f"{name}-{number}"
    return Team(name=candidate)
