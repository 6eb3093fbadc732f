"""The tools on the sample's rows: their trial at a start, and the calls of participants' own checks."""

import logging
from contextlib import closing
from typing import Any

from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from evaluator.running.machine import Machine
from evaluator.running.tools.arguments import Schema, WrongCall, checked_arguments, is_too_deep
from evaluator.running.tools.process import ToolFailed
from evaluator.sample_tools import SampleTools
from portal.accounts.actors import Actor
from portal.accounts.registration import require_registered
from portal.context import Portal

_logger = logging.getLogger(__name__)


def try_tools(portal: Portal, machine: Machine) -> None:
    """Raises `InputError` for tools that cannot work."""
    for task in portal.challenge.ready_tasks:
        if task.tools and task.runs_jobs:
            with closing(SampleTools(portal.challenge, task, machine)) as tools:
                for warning in tools.try_out():
                    _logger.warning("%s", warning)
            portal.sample_tools[task.number] = tools


def tool_schemas(portal: Portal, task: int) -> list[Schema]:
    return _tools_of(portal, task).schemas


def call_on_sample(
    portal: Portal, actor: Actor, task: int, *, position: int, name: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    """`position` is the row's in the sample's zip file. No other row can be named."""
    if not actor.is_organizer:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    tools, sample = _tools_of(portal, task), portal.challenge.items(task, Split.SAMPLE)
    if position >= len(sample):
        raise InputError(f"The sample has {len(sample):,} rows.")
    if is_too_deep(arguments):
        raise InputError("The arguments are nested too deeply.")
    try:
        checked = checked_arguments(tools.schemas, name, arguments)
        return tools.call(tools.keys.index(sample[position].key), name, checked)
    except WrongCall as error:
        return {"error": str(error)}
    except ToolFailed as error:
        _logger.error("On the sample of task %d: %s %s", task, error.failure.detail, error.cause)
        raise InputError(
            f"{error.failure.detail} That is the organizers' fault, so please tell them."
        ) from None


def _tools_of(portal: Portal, task: int) -> SampleTools:
    if task not in portal.sample_tools:
        raise NotAllowed(f"Task {task} has no tools.")
    return portal.sample_tools[task]
