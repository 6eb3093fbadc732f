import pytest

from portal.settings import Settings
from tests.support.web import Site

PRIVATE = "/api/v1/admin/submissions"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "cors"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "cors"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Mode": "cors"}, 200),
    ],
)
def test_another_site_reads_as_a_visitor(portal, headers, status):
    chair = Site(portal).client("chair")
    assert chair.get(PRIVATE, headers=headers).status_code == status
    assert chair.get("/api/v1/tasks/1/leaderboard", headers=headers).status_code == 200
    assert chair.get(PRIVATE).status_code == 200


def test_a_copy_of_a_cookie_is_worthless_after_signing_out_and_other_devices_stay(portal, clock):
    site = Site(portal)
    laptop, phone, copy = site.client("chair"), site.client("chair"), site.client()
    copy.cookies.update(dict(laptop.cookies))
    assert copy.get(PRIVATE).status_code == 200
    laptop.post("/auth/logout")
    assert [client.get(PRIVATE).status_code for client in (laptop, copy, phone)] == [403, 403, 200]
    clock.advance(days=8)
    site.client("chair").post("/auth/logout")
    assert [client.get(PRIVATE).status_code for client in (copy, phone)] == [403, 403]


def test_a_visitor_who_asks_too_often_waits_and_nobody_else_does(portal, hub):
    portal.settings = Settings(organizers=("chair",), visitor_rate=5, **hub.environment)
    site, board = Site(portal), "/api/v1/tasks/1/leaderboard"
    ada = site.client("ada", address="2001:db8::1")
    replies = [site.client(address=f"2001:db8::{n}").get(board) for n in range(2, 6)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert (replies[-1].headers["retry-after"], "5 requests per minute" in replies[-1].text) == ("60", True)
    assert (
        site.client(address="2001:db8::1").get(board, headers={"Authorization": "Bearer mvq_x"}).status_code
        == 429
    )
    assert [client.get(board).status_code for client in (ada, site.client(address="192.0.2.1"))] == [200, 200]
