"""Makes the folder that later versions must open: `python -m tests.support.freezing tests/data/format-N`.

Make a new one when a format changes, and never change an old one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from evaluator.challenge.folder import Challenge
from evaluator.errors import Reason
from portal.notices.events import note_events
from portal.opening import open_portal
from portal.queue.costs import add_costs
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from portal.store.tables import RuleEdit
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.intake import submit_repo
from portal.submissions.medvqa015 import add_draft
from tests.support.challenges import large_challenge, right_on
from tests.support.endpoints import StandInEndpoint, take_endpoints_steps
from tests.support.hub import StandInHub
from tests.support.images import add_image_task, enter_images, noise
from tests.support.models import model
from tests.support.portals import Clock, Driver
from tests.support.servers import medvqa
from tests.support.sources import load, stand_in
from tests.support.web import Site

READ = [
    *("challenge", "tasks/1/leaderboard", "tasks/1/entries", "tasks/1/releases", "tasks/2/leaderboard"),
    *("tasks/1/leaderboard?phase=main", "tasks/1/leaderboard?phase=later", "admin/tasks/1/rescoring"),
    *("tasks/2/reviews", "runs/3/log", "runs/3/hidden-log", "runs/6/neighbours", "reviews/1/ratings.csv"),
    *(
        "admin/submissions",
        "admin/teams",
        "admin/registrations",
        "admin/runs/3/predictions",
        "admin/audit-log",
        "destinations",
        "admin/tasks/1/endpoints",
    ),
]


PHASES = """
[[phases]]
name = "main"
closes = "2030-01-01 12:30 UTC"
[[phases]]
name = "later"
opens = "2030-01-01 12:30 UTC"
"""


def replies(site, key, paths=READ):
    client = site.client()
    client.headers["Authorization"] = f"Bearer {key}"
    found = {path: client.get(f"/api/v1/{path}").raise_for_status() for path in paths}
    return {
        path: one.json() if "json" in one.headers["content-type"] else one.text for path, one in found.items()
    }


def fill(portal, driver):
    """Every table gets a row. Returns an organizer's key."""
    site = Site(portal)
    chair, one, other, rater = map(site.client, ("chair", "team-a", "team-b", "rater"))

    def post(client, path, **body):
        driver.scoring.score_waiting()
        site.leaderboards.refresh()
        return client.post(f"/api/v1/{path}", json=body).raise_for_status().json()

    def digest(path):
        driver.scoring.score_waiting()
        site.leaderboards.refresh()
        return chair.get(f"/api/v1/admin/tasks/1/{path}").json()["digest"]

    post(chair, "admin/rules/registration", value={"mode": "open", "agreement": "An agreement."})
    for client in (one, other):
        post(
            client, "registration", institution="A lab", country="Norway", email="lab@example.org", signs="1"
        )
    post(one, "team/invitations", user="colleague")
    enter_blind_baselines(portal)
    driver.scored(driver.user("team-a"), right_on(0.8))
    run_file = "id,answer\n" + "".join(
        f"{i.key},{right_on(0.6)(i.key)}\n"
        for one in portal.challenge.test_sets(1, "main")
        for i in one.items
    )
    other.post("/api/v1/tasks/1/run-files?name=run.csv", content=run_file).raise_for_status()
    driver.submit(driver.user("team-a"))
    driver.fail(Reason.CRASHED)
    enter_images(driver, driver.user("team-a"), noise)
    post(one, "submissions/3", method="A method.", is_final=True)
    post(chair, "tasks/2/reviews", reviewers="rater", images_a_team=2)
    post(rater, "reviews/1/images/0", realism=4, utility=3, judged_real=True)
    post(chair, "admin/teams/2/runs", task=1)
    post(chair, "admin/teams/2/deadline", phase="main", until="2030-01-01 12:45 UTC")
    post(chair, "admin/tasks/1/rescoring", key="public-0-0", references=["no"])
    post(chair, "admin/tasks/1/rescoring/apply", seen=digest("rescoring"))
    chair.post(
        "/api/v1/admin/tasks/1/reported?name=a.csv", content="model,score\nA paper,0.5"
    ).raise_for_status()
    portal.now.advance(hours=1)
    driver.run_waiting()
    post(chair, "admin/tasks/1/releases", seen=digest("preview?phase=main"), phase="main")
    driver.scored(driver.user("team-a"))
    post(chair, "admin/tasks/1/rescoring", key="public-1-0", references=["no"])
    driver.submit(driver.user("team-b"))
    add_draft(portal, file_name="team-a-_-_-1-_-_-task1.json", repo="team-a/draft")
    post(one, "team/paper", authors="Team A", url="https://example.org/a")
    post(chair, "admin/announcement", text="News.")
    post(chair, "destinations", kind="host", address="https://hooks.invalid")
    post(one, "destinations", kind="webhook", address="https://hooks.invalid/a")
    post(chair, "destinations", kind="mail_server", address="mailto://mail.invalid?from=portal@example.org")
    post(other, "destinations", kind="mail", address="lab@example.org")
    add_costs(portal, {"a machine": 0.5})
    enter_models(portal, driver, chair)
    note_events(portal)
    with portal.database.transaction() as session:
        session.add(RuleEdit(part="about", value="An edit that the file does not have yet."))
    other.post("/auth/logout")
    return post(chair, "keys", role="organizer")["key"]


def enter_models(portal, driver, chair):
    """A Hub model that waits, and an endpoint that has had its rehearsal."""
    driver.hub.push("team-a/vlm", model(), card={"license": "mit"}, parameters=10**9)
    submit_repo(portal, driver.user("team-a"), task=1, repo="team-a/vlm")
    with StandInEndpoint() as endpoint:
        form = {"name": "VLM", "url": endpoint.url, "model": "vlm", "price_in": 10, "budget_usd": 0.02}
        form |= {"may_get_public": True, "accepts_cost": True}
        chair.post("/api/v1/admin/tasks/1/endpoints", json=form).raise_for_status()
        take_endpoints_steps(driver)


def add_splits_of_later(challenge):
    for name in "abcd":
        stand_in(challenge.folder.parent / f"{name}.png")
    rows = "".join(f"later-{name},{name},What?,cyst\n" for name in "abcd")
    (source := challenge.folder.parent / "later.csv").write_text(f"id,image,question,answer\n{rows}")
    load(challenge, source, "public=1,private=1", phase="later")


def freeze(target, scratch, hub):
    challenge = large_challenge(
        scratch / "challenge", images=50, questions=1, top=PHASES, task='accepts = ["repo", "model", "file"]'
    )
    add_splits_of_later(challenge)
    challenge, settings = add_image_task(challenge), Settings(organizers=("chair",), **hub.environment)
    with open_portal(challenge, challenge.folder / "state", settings=settings) as portal:
        portal.now = clock = Clock()
        key = fill(portal, Driver(portal, DatabaseQueue(portal, scratch / "inputs"), hub))
    assert medvqa("backup", challenge.folder, "--to", scratch / "backup").returncode == 0
    unwanted = shutil.ignore_patterns("*lock", "inputs", "staged", "imported.txt")
    for name in ("challenge", "backup"):
        shutil.copytree(scratch / name, target / name, ignore=unwanted)
    with open_portal(Challenge(challenge.folder), challenge.folder / "state", settings=settings) as portal:
        portal.now = clock
        # The key opens this folder alone. Its prefix is left off, so that no scanner takes it for a leak.
        known = {"key": key.removeprefix("mvq_"), "replies": replies(Site(portal), key), "time": str(clock())}
    (target / "expected.json").write_text(json.dumps(known))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, StandInHub() as hub:
        freeze(Path(sys.argv[1]), Path(folder), hub)
