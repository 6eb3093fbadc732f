"""A portal that a test stops and starts, as an organizer does after changing the challenge's files."""

from contextlib import ExitStack

from evaluator.challenge.folder import Challenge
from portal.opening import open_portal
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from tests.support.portals import Driver


class RestartingDriver(Driver):
    def __init__(self, folder, hub, clock):
        self.folder, self.hub, self.clock = folder, hub, clock
        self.pushed, self.answers, self._stack = 0, {}, ExitStack()

    def restart(self, *changes):
        """`changes` are pairs of a text in challenge.toml and its replacement."""
        self.stop()
        file = self.folder / "challenge.toml"
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
        settings, kept = Settings(organizers=("chair",), **self.hub.environment), (self.pushed, self.answers)
        portal = self._stack.enter_context(
            open_portal(Challenge(self.folder), self.folder / "state", settings=settings)
        )
        portal.now = self.clock
        super().__init__(portal, DatabaseQueue(portal, self.folder / "inputs"), self.hub)
        self.pushed, self.answers = kept
        return portal

    def stop(self):
        self._stack.close()
