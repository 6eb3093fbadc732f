"""Sleeping jobs through a runner with eight slots, against one with a single slot."""

import tempfile
import time
from pathlib import Path

from tests.support.challenges import small_challenge
from tests.support.hub import StandInHub
from tests.support.repos import script
from tests.support.servers import Runner, Served, runner_key, submit, until

TEAMS, SLEEP_SECONDS = 8, 30


def seconds(server, hub, folder, slots, sleep):
    """From the queue's resuming until the last team's score."""
    chair = server.client("chair")
    with Runner(server.url, runner_key(chair), folder / "runner", f"--slots={slots}", env=hub.environment):
        chair.post("/api/v1/admin/pause", json={"is_paused": True})
        for team in range(TEAMS):
            hub.push(repo := f"team{team}/model", script(f"time.sleep({sleep} * hidden) # {slots}"))
            submit(server.client(f"team{team}"), repo)
        started = time.monotonic()
        chair.post("/api/v1/admin/pause", json={"is_paused": False})
        until(lambda: time.sleep(0.2) or not chair.get("/api/v1/admin/health").json()["open_runs"], 900)
        took = time.monotonic() - started
    assert not chair.get("/api/v1/admin/submissions?search=failed").json()
    return took


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        folder, settings = Path(scratch), {"MEDVQA_WORKER": "false", "MEDVQA_ORGANIZERS": "chair"}
        challenge = small_challenge(folder / "challenge")
        with Served(["serve", challenge.folder], folder / "log", env=hub.environment | settings) as server:
            # This builds the environments.
            seconds(server, hub, folder, TEAMS, 0)
            one, eight = (seconds(server, hub, folder, slots, SLEEP_SECONDS) for slots in (1, 8))
    print(
        f"{TEAMS} jobs of {SLEEP_SECONDS} s: {one:.1f} s in one slot, {eight:.1f} s in eight; "
        f"{one / eight:.2f} times"
    )
