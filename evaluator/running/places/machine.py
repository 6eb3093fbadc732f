"""What a runner has: a cache folder, the Hub, and a sandbox that has passed its self-test or not."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.running.environments.installer import Torch
from evaluator.running.log import Log
from evaluator.running.page_cache import PageCache
from evaluator.running.sandboxes.base import NoSandbox, Sandbox, private_folder
from evaluator.running.sandboxes.command import Command, Ended
from evaluator.running.sandboxes.selftest import choose_sandbox


class Cluster(Protocol):
    """Other machines, which share this one's folders and choose a command's GPUs themselves."""

    has_gpus: bool
    is_online: bool
    # The build of torch that its nodes have asked for.
    torch_backend: str

    @property
    def note(self) -> str: ...

    def run(self, command: Command, log: Log, stop: threading.Event, torch: Torch | None = None) -> Ended:
        """A node first tries its GPUs with `torch`."""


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
        return cls(folder, hub, *choose_sandbox(folder, secret_folders), trusted)

    @property
    def page_cache(self) -> PageCache:
        return PageCache(self.folder / "exposed")

    @property
    def inputs(self) -> Path:
        return private_folder(self.folder / "inputs")

    def sandbox_for(self, repo_id: str) -> Sandbox:
        if self.problem is None:
            return self.sandbox
        if repo_id in self.trusted:
            return NoSandbox()
        raise Failed(Reason.SANDBOX_UNAVAILABLE, self.problem)
