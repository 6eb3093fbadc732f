"""Makes tools ready on a machine that runs no script, as the portal's does for an endpoint."""

import threading
from collections.abc import Sequence
from pathlib import Path

from evaluator.errors import Failed
from evaluator.running.environments.installer import Installer
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.job import Tools
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.sandboxes.base import NoSandbox, Sandbox
from evaluator.running.tools.process import ToolFailed


def sandbox_for_tools(machine: Machine) -> Sandbox:
    """They are the organizers' own code, so they may run where there is none."""
    return NoSandbox() if machine.problem else machine.sandbox


def install_tools(machine: Machine, tools: Tools, hosts: Sequence[str], stop: threading.Event) -> Path | None:
    log = Log(8192)
    installer = Installer(machine.folder, sandbox_for_tools(machine), TorchBuild(), log, stop)
    try:
        return installer.for_tools(tools.requirements, hosts)
    except Failed as error:
        if stop.is_set():
            raise
        raise ToolFailed(error.failure.detail, log.text()[-1500:]) from None
