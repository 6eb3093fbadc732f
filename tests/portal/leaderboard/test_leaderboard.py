from tests.support.challenges import small_challenge
from tests.support.portals import leaderboard


def test_each_teams_best_entry_counts_and_ties_share_a_rank(tmp_path, start_driver, clock):
    driver = start_driver(small_challenge(tmp_path / "small", task="least_group = 2"))
    portal = driver.portal
    for name, answer in [("eve", "no"), ("bob", "yes"), ("ada", "no"), ("ada", "yes"), ("ada", "no")]:
        clock.advance(minutes=1)
        driver.scored(driver.user(name), answer)
    driver.submit(driver.user("unscored"))
    rows = leaderboard(portal, 1).rows
    assert [(row.rank, row.team, row.scores["accuracy"]) for row in rows] == [
        (1, "bob", 0.75),
        (1, "ada", 0.75),
        (3, "eve", 0.0),
    ]
    assert rows[0].by_group == {"question_type": {"even": 1.0, "odd": 0.5}}


def test_too_little_data_says_so_and_shows_no_interval(portal, driver):
    driver.scored(driver.user("ada"))
    board = leaderboard(portal)
    assert "rests on 4 images" in board.caveat
    assert (board.rows[0].intervals, board.rows[0].p_first) == ({}, None)
