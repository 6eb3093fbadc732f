"""VQA-Med 2021 at its real size, through the command line and the API alone, while things are killed.

Run it as `python -m benchmarks.replay [SEED]`. It fails unless every check holds. It needs root, to mount
the small disks that it fills.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from benchmarks.vqa_med import REFERENCES, as_repo, as_run_file, command, make_challenge, simulate
from tests.support.hub import StandInHub
from tests.support.servers import MEDVQA, free_port, runner_key, sign_in, until

REGISTERED, SIGNED = 48, 33
# Each team's runs of the two tasks.
RUNS = [
    (10, 0),
    (8, 2),
    (10, 0),
    (7, 3),
    (8, 0),
    (6, 0),
    (5, 0),
    (2, 2),
    (4, 0),
    (3, 0),
    (2, 0),
    (2, 0),
    (1, 0),
]
FAULTS = (
    *("kill the portal", "kill and wipe the portal", "kill a runner", "kill a runner", 503, 429),
    *(
        "expire the tokens",
        "spend the allowance",
        "cut downloads",
        "fill the portal's disk",
        "fill a runner's disk",
    ),
)
DISK_MB = 2000


@dataclass
class Entry:
    user: str
    task: int
    name: str
    answers: dict
    is_code: bool
    acknowledged: int | None = None


class Service(threading.Thread):
    """Starts a command again whenever it ends, as a Space or systemd would."""

    def __init__(self, arguments, env, log):
        super().__init__(daemon=True)
        self.command, self.env, self.log = [MEDVQA, *map(str, arguments)], env, log
        self.is_wanted, self.wipe, self.process = True, None, None
        self.start()

    def run(self):
        while self.is_wanted:
            if self.wipe:
                shutil.rmtree(self.wipe)
                self.wipe = None
            with self.log.open("a") as log:
                self.process = subprocess.Popen(
                    self.command, env=os.environ | self.env, stdout=log, stderr=log
                )
                self.process.wait()

    def close(self):
        self.is_wanted = False
        while self.is_alive():
            self.process.kill()
            self.join(1)


def insist(client, method, path, **options):
    """As a person would: again and again, until the portal says yes."""
    end = time.monotonic() + 600
    while time.monotonic() < end:
        with suppress(httpx2.HTTPError):
            if (reply := client.request(method, f"/api/v1{path}", **options)).is_success:
                return reply.json()
        time.sleep(1)
    raise AssertionError(f"{path} never succeeded: {reply.text}")


def register(clients):
    """Of those who sign, the first 13 lead a team, and the next seven join one."""
    chair = clients["chair"]

    def one(number):
        contact = {"institution": f"Institute {number}", "country": "Nowhere", "email": "user@example.org"}
        insist(
            clients[f"user{number}"],
            "POST",
            "/registration",
            json=contact | {"signs": "1" * (number < SIGNED)},
        )

    with ThreadPoolExecutor(REGISTERED) as pool:
        list(pool.map(one, range(REGISTERED)))
        signed = [one["user"] for one in insist(chair, "GET", "/admin/registrations") if one["signed"]]
        approval = {"decision": "approved"}
        list(
            pool.map(
                lambda user: insist(chair, "POST", f"/admin/registrations/{user}", json=approval), signed
            )
        )

        def team_up(number):
            leader, member = clients[f"user{number}"], f"user{len(RUNS) + number}"
            insist(leader, "POST", "/team/invitations", json={"user": member})
            team = insist(leader, "GET", "/team")["id"]
            insist(clients[member], "POST", f"/teams/{team}/invitation", json={"accept": True})

        list(pool.map(team_up, range(7)))


def enter(client, entry, hub, folder):
    if entry.is_code:
        hub.push(entry.name, as_repo(entry.answers, entry.task, folder), gated=True)
        receipt = insist(client, "POST", "/submissions", json={"task": entry.task, "repo": entry.name})
    else:
        upload = {"params": {"name": entry.name}, "content": as_run_file(entry.answers)}
        receipt = insist(client, "POST", f"/tasks/{entry.task}/run-files", **upload)
    entry.acknowledged = receipt["submission"]


def fill(disk, seconds):
    """Again and again, since caches are emptied to make room."""
    end = time.monotonic() + seconds
    with (disk / "filler").open("wb", buffering=0) as file:
        while time.monotonic() < end:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), shutil.disk_usage(disk).free)
            time.sleep(0.05)
    (disk / "filler").unlink()


def cause_faults(luck, portal, runners, hub, data, chair, is_over):
    caused = Counter()
    while True:
        for fault in luck.sample(FAULTS, len(FAULTS)):
            time.sleep(luck.uniform(2, 8))
            if is_over() and len(caused) == len(set(FAULTS)):
                return caused
            caused[fault] += 1
            if isinstance(fault, int):
                hub.outage = fault
                time.sleep(luck.uniform(3, 8))
                hub.outage = None
            elif fault in ("expire the tokens", "spend the allowance"):
                hub.expired, hub.has_allowance = (
                    (set(hub.scoped), True) if "tokens" in fault else (set(), False)
                )
                time.sleep(luck.uniform(10, 20))
                hub.expired, hub.has_allowance = set(), True
            elif fault == "cut downloads":
                hub.mishaps = ["cut"] * 40
            elif "disk" in fault:
                fill(
                    data.parents[1] / ("portal" if "portal" in fault else luck.choice("ab")),
                    luck.uniform(10, 20),
                )
            elif "runner" in fault:
                luck.choice(runners).process.kill()
            else:
                portal.wipe = data if "wipe" in fault else None
                portal.process.kill()
                insist(chair, "GET", "/me")


def check(entries, clients, folder):
    for entry in entries:
        client = clients[entry.user]
        own = [
            one
            for one in insist(client, "GET", "/submissions")
            if entry.name in (one["repo_id"], one["file_name"])
        ]
        # A repeat during an outage is accepted, and found to be a duplicate later.
        assert entry.acknowledged in [one["id"] for one in own], f"{entry.name} was lost"
        (counted,) = [one for one in own if one["runs"][-1]["reason"] != "duplicate"]
        assert [run["state"] for run in counted["runs"] if run["uses_quota"]] == ["scored"], counted
        (run_file := folder / "run.txt").write_bytes(as_run_file(entry.answers))
        flags = [
            "--task",
            entry.task,
            "--references",
            REFERENCES[entry.task],
            "--predictions",
            run_file,
            "--json",
        ]
        alone = json.loads(command("score", "--competition", "vqa-med-2021", *flags))["scores"]
        assert counted["scores"]["public"] == {name: round(value, 4) for name, value in alone.items()}, (
            entry.name,
            alone,
        )
    for team, runs in enumerate(RUNS):
        used = [
            insist(clients[f"user{team}"], "GET", f"/tasks/{task}/allowance")["used"]["total"]
            for task in (1, 2)
        ]
        assert used == list(runs)


def report(chair, url, folder):
    for task in (1, 2):
        seen = insist(chair, "GET", f"/admin/tasks/{task}/preview")["digest"]
        insist(chair, "POST", f"/admin/tasks/{task}/releases", json={"seen": seen})
    key = insist(chair, "POST", "/keys", json={"role": "organizer"})["key"]
    command("report", "--portal", url, "--out", folder / "report", env={"MEDVQA_KEY": key})
    tables = (folder / "report/tables.md").read_text()
    for line in (
        "Registered | 48",
        "Signed the agreement | 33",
        "Teams with a valid run | 13",
        "Valid runs | 75",
    ):
        assert line in tables, line
    print(
        *re.findall(r"(?m)^(?:People, teams and runs\.|Task \d.*final submissions\.)\n\n(?:\|.*\n)+", tables),
        sep="\n",
    )


def replay(seed, folder, hub, stack):
    luck, port, data = random.Random(seed), free_port(), folder / "portal/state"
    url, challenge = f"http://127.0.0.1:{port}", make_challenge(folder)
    hub.push("datasets/chair/data", {}, private=True)
    settings = {
        "MEDVQA_ORGANIZERS": "chair",
        "MEDVQA_WORKER": "false",
        "MEDVQA_STORAGE": "hf://datasets/chair/data",
        "MEDVQA_STORAGE_TOKEN": hub.scoped_token("chair", "datasets/chair/data"),
        "MEDVQA_SESSION_SECRET": "a secret of this replay, and of nothing else",
        "MEDVQA_LEASE_SECONDS": "10",
        "MEDVQA_RETRY_SECONDS": "1",
    }

    def start(name, *arguments, env):
        (disk := folder / name).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}M", "tmpfs", disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        env = hub.environment | env | {"MEDVQA_HOME": str(folder / name)}
        stack.callback((service := Service(arguments, env, folder / f"{name}.log")).close)
        return service

    portal = start("portal", "serve", challenge, "--port", port, "--data-dir", data, env=settings)
    insist(httpx2.Client(base_url=url), "GET", "/challenge")
    users = ["chair", *(f"user{number}" for number in range(REGISTERED))]
    clients = {user: sign_in(httpx2.Client(base_url=url, timeout=100), user) for user in users}
    register(clients)
    chair, flags = clients["chair"], ["runner", "--portal", url, "--min_free_gb=0.1"]
    runners = [start(name, *flags, "--name", name, env={"MEDVQA_KEY": runner_key(chair)}) for name in "ab"]

    teams = []
    for team, runs in enumerate(RUNS):
        skill, own = luck.uniform(0.02, 0.35), []
        for number, task in enumerate([1] * runs[0] + [2] * runs[1]):
            user, is_code = f"user{team + len(RUNS) * (team < 7 and number % 2)}", luck.random() < 0.5
            answers = simulate(task, skill + number / 200, luck.random())
            own.append(
                Entry(user, task, f"{user}/run{number}" if is_code else f"run{number}.txt", answers, is_code)
            )
        teams.append(own)

    def take_part(own, pauses):
        for entry in own:
            time.sleep(pauses.uniform(0, 240 / len(own)))
            enter(clients[entry.user], entry, hub, folder)

    started, entries = time.monotonic(), [entry for own in teams for entry in own]
    with ThreadPoolExecutor(len(teams)) as pool:
        work = [pool.submit(take_part, own, random.Random(luck.random())) for own in teams]
        caused = cause_faults(
            luck, portal, runners, hub, data, chair, lambda: all(one.done() for one in work)
        )
        for one in work:
            one.result()
    until(lambda: time.sleep(2) or not insist(chair, "GET", "/admin/health")["open_runs"], 900)
    took = time.monotonic() - started
    check(entries, clients, folder)
    report(chair, url, folder)
    assert "Traceback" not in portal.log.read_text(), portal.log.read_text()[-5000:]
    met = Counter(re.findall(r"Run \d+: (.*?)\.", "".join(one.log.read_text() for one in runners)))
    print("Jobs ended as:", {how: count for how, count in met.items() if "/" not in how})
    code = sum(entry.is_code for entry in entries)
    print(
        f"{len(entries)} runs, {code} of them code, in {took:.0f} s. Faults: {dict(caused)}. Every check "
        "holds."
    )


if __name__ == "__main__":
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        replay(int(sys.argv[1]) if sys.argv[1:] else 0, scratch, stack.enter_context(StandInHub()), stack)
