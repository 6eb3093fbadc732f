"""What My submissions and the Submit tab say of a team's submissions."""

import pytest

from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.own_ranks import OwnRank, own_rank
from portal.store.tables import Submission
from portal.submissions.changes import Change, change_entry
from portal.submissions.history import recent_submission
from tests.support.challenges import large_challenge, right_on
from tests.support.web import Site


@pytest.fixture
def challenge(tmp_path):
    return large_challenge(tmp_path / "challenge", images=20)


def test_a_teams_best_has_the_boards_rank_and_the_others_the_rank_that_they_would_have(portal, driver):
    ada = driver.user("ada")
    driver.scored(driver.user("bob"), right_on(0.5))
    own = [driver.scored(ada, right_on(share)) for share in (1, 0.8, 0.5, 0.2, 0.9)]
    change_entry(portal, ada, own[-1], Change(is_withdrawn=True))
    results = LeaderboardCache(portal).results(1)
    assert [own_rank(results, "main", number) for number in own] == [
        OwnRank(1, is_on_board=True),
        OwnRank(1, is_on_board=False),
        OwnRank(1, is_on_board=False),
        OwnRank(2, is_on_board=False),
        None,
    ]


def test_the_submit_tab_shows_a_submission_until_an_hour_after_its_run_has_ended(portal, driver, clock):
    number = driver.submit(ada := driver.user("ada"))
    clock.advance(hours=5)
    driver.answer(driver.queue.lease("runner"))
    clock.advance(minutes=59)
    shown = recent_submission(portal, ada)
    assert (shown.id, shown.submitted_by) == (number, "ada")
    clock.advance(minutes=2)
    assert recent_submission(portal, ada) is None


def test_the_time_of_the_next_free_run_is_one_that_the_browser_makes_local(portal, driver):
    driver.edit("quota-1", {"daily": 1})
    driver.scored(driver.user("ada"))
    assert (
        '<time datetime="2030-01-02T12:01:00+00:00">'
        in Site(portal).client("ada").get("/panes/allowance").text
    )


def test_a_name_in_the_table_stays_text(portal, driver):
    number = driver.scored(driver.user("ada"))
    with portal.database.transaction() as session:
        session.get_one(Submission, number).repo_id = "<i>a/b"
    table = Site(portal).client("ada").get("/panes/mine").text
    assert "&lt;i&gt;a/<wbr>b" in table and "<i>" not in table
