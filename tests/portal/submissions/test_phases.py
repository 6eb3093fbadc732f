"""Phases in the file, and hidden splits of their own."""

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.uploads import submit_file
from tests.support.challenges import small_challenge
from tests.support.portals import leaderboard, preview, release
from tests.support.sources import load, stand_in
from tests.support.web import Site

pytestmark = pytest.mark.slow
PHASES = """
[[phases]]
name = "Validation"
closes = "2030-01-02 00:00 UTC"
[[phases]]
name = "Test"
opens = "2030-01-02 00:00 UTC"
closes = "2030-01-03 00:00 UTC"
"""


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", top=PHASES, task='accepts = ["repo", "file"]')


def add_split(challenge, split, phase, names, answer="cyst"):
    folder = challenge.folder.parent
    for name in names:
        stand_in(folder / f"{name}.png")
    (folder / "rows.csv").write_text(
        "id,image,question,answer\n" + "".join(f"{n},{n},What?,{answer}\n" for n in names)
    )
    load(Challenge(challenge.folder), folder / "rows.csv", f"{split}=1", phase=phase)


def ranking(board):
    return [(row.team, row.scores["accuracy"]) for row in board.rows]


@pytest.mark.parametrize(
    ("top", "change"),
    [(PHASES, ('"Validation"', '"Development"')), ("", ("[[tasks]]", f"{PHASES}[[tasks]]"))],
    ids=["renamed", "added"],
)
def test_the_file_cannot_take_a_phase_from_its_submissions(tmp_path, start_driver, top, change):
    (driver := start_driver(small_challenge(tmp_path / "small", top=top))).scored(driver.user("ada"))
    with pytest.raises(InputError, match="has submissions, so it must keep its name"):
        driver.restart(*change)


def test_a_phase_with_its_own_split_has_its_own_board_and_baseline(challenge, start_driver, clock):
    add_split(challenge, "public", "Test", "ab")
    enter_blind_baselines(portal := (driver := start_driver(challenge)).portal)
    driver.scored(ada := driver.user("ada"), "yes")
    assert leaderboard(portal).phase == ""
    clock.advance(days=1)
    later = driver.scored(ada, lambda key: "cyst" if key == "a" else "no")
    submit_file(portal, driver.user("bob"), task=1, name="run.csv", content=b"id,answer\na,cyst\nb,cyst\n")
    driver.scoring.score_waiting()
    validation, test = leaderboard(portal, phase="Validation"), leaderboard(portal)
    assert (ranking(validation), ranking(test)) == ([("ada", 0.75)], [("bob", 1), ("ada", 0.5)])
    assert [[row.scores["accuracy"] for row in one.baselines] for one in (validation, test)] == [[0.25], [0]]
    page = Site(portal).client().get("/board/1?phase=Validation").text
    assert ("0.7500" in page, "bob" in page) == (True, False)

    clock.advance(days=1)
    driver.run_waiting()
    final = preview(portal)
    assert ([row.submission for row in final.board.rows], final.unscored) == ([later], ["bob"])


def test_phases_with_private_splits_of_their_own_are_released_each_by_itself(challenge, start_driver, clock):
    add_split(challenge, "private", "Validation", "ab")
    (driver := start_driver(challenge)).scored(driver.user("ada"), "cyst")
    clock.advance(days=1)
    driver.scored(driver.user("bob"), "yes")
    driver.run_waiting()
    assert (release(driver.portal, phase="Validation"), preview(driver.portal).board.rows) == (1, ())
    assert "Public leaderboard" in Site(driver.portal).client().get("/board/1").text
    clock.advance(days=1)
    driver.run_waiting()
    assert (ranking(preview(driver.portal).board), release(driver.portal)) == ([("bob", 0.2857)], 2)


def test_a_phase_whose_split_is_missing_takes_no_submission(challenge, start_driver, clock):
    (challenge.folder / "data/task1/public.parquet").unlink()
    add_split(challenge, "public", "Validation", "ab")
    (driver := start_driver(challenge)).scored(ada := driver.user("ada"))
    clock.advance(days=1)
    with pytest.raises(InputError, match="not open in the phase Test yet"):
        driver.submit(ada)


def test_a_phase_with_a_split_keeps_its_name(challenge, start_driver):
    add_split(challenge, "public", "Test", "ab")
    with pytest.raises(InputError, match="Test has a split of its own"):
        start_driver(challenge).restart('"Test"', '"Final"')


@pytest.mark.parametrize(
    ("split", "phase", "names", "words"),
    [
        ("public", "Tset", "cd", "Its phases are: Validation, Test"),
        ("train", "Test", "cd", "serve all phases"),
        ("private", "Test", "bc", "belong to the public split: b"),
    ],
)
def test_a_bad_import_for_a_phase_is_refused(challenge, split, phase, names, words):
    add_split(challenge, "public", "Validation", "ab")
    with pytest.raises(InputError, match=words):
        add_split(challenge, split, phase, names)


def test_a_key_that_two_phases_have_is_corrected_in_the_named_one(challenge, start_driver):
    add_split(challenge, "public", "Validation", "ab")
    add_split(challenge, "public", "Test", "ab", answer="stone")
    (driver := start_driver(challenge)).scored(driver.user("ada"), "mass")
    site = Site(driver.portal)
    assert "Name the phase" in site.post("admin/tasks/1/rescoring", key="a", references=["mass"]).text
    site.apply_rescoring(driver, key="a", references=["mass"], phase="Validation")
    assert ranking(leaderboard(driver.portal)) == [("ada", 0.5)]
    assert driver.portal.challenge.hidden_items(1, "Test")[0].references == ("stone",)
