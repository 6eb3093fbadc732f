"""A running portal's own share of a submission on the demo, with the team's environment cached.

The script does next to nothing and nothing is subtracted, so the figure is an upper bound.
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.hub import StandInHub
from tests.support.repos import script
from tests.support.servers import Served, until

# With the first, which builds the environment, they use up the daily quota.
SUBMISSIONS = 9


def main():
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        env = hub.environment | {"MEDVQA_HOME": f"{scratch}/home", "MEDVQA_ORGANIZERS": "chair"}
        started = time.monotonic()
        with Served(["demo"], Path(scratch, "log"), env=env) as server:
            until(lambda: len(server.board()) >= 3)
            print(f"first start to a filled board: {time.monotonic() - started:.1f} s")
            organizer = server.client("chair")
            # The demo's other entries would be ahead in the queue.
            until(lambda: not organizer.get("/api/v1/admin/health").json()["open_runs"])
            client, times = server.client("ada"), []
            for number in range(SUBMISSIONS + 1):
                hub.push("ada/model", script(f"# {number}") | {"requirements.txt": "pillow"}, gated=True)
                started = time.monotonic()
                receipt = client.post("/api/v1/submissions", json={"task": 1, "repo": "ada/model"}).json()
                path = f"/api/v1/submissions/{receipt['submission']}"
                until(lambda path=path: client.get(path).json()["runs"][-1]["state"] == "scored")
                times.append(time.monotonic() - started)
    cached = times[1:]
    print("each, the first with its install:", *(f"{seconds:.2f}" for seconds in times))
    print(
        f"submit to score: median {statistics.median(cached):.2f} s, slowest {max(cached):.2f} s (target 1 s)"
    )


if __name__ == "__main__":
    main()
