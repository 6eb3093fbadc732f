"""Final results. A release is the only way by which a private score reaches anyone but an organizer."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.model import Leaderboard
from portal.store.tables import Release

BOARD = TypeAdapter(Leaderboard)


@dataclass(frozen=True)
class Released:
    number: int
    created_at: datetime
    # Why it corrects the one before.
    reason: str
    board: Leaderboard


@dataclass(frozen=True)
class Preview:
    board: Leaderboard
    # Releasing names it, so that nothing is released unseen.
    digest: str
    # Teams whose final entries have no score on the final split as it is now.
    unscored: list[str]
    number: int
    # Whether the latest release says the same.
    is_released: bool


def digest_of(board: Leaderboard) -> str:
    """Without what teams can edit, or one of them could keep a release from ever matching its preview."""
    facts = [
        (row.submission, row.run, row.rank, sorted(row.scores.items()))
        for row in (*board.rows, *board.baselines)
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def publish(portal: Portal, actor: Actor, preview: Preview, reason: str) -> int:
    task, number, reason = preview.board.task, preview.number, reason.strip()
    with organizing(
        portal, actor, "results released", f"task {task}, release {number}. {reason}".strip()
    ) as action:
        latest = action.session.scalar(select(func.max(Release.number)).where(Release.task == task)) or 0
        if not preview.board.rows:
            raise InputError("No team has a score to release.")
        if latest + 1 != number:
            raise InputError(f"Release {latest} has just been made.")
        if latest and not reason:
            raise InputError(f"This corrects release {latest}. Give the reason, which is published with it.")
        board = BOARD.dump_python(preview.board, mode="json")
        action.session.add(
            Release(task=task, number=number, created_at=portal.now(), reason=reason, board=board)
        )
    return number


def stored_releases(session: Session, task: int) -> list[Released]:
    found = session.scalars(select(Release).where(Release.task == task).order_by(Release.number))
    return [
        Released(one.number, one.created_at, one.reason, BOARD.validate_python(one.board)) for one in found
    ]
