"""Every route and every Gradio handler, called directly by everyone.

A row names the words that only a permitted caller gets. Ada owns submission 1; Bob is another team.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from portal.accounts.audit import audit_log
from portal.accounts.keys import create_key
from portal.accounts.registration import Contact, register
from portal.accounts.teams import invite
from portal.distribution import VERSION
from portal.notices.events import note_events
from portal.reviews.rounds import start_review
from portal.scoring.rescoring import start_rescoring
from portal.submissions.medvqa015 import add_draft
from tests.support.challenges import (
    HIDDEN_ANSWER,
    HIDDEN_QUESTION,
    PRIVATE_SCORE,
    WITH_PUBLIC,
    small_challenge,
)
from tests.support.hub import TOKEN
from tests.support.images import add_image_task, enter_images, noise
from tests.support.repos import STARTER
from tests.support.web import Site

pytestmark = pytest.mark.slow
ROLES = {
    "visitor": None,
    "participant": "ada",
    "other team": "bob",
    "organizer": "chair",
    "reviewer": "rita",
    "runner": None,
}
ALL, USERS = set(ROLES), set(ROLES) - {"visitor", "runner"}
RUNNER = {"runner"}
OWNER, ORGANIZER, REVIEWER, NOBODY = {"participant"}, {"organizer"}, {"reviewer"}, set()
FOR_ORGANIZERS = (PRIVATE_SCORE, "CANARY-HIDDEN-LOG", HIDDEN_QUESTION, "CANARY-REAL")
CONTACT = {"institution": "A clinic", "country": "Norway", "email": "canary-mail@example.org"}
FOR_NOBODY = (HIDDEN_ANSWER, TOKEN, "canary-client-secret", "canary-session-secret", "Traceback")


RUN_FILE = "id,answer\n" + "".join(f"public-{number},no\n" for number in range(4))


@dataclass
class Row:
    allowed: set
    words: str
    data: list | tuple = ()
    request: dict = field(default_factory=dict)
    # The path's parameters that are not 1.
    path: dict = field(default_factory=dict)


def post(allowed, **body):
    return Row(allowed, "^200", request={"json": body})


def refused(words, **body):
    """Only an organizer gets far enough to be told so."""
    return Row(ORGANIZER, words, request={"json": body})


REPORT = {"params": {"token": "x"}, "content": '{"progress": {"stage": "run"}}'}
ADMIN = "/api/v1/admin"
SET_UP = f"{ADMIN}/set-up"
# These change nothing but the uploads.
UNLOGGED = [f"{SET_UP}/{name}" for name in ("files", "files/remove", "import/discard")]
ROUTES = {
    ("GET", "/healthz"): Row(ALL, "ok"),
    ("GET", "/api/v1/openapi.json"): Row(ALL, "paths"),
    ("GET", "/api/v1/tasks/{task}/leaderboard"): Row(ALL, "0.75"),
    ("POST", "/api/v1/submissions"): Row(OWNER, '"commit"', request={"json": {"task": 1, "repo": "ada/new"}}),
    ("GET", "/api/v1/submissions"): Row(OWNER, "ada/model"),
    ("GET", "/api/v1/submissions/{submission}"): Row(OWNER | ORGANIZER, "ada/model"),
    ("GET", "/api/v1/runs/{run}/log"): Row(OWNER | ORGANIZER, "open log"),
    ("GET", "/api/v1/runs/{run}/hidden-log"): Row(ORGANIZER, "CANARY-HIDDEN-LOG"),
    ("GET", "/api/v1/runs/{run}/neighbours"): Row(ORGANIZER, "CANARY-REAL", path={"run": 2}),
    ("GET", "/api/v1/runs/{run}/neighbours/{rank}/{side}.png"): Row(
        ORGANIZER, "PNG", path={"run": 2, "side": "real"}
    ),
    ("POST", "/api/v1/reviews/saved"): post(REVIEWER),
    ("GET", "/api/v1/reviews/next"): Row(REVIEWER, "Prompt"),
    ("GET", "/api/v1/reviews/{review}/images/{position}"): Row(REVIEWER, "PNG"),
    ("POST", "/api/v1/reviews/{review}/images/{position}"): Row(
        REVIEWER, "^200", request={"json": {"realism": 1, "utility": 1, "judged_real": False}}
    ),
    ("GET", "/api/v1/reviews/{review}/ratings.csv"): Row(ORGANIZER, "realism"),
    ("POST", "/api/v1/reviews/{review}"): Row(ORGANIZER, "^200", request={"json": {"on_board": False}}),
    ("GET", "/api/v1/tasks/{task}/reviews"): Row(ORGANIZER, "rita", path={"task": 2}),
    ("POST", "/api/v1/tasks/{task}/reviews"): Row(
        ORGANIZER, "^200", request={"json": {"reviewers": "sam", "images_a_team": 2}}, path={"task": 2}
    ),
    ("POST", "/api/v1/tasks/{task}/run-files"): Row(
        USERS, '"commit"', request={"params": {"name": "run.csv"}, "content": RUN_FILE}
    ),
    ("GET", "/board/all"): Row(ALL, "Mean rank"),
    ("GET", "/board/{task}"): Row(ALL, "0.7500", request={"params": {"show": "all"}}),
    ("GET", "/entries/{entry}"): Row(ALL, "0.7500", request={"params": {"against": 1}}),
    ("GET", "/api/v1/entries/{entry}/against/{other}"): Row(ALL, "value"),
    ("GET", "/api/v1/ranking"): Row(ALL, "^200"),
    ("GET", "/api/v1/tasks/{task}/leaderboard.csv"): Row(ALL, "0.75"),
    ("GET", "/api/v1/tasks/{task}/entries"): Row(ALL, "0.75"),
    ("GET", "/api/v1/tasks/{task}/releases"): Row(ALL, "^200"),
    ("GET", "/api/v1/tasks/{task}/allowance"): Row(USERS, "at_once"),
    ("POST", "/api/v1/submissions/{submission}"): post(OWNER | ORGANIZER, is_final=True),
    ("POST", "/api/v1/submissions/{submission}/cancel"): Row(
        OWNER | ORGANIZER, "^200", path={"submission": 3}
    ),
    ("GET", "/api/v1/registration"): Row(OWNER, "canary-mail"),
    ("POST", "/api/v1/registration"): post(USERS, **CONTACT | {"email": "other@example.org"}),
    ("GET", "/api/v1/team"): Row(OWNER, "invited-by-ada"),
    ("POST", "/api/v1/teams/{team}/invitation"): post({"other team"}, accept=False),
    ("POST", "/api/v1/team/invitations"): post(USERS, user="sam"),
    ("POST", "/api/v1/team"): post(USERS, name="Renamed"),
    ("POST", "/api/v1/team/leave"): Row(USERS, "already entered"),
    ("GET", f"{ADMIN}/health"): Row(ORGANIZER, "runners"),
    ("GET", f"{ADMIN}/submissions"): Row(ORGANIZER, PRIVATE_SCORE),
    ("GET", f"{ADMIN}/registrations"): Row(ORGANIZER, "canary-mail"),
    ("GET", f"{ADMIN}/teams"): Row(ORGANIZER, "members"),
    ("GET", f"{ADMIN}/audit-log"): Row(ORGANIZER, "chair"),
    ("GET", f"{ADMIN}/export.zip"): Row(ORGANIZER, "scores.csv"),
    ("GET", f"{ADMIN}/report.zip"): Row(ORGANIZER, "tables.tex"),
    ("GET", ADMIN + "/runs/{run}/predictions"): Row(ORGANIZER, HIDDEN_QUESTION),
    ("GET", ADMIN + "/tasks/{task}/verdicts.csv"): Row(ORGANIZER, "reference_answers"),
    ("GET", ADMIN + "/tasks/{task}/audit"): Row(ORGANIZER, "detectable_gap"),
    ("GET", ADMIN + "/tasks/{task}/suspects"): Row(ORGANIZER, "nobody_right"),
    ("GET", ADMIN + "/tasks/{task}/extremes.csv"): Row(ORGANIZER, "right,key"),
    ("GET", ADMIN + "/tasks/{task}/image.png"): Row(
        ORGANIZER, "IHDR", request={"params": {"key": "public-0"}}
    ),
    ("GET", ADMIN + "/tasks/{task}/preview"): Row(ORGANIZER, PRIVATE_SCORE),
    ("POST", ADMIN + "/tasks/{task}/releases"): Row(
        ORGANIZER, "changed since", request={"json": {"seen": "x"}}
    ),
    ("GET", ADMIN + "/tasks/{task}/rescoring"): Row(ORGANIZER, PRIVATE_SCORE),
    ("POST", ADMIN + "/tasks/{task}/rescoring/apply"): Row(
        ORGANIZER, "changed since", request={"json": {"seen": "x"}}
    ),
    ("POST", ADMIN + "/tasks/{task}/rescoring"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rescoring/discard"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rerun-finals"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rerun-outdated"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/reported"): Row(
        ORGANIZER, "^200", request={"params": {"name": "a.csv"}, "content": "model,score\na,0.5\n"}
    ),
    ("POST", ADMIN + "/tasks/{task}/reported/remove"): post(ORGANIZER),
    ("POST", ADMIN + "/submissions/{submission}/rerun"): post(ORGANIZER),
    ("POST", ADMIN + "/submissions/{submission}/refund"): post(ORGANIZER),
    ("POST", ADMIN + "/submissions/{submission}/accept"): Row(ORGANIZER, "not waiting to be accepted"),
    ("POST", ADMIN + "/registrations/{user}"): post(ORGANIZER, decision="approved"),
    ("POST", ADMIN + "/teams/{team}/runs"): post(ORGANIZER, task=1),
    ("POST", ADMIN + "/teams/{team}/deadline"): post(ORGANIZER, phase="main", until="2032-01-01 00:00 UTC"),
    ("POST", ADMIN + "/teams/{team}/members"): post(ORGANIZER, user="bob", joins=True),
    ("POST", ADMIN + "/teams/{team}/disqualification"): post(ORGANIZER, reason="Why"),
    ("POST", ADMIN + "/rules/{part}"): Row(
        ORGANIZER, "^200", request={"json": {"value": "New"}}, path={"part": "about"}
    ),
    ("POST", f"{ADMIN}/announcement"): post(ORGANIZER, text="News"),
    ("POST", f"{ADMIN}/pause"): post(ORGANIZER, is_paused=True),
    ("POST", ADMIN + "/announcements/{announcement}/remove"): post(ORGANIZER),
    ("POST", ADMIN + "/teams/{team}/paper/remove"): post(ORGANIZER),
    ("GET", f"{ADMIN}/archive.zip"): Row(ORGANIZER, "index.html"),
    ("POST", f"{ADMIN}/clock"): Row(ORGANIZER, "Only a rehearsal"),
    ("GET", f"{SET_UP}/missing"): Row(ORGANIZER, "Write its pages"),
    ("GET", f"{SET_UP}/challenge.toml"): Row(ORGANIZER, "rank_by = "),
    ("POST", f"{SET_UP}/pages"): post(ORGANIZER, pages=[{"title": "Rules"}]),
    ("POST", f"{SET_UP}/pictures"): Row(
        ORGANIZER, "not a picture", request={"params": {"name": "a.png"}, "content": "x"}
    ),
    ("POST", f"{SET_UP}/pictures/remove"): post(ORGANIZER, name="a.png"),
    ("POST", f"{SET_UP}/files"): Row(
        ORGANIZER, "^200", request={"params": {"name": "a.csv", "size": 1}, "content": "x"}
    ),
    ("POST", f"{SET_UP}/columns"): refused("not among", task=1, table="b.csv"),
    ("POST", f"{SET_UP}/import"): refused("not among", task=1, table="b.csv", cut="public=1"),
    ("GET", f"{SET_UP}/import"): Row(ORGANIZER, "working"),
    ("GET", SET_UP + "/import/{row}.png"): Row(ORGANIZER, "No waiting import"),
    ("POST", f"{SET_UP}/import/apply"): refused("No import is waiting"),
    ("POST", f"{SET_UP}/import/discard"): post(ORGANIZER),
    ("POST", f"{SET_UP}/files/remove"): post(ORGANIZER),
    ("POST", f"{SET_UP}/challenge.toml"): refused("has changed since", text="", seen=""),
    ("POST", f"{SET_UP}/preset"): refused("has no data yet", name="custom"),
    ("POST", f"{SET_UP}/task"): refused(
        "is not one of", number=1, title="A", kind="other", metrics="f1", rank_by="f1", accepts="repo"
    ),
    ("POST", f"{SET_UP}/name"): post(ORGANIZER, name="Another"),
    ("GET", "/pages/{number}"): Row(ALL, "Rules|no such page"),
    ("GET", "/pictures/{name}"): Row(ALL, "no such picture"),
    ("GET", "/api/v1/tasks/{task}/data/{split}.zip"): Row(USERS, "metadata.jsonl", path={"split": "sample"}),
    ("GET", "/api/v1/tasks/{task}/example.csv"): Row(NOBODY, "^200"),
    ("POST", "/api/v1/team/phase"): post(USERS, name="main"),
    ("POST", "/api/v1/team/paper"): post(USERS, authors="Someone"),
    ("GET", "/api/v1/notices"): Row(OWNER, "Submission 1 has been scored"),
    ("POST", "/api/v1/notices/read"): post(USERS, up_to=1),
    ("POST", "/api/v1/destinations"): post(ORGANIZER, kind="host", address="https://hooks.invalid"),
    ("GET", "/api/v1/destinations"): Row(ORGANIZER, '"kind":"host"'),
    ("POST", "/api/v1/destinations/{destination}/remove"): post(ORGANIZER),
    ("GET", "/api/v1/runner/hello"): Row(RUNNER, "hidden_inputs"),
    ("POST", "/api/v1/runner/lease"): post(RUNNER, name="lab", version=VERSION),
    ("POST", "/api/v1/runner/runs/{run}/renew"): Row(RUNNER, "false", request=REPORT),
    ("POST", "/api/v1/runner/runs/{run}/progress"): Row(RUNNER, "^200", request=REPORT),
    ("POST", "/api/v1/runner/runs/{run}/complete"): Row(RUNNER, "^200", request=REPORT),
    ("GET", "/api/v1/runner/inputs/{checksum}"): Row(RUNNER, "no such inputs"),
    ("GET", "/api/v1/runner/media/{name}"): Row(RUNNER, "does not have"),
    ("GET", "/api/v1/docs"): Row(ALL, "Schemas"),
    ("GET", "/api/v1/challenge"): Row(ALL, "hidden_rows"),
    ("GET", "/api/v1/medvqa-portal.zip"): Row(ALL, "pyproject.toml"),
    ("GET", "/api/v1/tasks/{task}/sample.zip"): Row(USERS, "sample.parquet"),
    ("GET", "/api/v1/me"): Row(USERS, "name"),
    ("GET", "/api/v1/keys"): Row(OWNER, "laptop"),
    ("POST", "/api/v1/keys/{key}/revoke"): Row(OWNER, "^200"),
    ("POST", "/api/v1/keys"): Row(USERS, "mvq_", request={"json": {}}),
    ("GET", "/api/v1/drafts"): Row(OWNER, "ada/"),
    ("POST", "/api/v1/drafts/{draft}/confirm"): Row(OWNER, '"commit"'),
    ("POST", "/api/v1/drafts/{draft}/discard"): Row(OWNER, "^200", path={"draft": 2}),
    ("POST", "/gradio_api/upload"): Row(ALL, "a/b", request={"files": {"files": ("x", '"repo_id": "a/b"')}}),
    ("POST", "/gradio_api/queue/join"): Row(ALL, "event_id", request={"json": {"session_hash": "s"}}),
    ("GET", "/gradio_api/queue/data"): Row(ALL, "is up", request={"params": {"session_hash": "s"}}),
    ("GET", "/auth/login"): Row(ALL, "code_challenge"),
    ("GET", "/auth/callback"): Row(NOBODY, "^303", request={"params": {"code": "x", "state": "forged"}}),
    ("GET", "/auth/try-out"): Row(NOBODY, "<form"),
    ("POST", "/auth/try-out"): Row(NOBODY, "^303", request={"data": {"name": "organizer"}}),
    ("POST", "/auth/logout"): Row(ALL, "^303"),
}
HANDLERS = {
    "greet": Row(ORGANIZER | REVIEWER, '"visible":true'),
    "show_banner": Row(ALL, "closes in", [""]),
    "show_about": Row(ALL, "Schedule"),
    "show_team": Row(OWNER, "canary-mail", [""]),
    "show_allowance": Row(USERS, "has used", ["", 1]),
    "show_queue": Row(ORGANIZER, "Runners", ["", ""]),
    "show_people": Row(ORGANIZER, "canary-mail", ["", ""]),
    "show_rules": Row(ORGANIZER, "Phases", [""]),
    "show_results": Row(ORGANIZER, PRIVATE_SCORE, ["", 1]),
    "show_test_sets": Row(ORGANIZER, "Suspect references", ["", 1]),
    "show_set_up": Row(ORGANIZER, "Before the launch", [""]),
    "show_data": Row(ORGANIZER, "Questions and images", [""]),
    "show_texts": Row(ORGANIZER, "rank_by = ", [""]),
    "show_notices": Row(OWNER, "Submission 1 has been scored", [""]),
    "show_audit_log": Row(ORGANIZER, "review started", [""]),
    "show_terms": Row(ALL, "11 in the hidden run", ["", 1]),
    "show_upload": Row(ALL, "<form", ["", 1]),
    "submit": Row(OWNER, "Accepted as", [1, "ada/newer", ""]),
    "show_latest": Row(OWNER, "ada/", [""]),
    "show_my_submissions": Row(OWNER, "ada/model", [""]),
    "show_drafts": Row(OWNER, "ada/", [""]),
    "show_tools": Row(OWNER, "laptop .span", ["", 1, ""]),
    "refresh_page": Row(ALL, "is up"),
    "add_submission": Row(ALL, "Upload the file", [{}]),
    "show_images": Row(ORGANIZER, "CANARY-REAL", [""]),
    "show_admin": Row(ORGANIZER, PRIVATE_SCORE, ["", ""]),
}
# Gradio's own routes that stay open. They serve the page, and hold nothing that depends on the viewer.
GRADIO_OPEN = re.compile(
    r"/(|config/?|theme\.css|robots\.txt|favicon\.ico|manifest\.json|openapi\.json|pwa_icon.*"
    r"|(svelte|static|assets)/.*|gradio_api/(info/?|app_id/?|startup-events|theme\.css|heartbeat/.*))"
)


@pytest.fixture
def challenge(tmp_path):
    return add_image_task(
        small_challenge(tmp_path / "challenge", task=WITH_PUBLIC + 'accepts = ["repo", "file"]')
    )


@pytest.fixture
def site(portal, driver, hub):
    driver.scored(driver.user("ada"))
    enter_images(driver, driver.user("ada"), noise)
    start_review(portal, driver.user("chair"), task=2, reviewers="rita", images_a_team=2)
    for name in ("new", "newer"):
        hub.push(f"ada/{name}", STARTER)
        add_draft(portal, file_name="ada-_-_-1-_-_-task1.json", repo=f"ada/{name}")
    create_key(portal, driver.user("ada"), label="laptop")
    driver.submit(ada := driver.user("ada"))
    driver.edit("phases", [{"name": "main", "closes": "2031-01-01 00:00 UTC"}])
    driver.edit("registration", {"mode": "open"})
    for name in filter(None, ROLES.values()):
        contact = CONTACT if name == "ada" else CONTACT | {"email": "other@example.org"}
        register(portal, driver.user(name), Contact(**contact))
    for name in ("bob", "invited-by-ada"):
        invite(portal, ada, name)
    start_rescoring(portal, driver.user("chair"), 1, {})
    driver.scoring.score_waiting()
    note_events(portal)
    portal.settings = portal.settings.model_copy(update={"old_client": True})
    return Site(portal)


def assert_row(name, row, role, response):
    text = f"{response.status_code} {response.headers.get('location', '')} {response.text}"
    assert response.status_code < 500, (name, text)
    assert bool(re.search(row.words, text)) == (role in row.allowed), (name, text)
    secrets = FOR_NOBODY + (() if role == "organizer" else FOR_ORGANIZERS)
    if role == "organizer" and re.search("suspects|extremes|show_test_sets", str(name)):
        secrets = tuple(secret for secret in secrets if secret != HIDDEN_ANSWER)
    secrets += () if role in OWNER | ORGANIZER else ("canary-mail",)
    assert [secret for secret in secrets if secret in text] == [], name


def test_every_route_and_handler_has_a_row(site):
    assert site.routes() == set(ROUTES)
    assert set(site.handlers) == set(HANDLERS)


@pytest.mark.parametrize("role", ROLES)
def test_each_caller_gets_what_the_table_says_and_no_more(site, role):
    client = site.runner() if role == "runner" else site.client(ROLES[role])
    for name, row in HANDLERS.items():
        assert_row(name, row, role, site.call(client, name, *row.data))
    for (method, path), row in ROUTES.items():
        assert_row(
            path,
            row,
            role,
            client.request(method, path.format_map(defaultdict(lambda: 1, row.path)), **row.request),
        )
    for path in ("/", "/config", "/gradio_api/info"):
        assert_row(path, Row(ALL, "^200"), role, client.get(path))


def test_every_action_of_an_organizer_is_logged(site, portal, driver):
    client, chair = site.client("chair"), driver.user("chair")
    for (method, path), row in ROUTES.items():
        if (
            method == "POST"
            and "organizer" in row.allowed
            and "other team" not in row.allowed
            and path not in UNLOGGED
        ):
            before = len(audit_log(portal, chair))
            reply = client.post(path.format_map(defaultdict(lambda: 1, row.path)), **row.request)
            assert len(audit_log(portal, chair)) == before + reply.is_success, path


def test_a_private_score_is_public_once_it_is_released_and_not_before(site):
    visitor, chair = site.client(), site.client("chair")
    for path in ("/board/1", "/api/v1/tasks/1/leaderboard.csv"):
        assert visitor.get(f"{path}?release=1").is_client_error
    seen = chair.get(f"{ADMIN}/tasks/1/preview").json()["digest"]
    assert chair.post(f"{ADMIN}/tasks/1/releases", json={"seen": seen}).status_code == 200
    assert PRIVATE_SCORE in visitor.get("/board/1").text
    assert PRIVATE_SCORE in site.call(site.client("ada"), "show_my_submissions", "").text


def test_a_runner_gets_the_inputs_but_no_answer_no_key_and_no_real_image(site, portal):
    runner = site.runner()
    replies = [
        runner.get(f"/api/v1/runner/inputs/{one}")
        for one in runner.get("/api/v1/runner/hello").json()["hidden_inputs"]
    ]
    text = (
        "".join(reply.text for reply in replies)
        + runner.post("/api/v1/runner/lease", json={"name": "a", "version": VERSION}).text
    )
    assert HIDDEN_QUESTION in text
    assert not any(secret in text for secret in (HIDDEN_ANSWER, "public-", "private-", "CANARY-REAL"))
    shown, real = (
        portal.challenge.hidden_items(1)[0].media[0],
        portal.challenge.hidden_items(2)[0].reference_media[0],
    )
    assert [runner.get(f"/api/v1/runner/media/{name}").status_code for name in (shown, real)] == [200, 403]
    assert site.client("ada").post("/api/v1/keys", json={"role": "runner"}).status_code == 403


def test_only_organizers_add_baselines(site):
    entry = {"task": 1, "repo": "ada/new", "baseline": "Official"}
    assert site.client("ada").post("/api/v1/submissions", json=entry).status_code == 403
    assert (
        site.client("ada")
        .post("/api/v1/tasks/1/run-files?name=a.csv&baseline=x", content=RUN_FILE)
        .status_code
        == 403
    )


@pytest.mark.parametrize("role", ["visitor", "organizer"])
def test_gradios_other_routes_are_closed(portal, role):
    site = Site(portal)
    client = site.client(ROLES[role])
    routes = site.routes(site.app.routes[-1].routes)
    assert len(routes) > 50
    for method, path in routes:
        if not GRADIO_OPEN.fullmatch(path):
            response = client.request(method, re.sub(r"{[^}]+}", "1", path))
            assert (response.status_code, response.text) == (404, "Not found."), path


@pytest.mark.parametrize("headers", [{"Origin": "http://127.0.0.2"}, {"Sec-Fetch-Site": "same-site"}])
def test_another_site_cannot_act_with_a_users_cookie(site, headers):
    client = site.client("ada")
    client.headers.update(headers)
    assert client.post("/api/v1/submissions", json={"task": 1, "repo": "ada/new"}).status_code == 403
    assert site.call(client, "submit", 1, "ada/new", "").status_code == 403
    assert len(site.client("ada").get("/api/v1/submissions").json()) == 3
