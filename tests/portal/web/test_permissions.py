"""Every route and every Gradio handler, called directly by everyone."""

import re
from collections import defaultdict
from contextlib import closing

import pytest

from evaluator.errors import Reason
from evaluator.running.tools.trajectory import TrajectoryWriter
from portal.accounts.audit import audit_log
from portal.accounts.keys import create_key
from portal.accounts.registration import Contact, register
from portal.accounts.teams import invite
from portal.context import Mode, MovableClock
from portal.distribution import VERSION
from portal.notices.events import note_events
from portal.reviews.rounds import start_review
from portal.scoring.rescoring import start_rescoring
from portal.store.files import sample_keys_key, trajectory_key
from portal.store.tables import State, Submission
from portal.submissions.medvqa015 import add_draft
from tests.portal.setting_up.test_imports import png, stage
from tests.portal.web.permissions import (
    ADMIN,
    ALL,
    CONTACT,
    FOR_NOBODY,
    FOR_ORGANIZERS,
    HANDLERS,
    ORGANIZER,
    OWNER,
    ROLES,
    ROUTES,
    RUN_FILE,
    SET_UP,
    Row,
)
from tests.support.challenges import (
    HIDDEN_ANSWER,
    HIDDEN_QUESTION,
    PRIVATE_SCORE,
    WITH_PUBLIC,
    small_challenge,
)
from tests.support.images import add_image_task, enter_images, noise
from tests.support.repos import STARTER
from tests.support.web import Site

pytestmark = pytest.mark.slow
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
    portal.files.put(sample_keys_key(1), b'["sample-0"]')
    for shard, result in ((None, "open call"), (0, "CANARY-HIDDEN-LOG")):
        with closing(TrajectoryWriter(portal.files.path(trajectory_key(1, shard)))) as trajectory:
            trajectory.add(0, 1, "tool", {}, {"result": result})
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
    assert response.status_code == row.status_for(role), (name, text)
    assert bool(re.search(row.words, text)) == (role in row.allowed), (name, text)
    if str(name).startswith("/panes/"):
        # An update tells forms apart by these, and by ids.
        forms = [
            re.findall(r'(?:hx-post|data-key)="([^"]*)"', tag) for tag in re.findall("<form[^>]*>", text)
        ]
        names = [*map(tuple, filter(None, forms)), *re.findall(r'\sid="([^"]*)"', text)]
        assert len(names) == len(set(names)), name
    secrets = FOR_NOBODY + (() if role == "organizer" else FOR_ORGANIZERS)
    if role == "organizer" and re.search(
        "suspects|extremes|test-sets|predictions|readings|/trajectory", str(name)
    ):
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


def test_every_action_of_an_organizer_goes_through_and_is_logged(site, portal, driver, monkeypatch):
    client, chair = site.client("chair"), driver.user("chair")

    def seen(path):
        site.leaderboards.refresh()
        return {"json": {"seen": client.get(f"{ADMIN}/tasks/1/{path}").json()["digest"]}}

    def previewed():
        client.post(f"{ADMIN}/tasks/1/rescoring/discard")
        return seen("preview")

    def rescored():
        client.post(f"{ADMIN}/tasks/1/rescoring", json={})
        driver.scoring.score_waiting()
        return seen("rescoring")

    def held():
        with portal.database.transaction() as session:
            run = session.get(Submission, 1).runs[-1]
            run.state, run.reason = State.CHECKING, Reason.COMMIT_UNPROVEN
        return {}

    def in_a_rehearsal():
        portal.mode = Mode(clock=MovableClock())
        return {}

    def as_it_is():
        reply = client.get(f"{SET_UP}/challenge.toml")
        return {"json": {"text": reply.text, "seen": reply.headers["etag"]}}

    def staged():
        assert stage(portal).staged
        return {}

    def a_further_task():
        added = ROUTES["POST", f"{SET_UP}/task"].request["json"] | {"kind": "answers", "number": 9}
        client.post(f"{SET_UP}/task", json=added).raise_for_status()
        portal.signals.is_reopening = False
        return {"json": {"number": 9}}

    def without_data():
        monkeypatch.setattr(portal.challenge, "stored", lambda *_: [])
        return {"json": {"name": "gi-2025"}}

    # The table's requests to these are refused for what they hold, so each gets one that is in order.
    prepared = {
        ADMIN + "/tasks/{task}/releases": previewed,
        ADMIN + "/tasks/{task}/rescoring/apply": rescored,
        ADMIN + "/submissions/{submission}/accept": held,
        ADMIN + "/teams/{team}/deadline": lambda: {
            "json": ROUTES["POST", ADMIN + "/teams/{team}/deadline"].request["json"] | {"after_release": True}
        },
        f"{ADMIN}/clock": in_a_rehearsal,
        f"{SET_UP}/pictures": lambda: {"params": {"name": "a.png"}, "content": png(0)},
        f"{SET_UP}/challenge.toml": as_it_is,
        f"{SET_UP}/task": lambda: {
            "json": ROUTES["POST", f"{SET_UP}/task"].request["json"] | {"kind": "answers"}
        },
        f"{SET_UP}/task/remove": a_further_task,
        f"{SET_UP}/import/apply": staged,
        f"{SET_UP}/preset": without_data,
    }
    # These change nothing but the uploads.
    unlogged = [
        f"{SET_UP}/{name}" for name in ("files", "files/remove", "columns", "import", "import/discard")
    ]
    # It needs a judge, and is tested with one.
    unlogged.append(ADMIN + "/tasks/{task}/verdicts")
    # These need an endpoint or a second phase, and are tested with one.
    unlogged += [
        ADMIN + path
        for path in (
            "/tasks/{task}/endpoints",
            "/submissions/{submission}/budget",
            "/tasks/{task}/carry-over",
        )
    ]
    actions = {
        path: row
        for (method, path), row in ROUTES.items()
        if method == "POST" and "organizer" in row.allowed and "other team" not in row.allowed
    }
    for path in sorted(
        actions.keys() - unlogged, key=lambda path: (path.endswith("preset"), list(actions).index(path))
    ):
        portal.signals.is_reopening, row = False, actions[path]
        request = prepared[path]() if path in prepared else row.request
        before = len(audit_log(portal, chair))
        reply = client.post(path.format_map(defaultdict(lambda: 1, row.path)), **request)
        assert reply.status_code == 200, (path, reply.text)
        assert [line.organizer for line in audit_log(portal, chair)[: -before or None]] == ["chair"], path


def test_a_private_score_is_public_once_it_is_released_and_not_before(site):
    visitor, chair = site.client(), site.client("chair")
    for path in ("/board/1", "/api/v1/tasks/1/leaderboard.csv"):
        assert visitor.get(f"{path}?release=1").is_client_error
    chair.post(f"{ADMIN}/tasks/1/rescoring/discard")
    seen = chair.get(f"{ADMIN}/tasks/1/preview").json()["digest"]
    assert chair.post(f"{ADMIN}/tasks/1/releases", json={"seen": seen}).status_code == 200
    assert PRIVATE_SCORE in visitor.get("/board/1").text
    assert PRIVATE_SCORE in site.client("ada").get("/panes/mine").text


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
