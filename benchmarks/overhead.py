"""The platform's own share of a submission on the demo, with the team's environment cached.

The script does next to nothing and nothing is subtracted, so the figures are upper bounds. For one command,
it is the sum of the stages that the command reports, which leaves out Python's own start.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.hub import StandInHub
from tests.support.repos import script, write_folder
from tests.support.servers import Served, last_run, medvqa, submit, until

# With each team's first, which builds its environment, they use up the daily quota.
TEAMS, SUBMISSIONS = 7, 9
COMMANDS = 20


def in_a_portal():
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        env = hub.environment | {"MEDVQA_HOME": f"{scratch}/home", "MEDVQA_ORGANIZERS": "chair"}
        env["MEDVQA_RETRY_SECONDS"] = "0.1"
        started = time.monotonic()
        with Served(["demo"], Path(scratch, "log"), env=env) as server:
            until(lambda: len(server.board()) >= 3)
            print(f"first start to a filled board: {time.monotonic() - started:.1f} s")
            organizer = server.client("chair")
            # The demo's other entries would be ahead in the queue.
            until(lambda: is_quiet(organizer))
            cached = [one for team in range(TEAMS) for one in submit_all(server, hub, f"team{team}")[1:]]
    times = [seconds for seconds, _ in cached]
    median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(
        f"submit to score, {len(times)} in a row: median {median:.2f} s, 95% within {high:.2f} s (target 1 s)"
    )
    for seconds, stages in sorted(cached, key=lambda one: -one[0])[:3]:
        print(f"{seconds:.2f} s: {stages}")


def one_command():
    with tempfile.TemporaryDirectory() as scratch:
        times, walls = [], []
        for number in range(COMMANDS + 1):
            repo = write_folder(Path(scratch, "repo"), script(f"# {number}"))
            flags = "--competition=demo", "--task=1", f"--repo_id={repo}", "--json"
            started = time.monotonic()
            done = medvqa("challenge_evaluate", *flags, env={"MEDVQA_HOME": f"{scratch}/home"})
            walls.append(time.monotonic() - started)
            stages = json.loads(done.stdout)["seconds"]
            times.append(sum(stages.values()))
    high = statistics.quantiles(times[1:], n=20, method="inclusive")[-1]
    print(
        f"challenge_evaluate, {COMMANDS} in a row: median {statistics.median(times[1:]):.2f} s, 95% within "
        f"{high:.2f} s (target 1 s); {statistics.median(walls[1:]):.2f} s in all\n{stages}"
    )


def is_quiet(organizer):
    """The stand-in Hub has no encoder, so with the vision extra the image task's runs end up held."""
    runs = [entry["runs"][-1] for entry in organizer.get("/api/v1/admin/submissions").json()]
    return all(run["state"] == "scored" or run["reason"] == "metric_failed" for run in runs)


def submit_all(server, hub, team):
    client, organizer, times = server.client(team), server.client("chair"), []
    for number in range(SUBMISSIONS + 1):
        hub.push(f"{team}/model", script(f"# {number}") | {"requirements.txt": "pillow"}, gated=True)
        started, entry = time.monotonic(), submit(client, f"{team}/model")
        until(lambda entry=entry: last_run(client, entry)["state"] == "scored")
        times.append((time.monotonic() - started, last_run(organizer, entry)["record"]["seconds"]))
    return times


if __name__ == "__main__":
    in_a_portal()
    one_command()
