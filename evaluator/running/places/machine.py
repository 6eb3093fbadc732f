"""What a runner has: a cache folder, the Hub, and a sandbox that has passed its self-test or not."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.running.log import Log
from evaluator.running.sandboxes.bubblewrap import Bubblewrap, NoSandbox, Sandbox, private_folder
from evaluator.running.sandboxes.command import Command, Ended
from evaluator.running.sandboxes.selftest import find_problem


class Cluster(Protocol):
    """Other machines, which share this one's folders and choose a command's GPUs themselves."""

    has_gpus: bool
    is_online: bool

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended: ...


@dataclass(frozen=True)
class Machine:
    folder: Path
    hub: Hub
    sandbox: Sandbox
    # Why outside code may not run here; None when it may.
    problem: str | None
    # Repos that ship with the product, and so may run without a sandbox.
    trusted: Collection[str] = ()
    cluster: Cluster | None = None

    @classmethod
    def examine(
        cls, folder: Path, hub: Hub, *, secret_folders: Sequence[Path] = (), trusted: Collection[str] = ()
    ) -> Self:
        folder = private_folder(folder.resolve())
        sandbox = Bubblewrap(folder / "etc", secret_folders=[folder, *secret_folders])
        return cls(folder, hub, sandbox, find_problem(sandbox, folder, secret_folders), trusted)

    @property
    def inputs(self) -> Path:
        return private_folder(self.folder / "inputs")

    def sandbox_for(self, repo_id: str) -> Sandbox:
        if self.problem is None:
            return self.sandbox
        if repo_id in self.trusted:
            return NoSandbox()
        raise Failed(Reason.SANDBOX_UNAVAILABLE, self.problem)
