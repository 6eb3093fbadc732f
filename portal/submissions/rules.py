"""Edits of the challenge's rules. They are kept in the database, and win over `challenge.toml`."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select

from evaluator.challenge.config import Config, describe_problem
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.store.edits import edited, set_edit
from portal.store.tables import Submission
from portal.submissions.admission import NO_PHASE

_PARTS = ("about", "shared_models", "registration", "phases")


@dataclass(frozen=True)
class Notices:
    announcement: str
    is_paused: bool
    # The parts of `challenge.toml` that are overridden.
    edited: list[str]


def apply_edits(portal: Portal) -> None:
    """At start-up."""
    with portal.database.reading() as session:
        for task in portal.file_config.tasks:
            corrections = edited(session, f"corrections/{task.number}", {})
            portal.challenge = portal.challenge.corrected(task.number, corrections)
        portal.challenge.config = _with(portal.file_config, edited(session, "rules", {}))


def edit_rules(portal: Portal, actor: Actor, part: str, value: Any) -> None:
    """`part` is a key of the file, or `quota-N` for task N's. None goes back to the file's value."""
    parts = [*_PARTS, *(f"quota-{task.number}" for task in portal.file_config.tasks)]
    with organizing(portal, actor, f"{part} edited", json.dumps(value, ensure_ascii=False)) as action:
        if part not in parts:
            raise InputError(f"What can be edited is: {', '.join(parts)}.")
        edits = {
            k: v for k, v in (edited(action.session, "rules", {}) | {part: value}).items() if v is not None
        }
        config = _with(portal.file_config, edits)
        used = set(action.session.scalars(select(Submission.phase).distinct()))
        before, after = ({phase.name for phase in one.phases} for one in (portal.challenge.config, config))
        if lost := (used & before) - after - {NO_PHASE}:
            raise InputError(f"The phase {min(lost)} has submissions, so it must keep its name.")
        set_edit(action.session, "rules", edits)
        # This refuses half a character, before the edit takes effect.
        action.detail.encode()
        portal.challenge.config = config


def announce(portal: Portal, actor: Actor, text: str) -> None:
    with organizing(portal, actor, "announcement", text) as action:
        set_edit(action.session, "announcement", text.strip())


def pause(portal: Portal, actor: Actor, *, is_paused: bool) -> None:
    """No further run starts. Submissions are still accepted, so that a pause costs nobody a deadline."""
    with organizing(portal, actor, "queue paused" if is_paused else "queue resumed") as action:
        set_edit(action.session, "paused", is_paused)
    portal.run_queued.send()


def notices(portal: Portal) -> Notices:
    with portal.database.reading() as session:
        return Notices(
            edited(session, "announcement", ""),
            edited(session, "paused", False),
            list(edited(session, "rules", {})),
        )


def _with(config: Config, edits: dict[str, Any]) -> Config:
    plain = config.model_dump() | {part: edits[part] for part in _PARTS if part in edits}
    for task in plain["tasks"]:
        task["quota"] = edits.get(f"quota-{task['number']}", task["quota"])
    try:
        return Config.model_validate(plain)
    except ValidationError as error:
        raise InputError(" ".join(f"{describe_problem(one)}." for one in error.errors()[:5])) from None
