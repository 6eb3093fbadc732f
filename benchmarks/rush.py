"""The deadline: 130 teams submit 750 runs in two minutes, while 200 clients read the board every second.

`python -m benchmarks.rush folder` has folder storage, and half the runs are files that get scored.
`python -m benchmarks.rush runner` adds a runner on the same cores, and waits until it has run every repo.
`python -m benchmarks.rush hub` has gated repos alone, and a slow, rate-limited Hub that is the storage too.
"""

import asyncio
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.vqa_med import as_run_file, make_challenge, simulate
from tests.support.hub import StandInHub, user_token
from tests.support.repos import script
from tests.support.servers import Runner, Served, runner_key, until

TEAMS, RUNS, READERS, SECONDS = 130, 750, 200, 120


async def read_board(url, number, end, results):
    """By hand, since 200 of a library's clients would take more of the processor than the portal does."""
    await asyncio.sleep(number / READERS)
    reader, writer = await asyncio.open_connection(*urlsplit(url).netloc.split(":"))
    path, etag = "/panes/board?task=1" if number % 4 else "/api/v1/tasks/1/leaderboard", ""
    while (started := time.monotonic()) < end:
        writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nIf-None-Match: {etag}\r\n\r\n".encode())
        status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        await reader.readexactly(int(headers.get("content-length", 0)))
        results.append((int(status.split()[1]), time.monotonic() - started))
        etag = headers["etag"]
        await asyncio.sleep(max(0, started + 1 - time.monotonic()))
    writer.close()


async def readers(url, end):
    results = []
    await asyncio.gather(*(read_board(url, number, end, results) for number in range(READERS)))
    return results


def summary(results):
    median, high, most = np.quantile([seconds for _, seconds in results], [0.5, 0.95, 1])
    statuses = dict(Counter(status for status, _ in results))
    return f"{statuses}, median {median:.2f} s, 95th percentile {high:.2f} s, slowest {most:.2f} s"


def rush(server, hub, *, with_files, with_runner):
    luck, plans = random.Random(0), []
    clients, chair = [server.client(f"team{team}") for team in range(TEAMS)], server.client("chair")
    for number in range(RUNS):
        if with_files and luck.random() < 0.5:
            content = as_run_file(simulate(1, luck.uniform(0.05, 0.4), number))
            call = {"url": "/api/v1/tasks/1/run-files?name=run.txt", "content": content}
        else:
            hub.push(repo := f"team{number % TEAMS}/run{number}", script(), gated=True)
            call = {"url": "/api/v1/submissions", "json": {"task": 1, "repo": repo}}
        plans.append((luck.uniform(0, SECONDS), clients[number % TEAMS], call))
    start, process, memory = time.monotonic(), psutil.Process(server.process.pid), []

    def submit(at, client, call):
        time.sleep(max(0, start + at - time.monotonic()))
        reply = client.post(**call)
        return reply.status_code, time.monotonic() - start - at, reply.json()

    with ThreadPoolExecutor(150) as pool:
        reading = pool.submit(asyncio.run, readers(server.url, start + SECONDS))
        work = [pool.submit(submit, *plan) for plan in sorted(plans, key=lambda plan: plan[0])]
        while not reading.done():
            memory.append(process.memory_info().rss >> 20)
            time.sleep(15)
    replies = [one.result() for one in work]
    print("submissions:", summary([reply[:2] for reply in replies]))
    print("board:", summary(reading.result()))
    print("the portal's memory in MB, every 15 s:", *memory, process.memory_info().rss >> 20)
    print("accepted before their check:", sum(reply[2].get("commit") is None for reply in replies))

    def open_runs():
        time.sleep(2)
        return chair.get("/api/v1/admin/health").json()["open_runs"]

    until(lambda: open_runs().keys() <= (set() if with_runner else {"queued"}), 1800)
    print(f"all are checked or scored {time.monotonic() - start:.0f} s after the start")
    kept = {one["id"]: one["runs"] for client in clients for one in client.get("/api/v1/submissions").json()}
    assert sorted(kept) == sorted(reply[2]["submission"] for reply in replies)
    print("kept:", dict(Counter(run["state"] for runs in kept.values() for run in runs)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        folder = Path(scratch)
        is_on_hub, with_runner = "hub" in sys.argv, "runner" in sys.argv
        (storage := folder / "storage").mkdir()
        (storage / "medvqa-storage").touch()
        settings = {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false", "MEDVQA_STORAGE": str(storage)}
        if is_on_hub:
            hub.push("datasets/chair/data", {}, private=True)
            hub.latency, hub.most_calls, hub.most_commits = 0.3, 1000, 128
            settings |= {
                "MEDVQA_STORAGE": "hf://datasets/chair/data",
                "MEDVQA_STORAGE_TOKEN": user_token("chair"),
            }
        with (
            Served(
                ["serve", make_challenge(folder, rules="")], folder / "log", env=hub.environment | settings
            ) as server,
            ExitStack() as stack,
        ):
            if with_runner:
                key = runner_key(server.client("chair"))
                env = hub.environment | {"MEDVQA_HOME": f"{scratch}/home"}
                stack.enter_context(Runner(server.url, key, folder / "runner", env=env))
            rush(server, hub, with_files=not is_on_hub, with_runner=with_runner)
        print(f"commits: {len(hub.committed)}; calls that the Hub refused: {hub.limited}")
        assert "Traceback" not in server.log.read_text(), server.log.read_text()[-5000:]
