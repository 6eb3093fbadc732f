"""A portal with 10,000 submissions of 1,000 teams: its cached board against a Dataframe, and its handlers."""

import http.client
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from gradio_client import Client
from sqlalchemy import insert, select

from portal.leaderboard.cache import LeaderboardCache
from portal.opening import open_portal
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from portal.store.files import card_key, statistics_key
from portal.store.tables import Edition, Run, Score, Submission
from tests.support.challenges import WITH_PUBLIC, large_challenge, right_on
from tests.support.hub import StandInHub
from tests.support.portals import Driver
from tests.support.servers import Served

TEAMS, ENTRIES, MODELS, CLIENTS, SECONDS = 1000, 10_000, 50, 4, 8
DATAFRAME = """
import json, sys, gradio, pandas
table = pandas.read_csv(sys.argv[1])
with gradio.Blocks(analytics_enabled=False) as page:
    page.load(lambda: table, outputs=gradio.Dataframe(), api_name="board", concurrency_limit=None)
print("is at", page.launch(prevent_thread_lock=True, ssr_mode=False, quiet=True)[1], flush=True)
page.block_thread()
"""
PANES = {
    "user7": "banner board about team terms allowance latest mine notices",
    "chair": "submissions submissions?search=flagged submissions?search=user77 queue people "
    "people?search=user77 rules results test-sets reviews set-up audit-log",
}
PAGES = (
    "/board/1?page={}",
    "/board/1?show=all&sort=f1&page={}",
    "/board/1?show=all&sort=team&page={}",
    "/board/1?show=all&search=user{}",
    "/entries/{}?against=9000",
)


def fill(challenge, hub):
    """Fifty entries are really scored. The others are copies of their rows."""
    with open_portal(challenge, challenge.folder / "state", settings=Settings(**hub.environment)) as portal:
        driver = Driver(portal, DatabaseQueue(portal, challenge.folder / "inputs"), hub)
        users = [driver.user(f"user{number}") for number in range(TEAMS)]
        for number in range(MODELS):
            driver.scored(users[number], right_on(0.4 + number / 100, number))
        LeaderboardCache(portal).refresh_in_turn()
        with portal.database.transaction() as session:
            first = {
                t: session.execute(select(t.__table__)).mappings().all() for t in (Submission, Run, Score)
            }
            for new in range(MODELS + 1, ENTRIES + 1):
                old = 1 + hash((new, 1)) % MODELS
                own = {"id": new, "team_id": users[new % TEAMS].team_id, "commit": f"{new:040x}"}
                session.execute(insert(Submission), [{**first[Submission][old - 1], **own}])
                session.execute(insert(Run), [{**first[Run][old - 1], "id": new, "submission_id": new}])
                scores = [score for score in first[Score] if score["run_id"] == old]
                session.execute(insert(Score), [{**s, "run_id": new} for s in scores])
                for tag in (session.get(Edition, score["edition_id"]).tag for score in scores):
                    for key in (statistics_key, card_key):
                        target = portal.files.path(key(new, tag))
                        target.parent.mkdir(exist_ok=True)
                        target.hardlink_to(portal.files.path(key(old, tag)))


def rate(connect):
    """Requests a second. `connect` gives a function that makes one."""

    def count(ask):
        done, end = 0, time.monotonic() + SECONDS
        while time.monotonic() < end:
            ask()
            done += 1
        return done

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(count, [connect() for _ in range(CLIENTS)])) / SECONDS


def reader(url, path):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def ask():
        connection.request("GET", path)
        assert len(connection.getresponse().read()) > 50_000

    return ask


def milliseconds(ask):
    times = []
    for number in range(9):
        started = time.perf_counter()
        assert ask(number).status_code == 200
        times.append(1000 * (time.perf_counter() - started))
    return f"{statistics.median(times):5.0f} ms (at most {max(times):.0f})"


def time_handlers(server):
    for user, names in PANES.items():
        client = server.client(user)
        for name in names.split():
            print(milliseconds(lambda _, client=client, name=name: client.get(f"/panes/{name}")), name)
    for page in PAGES:
        print(milliseconds(lambda n, page=page: client.get(page.format(n + 1))), page, "not cached")


def seconds_to_intervals(challenge, environment):
    """From starting the process until a visitor has the board, with its rank intervals, and every score's."""
    started = time.monotonic()
    with Served(["serve", challenge.folder], challenge.folder / "log", env=environment) as server:
        listening, client = time.monotonic() - started, server.client()
        assert all(row["rank_interval"] for row in server.board())
        assert all(row["intervals"] for row in client.get("/api/v1/tasks/1/entries").json())
        return listening, time.monotonic() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        folder, path = Path(scratch), "/api/v1/tasks/1/leaderboard"
        fill(challenge := large_challenge(folder / "challenge", images=200, task=WITH_PUBLIC), hub)
        environment = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
        empty = large_challenge(folder / "empty", images=200, task=WITH_PUBLIC)
        for name, one in 3 * [("no submissions", empty), (f"{ENTRIES:,} submissions", challenge)]:
            listening, ready = seconds_to_intervals(one, environment)
            print(f"{name}: answers after {listening:.1f} s, and has given all intervals after {ready:.1f} s")
        with Served(["serve", challenge.folder], folder / "log", env=environment) as server:
            client = server.client()
            # This waits for the final ranking, which is built after the start.
            server.client("chair").get("/api/v1/admin/tasks/1/preview").raise_for_status()
            time_handlers(server)
            (folder / "board.csv").write_bytes(client.get(f"{path}.csv").content)
            ours = rate(lambda: reader(server.url, path))
        (folder / "theirs.py").write_text(DATAFRAME)
        with Served(
            [folder / "theirs.py", folder / "board.csv"], folder / "log", program=sys.executable
        ) as plain:
            theirs = rate(lambda: partial(Client(plain.url, verbose=False).predict, api_name="/board"))
        print(
            f"the board as JSON: {ours:.0f} requests/s; a Dataframe: {theirs:.1f}; {ours / theirs:.0f} times"
        )
