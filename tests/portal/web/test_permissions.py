"""Every route and every Gradio handler, called directly by everyone.

A row names the words that only a permitted caller gets. Ada owns submission 1; Bob is another team.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from portal.accounts.keys import create_key
from portal.reviews.rounds import start_review
from portal.submissions.drafts import add_draft
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION, PRIVATE_SCORE, small_challenge
from tests.support.hub import TOKEN
from tests.support.images import add_image_task, enter_images, noise
from tests.support.repos import STARTER
from tests.support.web import Site

ROLES = {"visitor": None, "participant": "ada", "other team": "bob", "organizer": "chair", "reviewer": "rita"}
ALL, USERS = set(ROLES), set(ROLES) - {"visitor"}
OWNER, ORGANIZER, REVIEWER, NOBODY = {"participant"}, {"organizer"}, {"reviewer"}, set()
FOR_ORGANIZERS = (PRIVATE_SCORE, "CANARY-HIDDEN-LOG", HIDDEN_QUESTION, "CANARY-REAL")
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


ROUTES = {
    ("GET", "/healthz"): Row(ALL, "ok"),
    ("GET", "/api/v1/openapi.json"): Row(ALL, "paths"),
    ("GET", "/api/v1/tasks/{task}/leaderboard"): Row(ALL, "0.75"),
    ("POST", "/api/v1/submissions"): Row(OWNER, '"commit"', request={"json": {"task": 1, "repo": "ada/new"}}),
    ("POST", "/api/v1/tasks/{task}/run-files"): Row(
        USERS, '"commit"', request={"params": {"name": "run.csv"}, "content": RUN_FILE}
    ),
    ("GET", "/api/v1/submissions"): Row(OWNER, "ada/model"),
    ("GET", "/api/v1/submissions/{submission}"): Row(OWNER | ORGANIZER, "ada/model"),
    ("GET", "/api/v1/runs/{run}/log"): Row(OWNER | ORGANIZER, "open log"),
    ("GET", "/api/v1/runs/{run}/hidden-log"): Row(ORGANIZER, "CANARY-HIDDEN-LOG"),
    ("GET", "/api/v1/runs/{run}/neighbours"): Row(ORGANIZER, "CANARY-REAL", path={"run": 2}),
    ("GET", "/api/v1/runs/{run}/neighbours/{rank}/{side}.png"): Row(
        ORGANIZER, "PNG", path={"run": 2, "side": "real"}
    ),
    ("GET", "/api/v1/reviews/next"): Row(REVIEWER, "Prompt"),
    ("GET", "/api/v1/reviews/{review}/images/{position}"): Row(REVIEWER, "PNG"),
    ("POST", "/api/v1/reviews/{review}/images/{position}"): Row(
        REVIEWER, "^200", request={"json": {"realism": 1, "utility": 1, "judged_real": False}}
    ),
    ("GET", "/api/v1/reviews/{review}/ratings.csv"): Row(ORGANIZER, "realism"),
    ("POST", "/api/v1/reviews/{review}"): Row(ORGANIZER, "^200", request={"json": {"on_board": True}}),
    ("GET", "/api/v1/tasks/{task}/reviews"): Row(ORGANIZER, "rita", path={"task": 2}),
    ("POST", "/api/v1/tasks/{task}/reviews"): Row(
        ORGANIZER, "^200", request={"json": {"reviewers": "sam", "images_a_team": 2}}, path={"task": 2}
    ),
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
    "show_leaderboard": Row(ALL, "0.7500", ["", 1]),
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
    "show_admin": Row(ORGANIZER, PRIVATE_SCORE, [""]),
}
# Gradio's own routes that stay open. They serve the page, and hold nothing that depends on the viewer.
GRADIO_OPEN = re.compile(
    r"/(|config/?|theme\.css|robots\.txt|favicon\.ico|manifest\.json|openapi\.json|pwa_icon.*"
    r"|(svelte|static|assets)/.*|gradio_api/(info/?|app_id/?|startup-events|theme\.css|heartbeat/.*))"
)


@pytest.fixture
def challenge(tmp_path):
    return add_image_task(small_challenge(tmp_path / "challenge", task='accepts = ["repo", "file"]'))


@pytest.fixture
def site(portal, driver, hub):
    driver.scored(driver.user("ada"))
    enter_images(driver, driver.user("ada"), noise)
    start_review(portal, driver.user("chair"), task=2, reviewers="rita", images_a_team=2)
    for name in ("new", "newer"):
        hub.push(f"ada/{name}", STARTER)
        add_draft(portal, file_name="ada-_-_-1-_-_-task1.json", repo=f"ada/{name}")
    create_key(portal, driver.user("ada"), label="laptop")
    portal.settings = portal.settings.model_copy(update={"old_client": True})
    return Site(portal)


def assert_row(name, row, role, response):
    text = f"{response.status_code} {response.headers.get('location', '')} {response.text}"
    assert response.status_code < 500, (name, text)
    assert bool(re.search(row.words, text)) == (role in row.allowed), (name, text)
    secrets = FOR_NOBODY + (() if role == "organizer" else FOR_ORGANIZERS)
    assert [secret for secret in secrets if secret in text] == [], name


def test_every_route_and_handler_has_a_row(site):
    assert site.routes() == set(ROUTES)
    assert set(site.handlers) == set(HANDLERS)


@pytest.mark.parametrize("role", ROLES)
def test_each_caller_gets_what_the_table_says_and_no_more(site, role):
    client = site.client(ROLES[role])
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
    assert len(client.get("/api/v1/submissions").json()) == 2
