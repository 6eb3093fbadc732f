"""Edits under Rules. `challenge.toml` is the one source of the rules, so each is written into it at once.

An edit is first committed to the database, and stays there until the file keeps it safe. The file does not
where it cannot be written, or where a lost disk would bring an older copy back. Such a file names its edits
in a comment, so that a later change by hand is not taken for an older copy.
"""

import logging
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from evaluator.challenge.config import FILE_NAME, Config, config_error
from evaluator.challenge.folder import Challenge
from evaluator.errors import AlreadyReleased, InputError, MedVQAError
from evaluator.messages import setting
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.setting_up.folder import reopen, write_file
from portal.setting_up.phase_edits import completed_phases
from portal.setting_up.rule_changes import rule_changes
from portal.store.tables import RuleEdit
from portal.submissions.renaming import names_in_use, under_running_names
from portal.submissions.rounds import released_phases
from portal.submissions.rules import require_kept_rules

PARTS = ("about", "shared_models", "registration", "phases", "hands_out_questions")
_NOTE = "# Keep this line. By it the portal knows that this file has its latest edits:"
_NOTE_LINE = re.compile(rf"^{re.escape(_NOTE)}(.*)\n?", re.MULTILINE)
_TABLE_START = re.compile(r"^(?=[ \t]*\[\[? *\w)", re.MULTILINE)
_logger = logging.getLogger(__name__)


def edit_rules(portal: Portal, actor: Actor, part: str, value: Any, *, after_release: bool = False) -> None:
    """`part` is a key of the file, or `quota-N` for task N's."""
    actor.require_organizer()
    parts = [*PARTS, *(f"quota-{task.number}" for task in portal.challenge.config.tasks)]
    if part not in parts:
        raise InputError(f"What can be edited is: {', '.join(parts)}.")
    if value is None:
        raise InputError(
            setting(part),
            " needs a value. Edits are saved in the challenge file, so it has no other to go back to.",
        )
    with portal.import_draft.lock:
        portal.require_settled()
        with organizing(portal, actor, f"{part.partition('-')[0].replace('_', ' ')} edited") as action:
            session, running = action.session, portal.challenge.config
            if part == "phases":
                value = completed_phases(value, running, names_in_use(portal.challenge, session))
            edit = RuleEdit(part=part, value=value)
            saved = with_edits(running, [edit])
            require_kept_rules(portal.challenge.with_config(saved), session, is_form=True)
            action.detail = rule_changes(running, saved)
            phases = under_running_names(saved, running)
            challenge = portal.challenge.with_config(saved.model_copy(update={"phases": phases}))
            if not after_release:
                _require_released_phases_closed(portal, session, challenge)
            session.execute(delete(RuleEdit).filter_by(part=part))
            session.add(edit)
            portal.change_challenge(challenge)
        write_edits(portal)
        if phases != saved.phases:
            reopen(portal)


def write_edits(portal: Portal) -> None:
    """Those that the file lacks. Where that fails they still hold, and the next start tries again."""
    with portal.database.reading() as session:
        if not session.scalar(select(RuleEdit.part).limit(1)):
            return
    try:
        save_text(portal, tomlkit.dumps(read_document(portal)))
    except (OSError, MedVQAError) as error:
        _logger.warning(
            "Edited rules are kept in the database, since %s cannot be written: %s", FILE_NAME, error
        )


def read_document(portal: Portal) -> Any:
    """The challenge file with every edit in it. Its comments and layout stay."""
    text = _file_text(portal)
    try:
        document: Any = tomlkit.parse(_in_order(_NOTE_LINE.sub("", text)))
    except ValueError as error:
        raise InputError(
            f"The challenge file has been changed by hand, and is not valid TOML: {error}."
        ) from None
    with portal.database.reading() as session:
        for edit in _lacking_edits(session, text):
            if edit.part in PARTS:
                set_key(document, edit.part, _without_nulls(edit.value))
            for task in document.get("tasks", ()):
                if edit.part == f"quota-{task.get('number')}":
                    set_key(task, "quota", edit.value)
    return document


def set_key(table: Any, key: str, value: Any) -> None:
    """tomlkit writes invalid TOML where a new table takes the place of dotted keys, so those go first."""
    if isinstance(value, dict):
        table.pop(key, None)
    table[key] = value


def save_text(portal: Portal, text: str) -> None:
    """`text` is made from `read_document`, under the workbench's lock, and so has every edit."""
    # The storage holds this portal's database, but not its folder.
    may_be_lost = portal.backups is not None and portal.mode.challenge_storage is None
    with portal.database.reading() as session:
        tags = list(session.scalars(select(RuleEdit.tag)))
    if may_be_lost and tags:
        text = f"{_NOTE} {' '.join(tags)}\n{text}"
    if text != _file_text(portal):
        write_file(portal, FILE_NAME, text.encode())
    if not may_be_lost:
        with portal.database.transaction() as session:
            session.execute(delete(RuleEdit))


def edited_config(portal: Portal, session: Session) -> Config:
    """The challenge's, with the edits that its file lacks."""
    return with_edits(portal.challenge.config, _lacking_edits(session, _file_text(portal)))


def with_edits(config: Config, edits: Sequence[RuleEdit]) -> Config:
    values = {edit.part: edit.value for edit in edits}
    plain = config.model_dump() | {part: values[part] for part in PARTS if part in values}
    for task, old in zip(plain["tasks"], config.tasks, strict=True):
        # A track follows its task, as it will once the file is read again.
        is_inherited = old.quota == config.task(old.main_number).quota
        usual = values.get(f"quota-{old.main_number}", task["quota"]) if is_inherited else task["quota"]
        task["quota"] = values.get(f"quota-{old.number}", usual)
    try:
        edited = Config.model_validate(plain)
    except ValidationError as error:
        raise config_error(error, plain) from None
    # The tasks keep the metrics that were read from the challenge's folder.
    tasks = [
        old.model_copy(update={"quota": new.quota})
        for old, new in zip(config.tasks, edited.tasks, strict=True)
    ]
    return edited.model_copy(update={"tasks": tasks})


def _in_order(text: str) -> str:
    """With all tables of one key together. tomlkit cannot read a `[tasks.quota]` after `[[phases]]`."""
    head, *tables = _TABLE_START.split(text if text.endswith("\n") else f"{text}\n")
    by_key: dict[str, list[str]] = {}
    for table in tables:
        by_key.setdefault(re.findall(r"\w+", table)[0], []).append(table)
    ordered = head + "".join(table for group in by_key.values() for table in group)
    # What looks like a table's start may stand inside a long text.
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(ordered) == tomllib.loads(text):
            return ordered
    return text


def _file_text(portal: Portal) -> str:
    return (portal.challenge.folder / FILE_NAME).read_text("utf-8-sig")


def _lacking_edits(session: Session, text: str) -> list[RuleEdit]:
    note = _NOTE_LINE.search(text)
    written = note[1].split() if note else []
    return list(session.scalars(select(RuleEdit).where(RuleEdit.tag.not_in(written))))


def _require_released_phases_closed(portal: Portal, session: Session, edited: Challenge) -> None:
    now, released = portal.now(), released_phases(portal.challenge, session)
    closed = {phase.name for phase in portal.challenge.config.phases if phase.closes and phase.closes <= now}
    for phase in edited.config.phases:
        if phase.name in released & closed and (phase.closes is None or now < phase.closes):
            raise AlreadyReleased(
                f"The results of {phase.name} are released. The teams have seen them, and could submit again."
            )


def _without_nulls(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value]
    return value
