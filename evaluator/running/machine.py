"""What a runner has: a cache folder, the Hub, and a sandbox that has passed its self-test or not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.running.page_cache import PageCache
from evaluator.running.sandboxes.base import NoSandbox, Sandbox, private_folder
from evaluator.running.sandboxes.selftest import choose_sandbox
from evaluator.running.tools.process import Functions


@dataclass(frozen=True)
class Machine:
    folder: Path
    hub: Hub
    sandbox: Sandbox
    # Why outside code may not run here; None when it may.
    problem: str | None
    # Repos that ship with the product, and so may run without a sandbox.
    trusted: Collection[str] = ()
    # In a participant's own check, the portal's tools for the sample.
    portals_tools: Functions | None = None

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
