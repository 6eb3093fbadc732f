"""A task's tools on its sample's rows: for the trial at a start, and for participants' own checks."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_sample
from evaluator.errors import InputError
from evaluator.running.job import Tools
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.tools.arguments import Schema
from evaluator.running.tools.process import ToolFailed, ToolProcess, ToolSetup
from evaluator.running.tools.setting_up import install_tools, sandbox_for_tools

_TRIED_ROWS = 8
# A process takes calls for so long, and then ends by itself, so that an idle portal keeps none.
_SERVING_SECONDS = 300
_MADE_UP = {"string": "example", "integer": 1, "number": 1.0, "boolean": True, "array": [], "object": {}}


def describe_tools(task: Task) -> Tools | None:
    if not task.tools:
        return None
    if task.toolbox is None:
        return Tools(checksum="", file="", steps=task.tool_steps)
    box = task.toolbox
    return Tools(checksum=box.checksum, file=box.file, requirements=box.requirements, steps=task.tool_steps)


class SampleTools:
    """An index is that of the sample's inputs. Any thread may call."""

    def __init__(self, challenge: Challenge, task: Task, machine: Machine) -> None:
        """Raises `InputError` if the tools cannot be loaded."""
        tools, sample = describe_tools(task), plan_sample(challenge, task, machine.inputs)
        assert tools and task.toolbox
        self._task, self._machine = task, machine
        self.keys = [key for key, _ in sample.asked]
        self._lock, self._held = threading.Lock(), ExitStack()
        self._process: ToolProcess | None = None
        self._started = 0.0
        try:
            self._setup = ToolSetup(
                folder=task.toolbox.lay_out(machine.inputs),
                file=tools.file,
                environment=install_tools(machine, tools, challenge.config.allowed_hosts, threading.Event()),
                inputs=sample.lay_out(),
                image_ids=sample.image_ids,
                limits=task.limits,
            )
            self.schemas: list[Schema] = self._running().schemas
        except ToolFailed as error:
            self.close()
            raise InputError(self._explained(error)) from None

    def call(self, index: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            return self._running().call(index, name, arguments)

    def close(self) -> None:
        """A later call starts the tools again."""
        with self._lock:
            self._held.close()
            self._process = None

    def try_out(self) -> Iterator[str]:
        """Calls each tool. A failure raises, or yields a warning if we had to make an argument up."""
        for function in (schema["function"] for schema in self.schemas):
            name, parameters = function["name"], function["parameters"]
            needed = {key: parameters["properties"][key] for key in parameters["required"]}
            arguments = {key: own.get("enum", [_MADE_UP[own["type"]]])[0] for key, own in needed.items()}
            is_made_up, results = not all("enum" in own for own in needed.values()), []
            for index, key in enumerate(self.keys[:_TRIED_ROWS]):
                try:
                    results.append(self.call(index, name, arguments))
                except ToolFailed as error:
                    problem = self._explained(error, f" It was called on the row {key} with {arguments}.")
                    if not is_made_up:
                        raise InputError(problem) from None
                    yield f'{problem} An agent may pass anything: return {{"error": ...}} for such a call.'
                    break
            if not is_made_up and all("error" in result for result in results):
                yield (
                    f"Task {self._task.number}: the tool {name} gives only errors on the sample, such as "
                    f"{str(results[0]['error'])[:200]!r} for the image_id {self._setup.image_ids[0]!r}."
                )

    def _explained(self, error: ToolFailed, call: str = "") -> str:
        message = f"Task {self._task.number}, {self._task.tools}: {error.failure.detail}{call} {error.cause}"
        if "No module named" in error.cause:
            message += f" List its package in {Path(self._task.tools).with_name('requirements.txt')}."
        return message.strip()

    def _running(self) -> ToolProcess:
        if self._process and self._process.is_alive and time.monotonic() < self._started + _SERVING_SECONDS:
            return self._process
        self._held.close()
        self._process, self._started = None, time.monotonic()
        scratch = Path(self._held.enter_context(tempfile.TemporaryDirectory(dir=self._machine.inputs)))
        scratch.chmod(0o755)
        seconds, sandbox = (
            _SERVING_SECONDS + 2 * self._task.limits.tool_seconds,
            sandbox_for_tools(self._machine),
        )
        process = self._held.enter_context(ToolProcess(self._setup, sandbox, scratch, Log(8192), seconds))
        self._process = process
        return process
