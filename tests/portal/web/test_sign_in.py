import httpx2
import pytest

from portal.accounts.actors import sign_in
from portal.context import Mode
from portal.settings import Settings
from tests.support.repos import STARTER
from tests.support.web import Site


def test_only_a_writing_role_makes_an_organizations_repo_ones_own(portal, hub):
    hub.orgs = {"ada": [("lab", "write")], "bob": [("lab", "read")], "eve": [("lab", "contributor")]}
    hub.push("lab/model", STARTER)
    site, entry = Site(portal), {"task": 1, "repo": "lab/model"}
    replies = [
        site.client(name).post("/api/v1/submissions", json=entry).json() for name in ("bob", "eve", "ada")
    ]
    assert [reply.get("reason") for reply in replies] == ["not_owner", "not_owner", None]


def test_a_sign_in_loads_no_certificates(portal, monkeypatch):
    site, loads = Site(portal), []
    make = httpx2.create_ssl_context
    monkeypatch.setattr("httpcore2.default_ssl_context", lambda **_: loads.append(1) or make(verify=False))
    assert site.client("ada").get("/api/v1/submissions").status_code == 200 and not loads
    httpx2.Client()
    assert loads


def test_a_renamed_account_stays_itself_and_the_names_new_holder_is_someone_else(portal):
    first = sign_in(portal, sub="one", name="ada")
    assert sign_in(portal, sub="one", name="ada2").user_id == first.user_id
    assert sign_in(portal, sub="two", name="ada").user_id != first.user_id


def test_on_a_space_the_callback_is_its_public_address_and_the_cookie_works_in_a_frame(portal, hub):
    portal.settings = Settings(SPACE_HOST="lab-portal.hf.space", **hub.environment)
    response = Site(portal).client().get("/auth/login")
    assert "https%3A%2F%2Flab-portal.hf.space%2Fauth%2Fcallback" in response.headers["location"]
    assert all(flag in response.headers["set-cookie"] for flag in ("samesite=none", "secure", "httponly"))


@pytest.mark.parametrize(
    ("where", "headers", "status"),
    [
        ({}, {}, 303),
        ({"address": "192.0.2.7"}, {}, 404),
        ({"url": "http://rebound.example"}, {}, 404),
        ({}, {"X-Forwarded-For": "192.0.2.7"}, 404),
    ],
)
def test_try_out_accounts_work_on_loopback_alone(portal, where, headers, status):
    portal.mode = Mode(try_out=True)
    client = Site(portal).client(**where)
    assert client.post("/auth/try-out", data={"name": "ada"}, headers=headers).status_code == status


def test_a_try_out_cookie_is_worthless_once_try_out_is_off(portal):
    portal.mode = Mode(try_out=True)
    client = Site(portal).client()
    client.post("/auth/try-out", data={"name": "organizer"})
    assert client.get("/api/v1/submissions").status_code == 200
    portal.mode = Mode()
    assert client.get("/api/v1/submissions").status_code == 403


def test_the_board_has_an_etag_that_changes_with_it(portal, driver):
    client, path = (site := Site(portal)).client(), "/api/v1/tasks/1/leaderboard"
    known = {"If-None-Match": client.get(path).headers["etag"]}
    assert client.get(path, headers=known).status_code == 304
    driver.scored(driver.user("ada"))
    # A request computes nothing: the background does.
    assert client.get(path, headers=known).status_code == 304
    site.leaderboards.refresh()
    assert client.get(path, headers=known).json()["rows"][0]["team"] == "ada"
