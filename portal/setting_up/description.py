"""Editing `challenge.toml` itself. Its comments and layout stay."""

import hashlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from pydantic import ValidationError
from sqlalchemy import select

from evaluator.benchmarks import PRESETS
from evaluator.challenge.config import Config, config_error
from evaluator.challenge.folder import Challenge
from evaluator.challenge.metric_tables import MetricTable
from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.metrics.judging.judge import RUBRICS
from evaluator.repos import REPO_ID
from evaluator.scoring.readiness import check_challenge
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line
from portal.context import Portal
from portal.setting_up.folder import at_workbench, reopen
from portal.setting_up.presets import preset_with_own_parts
from portal.setting_up.rule_changes import rule_changes
from portal.setting_up.rule_edits import read_document, save_text
from portal.setting_up.task_edits import TaskEdit, apply_edit
from portal.store.tables import Submission
from portal.submissions.renaming import under_running_names
from portal.submissions.rules import require_kept_rules


def file_text(portal: Portal, actor: Actor) -> str:
    actor.require_organizer()
    return tomlkit.dumps(read_document(portal))


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def replace_text(portal: Portal, actor: Actor, text: str, *, seen: str) -> None:
    with at_workbench(portal, actor):
        if seen != digest_of(file_text(portal, actor)):
            raise InputError(
                "The challenge has changed since this page was loaded. Copy your edits, and reload it."
            )
        _save(portal, actor, text, "the whole file")


def start_from(portal: Portal, actor: Actor, preset: str) -> None:
    with at_workbench(portal, actor):
        if preset not in PRESETS:
            raise InputError(f"{preset[:60]!r} is not one of {', '.join(PRESETS)}.")
        if portal.challenge.stored():
            raise InputError(
                "A preset replaces the tasks, so it is only for a challenge that has no data yet."
            )
        text = preset_with_own_parts(preset, read_document(portal))
        _save(portal, actor, text, f"the preset {preset}", is_ours=True)


def rename(portal: Portal, actor: Actor, name: str) -> None:
    with at_workbench(portal, actor):
        document = read_document(portal)
        document["name"] = name.strip()
        _save(portal, actor, tomlkit.dumps(document), f"its name, to {name}")


def edit_task(portal: Portal, actor: Actor, edit: TaskEdit) -> None:
    """A number that no task has adds one."""
    with at_workbench(portal, actor):
        document = read_document(portal)
        tasks = document["tasks"]
        if all(task["number"] != edit.number for task in tasks):
            tasks.append({"number": edit.number})
        task = next(task for task in tasks if task["number"] == edit.number)
        if "track_of" in task:
            raise InputError(f"Task {edit.number} is a track, and takes these from task {task['track_of']}.")
        before = next((old for old in portal.challenge.config.tasks if old.number == edit.number), None)
        apply_edit(edit, task, before)
        _save(portal, actor, tomlkit.dumps(document), f"task {edit.number}")


def remove_task(portal: Portal, actor: Actor, number: int) -> None:
    """Its imported splits stay in the folder."""
    with at_workbench(portal, actor):
        document = read_document(portal)
        numbers = [task["number"] for task in document["tasks"]]
        if number not in numbers:
            raise InputError(f"There is no task {number}.")
        if numbers == [number]:
            raise InputError("A challenge needs a task. Change this one, or add another first.")
        del document["tasks"][numbers.index(number)]
        _save(portal, actor, tomlkit.dumps(document), f"task {number}, removed")


def _save(portal: Portal, actor: Actor, text: str, what: str, *, is_ours: bool = False) -> None:
    folder = portal.challenge.folder
    # Without the folder, nothing that it names is read yet.
    if not is_ours and (new := set(_reaches(_parsed(text, None))) - set(_reaches(portal.challenge.config))):
        raise InputError(f"{min(new)} can be set only in the file on the server, not from the browser.")
    config = _parsed(text, folder)
    _require_fitting_metrics(portal.challenge.config, config)
    with portal.database.reading() as session:
        challenge = Challenge(folder, config)
        _require_same_tasks(portal, challenge, set(session.scalars(select(Submission.task).distinct())))
    if config.name != portal.challenge.config.name and portal.backups and not portal.settings.space_host:
        raise InputError("The storage knows this challenge by its name, so that has to stay.")
    check_challenge(challenge)
    # The new rules hold from their check on, or an entry could still arrive in a phase that is gone.
    rules, before = (
        {
            "phases": under_running_names(config, portal.challenge.config),
            "registration": challenge.config.registration,
        },
        portal.challenge,
    )
    with portal.database.transaction() as session:
        require_kept_rules(challenge, session)
        portal.change_challenge(before.with_config(before.config.model_copy(update=rules)))
    try:
        save_text(portal, text)
    except Exception:
        portal.challenge = portal.challenge.with_config(before.config)
        raise
    with portal.database.transaction() as session:
        add_line(
            portal, session, actor, "challenge file changed", f"{what}\n{rule_changes(before.config, config)}"
        )
    reopen(portal)


def _require_same_tasks(portal: Portal, challenge: Challenge, entered: set[int]) -> None:
    tasks = {task.number: task for task in challenge.config.tasks}
    for old in portal.challenge.config.tasks:
        number = old.number
        new = tasks.get(number)
        if (number in entered or (new and portal.challenge.stored(number))) and (
            not new or new.kind != old.kind
        ):
            raise InputError(f"Task {number} has data or submissions, so it must stay, and keep its kind.")
        if new and not portal.challenge.lacks(number) and (problem := challenge.lacks(number)):
            raise InputError(f"That would close the task. {problem.partition('. ')[0]}: import one first.")
        if new and "train" in set(new.downloads) - set(old.downloads):
            challenge.require_media(
                name for item in challenge.items(number, Split.TRAIN) for name in item.files
            )


def _require_fitting_metrics(before: Config, after: Config) -> None:
    """A file may list a metric that never has a value, as long as another ranks. No edit adds one."""
    listed = {(task.number, task.kind, metric.name) for task in before.tasks for metric in task.scorers}
    for task in after.tasks:
        for metric in task.scorers:
            if not task.can_measure(metric) and (task.number, task.kind, metric.name) not in listed:
                raise InputError(f"Task {task.number}: {task.why_unfit(metric)}.")


def _parsed(text: str, folder: Path | None) -> Config:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid TOML: {error}.") from None
    try:
        return Config.model_validate(document, context=folder)
    except ValidationError as error:
        raise config_error(error, document) from None


def _reaches(config: Config) -> Iterator[str]:
    """What would have the portal run a file, read one of its own, or send a secret somewhere."""
    for task in config.tasks:
        models = [task.encoder, *(table.model for table in task.metric_tables if table.id == "bertscore")]
        for model in filter(None, models):
            is_on_hub = re.fullmatch(rf"{REPO_ID}(@\w+)?", model) and not model.startswith(
                ("state/", "data/", ".")
            )
            yield from () if is_on_hub else [f"The model folder {model}"]
        if task.tools:
            yield f"The tools in {task.tools}"
        for table in task.metric_tables:
            if table.family == "own":
                yield f"The own metric {table.id}"
            if table.rubric not in RUBRICS:
                yield f"The rubric {table.rubric}"
            if table.key_variable != MetricTable.model_fields["key_variable"].default or table.url:
                yield f"A judge at {table.url} with the key in {table.key_variable}"
