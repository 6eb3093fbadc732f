import csv
import io
import json
import zipfile

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from portal.accounts.teams import rename_team
from portal.exports.tables import export
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.final_runs import rerun_finals
from portal.leaderboard.moves import rescoring
from portal.opening import open_beside_portal
from portal.scoring.rescoring import apply_rescoring, start_rescoring
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.changes import Change, change_entry
from portal.submissions.history import all_submissions
from portal.submissions.intake import submit_repo
from portal.submissions.team_decisions import disqualify
from tests.support.challenges import HIDDEN_ANSWER, PRIVATE_SCORE, WITH_PUBLIC, small_challenge
from tests.support.portals import leaderboard, preview, release
from tests.support.repos import STARTER
from tests.support.servers import medvqa


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task=WITH_PUBLIC)


@pytest.fixture
def chair(driver):
    return driver.user("chair")


def final(portal, chair):
    return [(row.rank, row.team, row.submission) for row in preview(portal).board.rows]


def test_the_best_public_entry_is_final_unless_the_team_chooses_and_never_the_best_private(
    portal, driver, chair
):
    ada = driver.user("ada")
    public, private = driver.scored(ada, "yes"), driver.scored(ada, HIDDEN_ANSWER)
    assert final(portal, chair) == [(1, "ada", public)]
    for number in (public, private):
        change_entry(portal, ada, number, Change(is_final=True))
    assert final(portal, chair) == [(1, "ada", private)]
    change_entry(portal, ada, private, Change(is_withdrawn=True))
    assert final(portal, chair) == [(1, "ada", public)]


def test_a_team_cannot_undo_an_organizers_withdrawal(portal, driver, chair):
    number = driver.scored(ada := driver.user("ada"))
    change_entry(portal, chair, number, Change(is_withdrawn=True))
    with pytest.raises(NotAllowed, match="only they can restore"):
        change_entry(portal, ada, number, Change(is_withdrawn=False))
    assert final(portal, chair) == []


def test_an_entry_after_the_challenge_is_on_the_board_but_not_final(portal, driver, chair, clock):
    end = "2030-01-01 13:00 UTC"
    driver.edit("phases", [{"name": "test", "closes": end}, {"name": "after", "opens": end, "counts": False}])
    first = driver.scored(ada := driver.user("ada"), "no")
    clock.advance(hours=2)
    late = driver.scored(ada, "yes")
    assert (leaderboard(portal, 1).rows[0].submission, final(portal, chair)) == (
        late,
        [(1, "ada", first)],
    )


def test_a_release_is_what_was_previewed_stays_frozen_and_is_corrected_with_a_reason(portal, driver, chair):
    number = driver.scored(ada := driver.user("ada"))
    seen = (leaderboards := LeaderboardCache(portal)).preview(chair, 1).digest
    driver.scored(bob := driver.user("bob"), HIDDEN_ANSWER)
    with pytest.raises(InputError, match="changed since your preview"):
        leaderboards.release(chair, 1, seen=seen, reason="")
    assert release(portal) == 1
    with pytest.raises(InputError, match="are released"):
        change_entry(portal, ada, number, Change(is_withdrawn=True))
    disqualify(portal, chair, bob.team_id, reason="It knew the answers")
    with pytest.raises(InputError, match="Give the reason"):
        release(portal)
    assert release(portal, "One team was disqualified") == 2
    releases = LeaderboardCache(portal).results(1).releases
    assert [[row.team for row in one.board.rows] for one in releases] == [["bob", "ada"], ["ada"]]


def test_a_correction_shows_its_rank_changes_first_and_outlives_a_restart(portal, driver, chair):
    driver.scored(driver.user("ada"), "yes")
    driver.scored(driver.user("bob"), "no")
    for key in ("public-0", "public-1"):
        start_rescoring(portal, chair, 1, {key: ["no"]})
    driver.scoring.score_waiting()
    moves = rescoring(portal, chair, 1).moves[Split.PUBLIC]
    assert [(m.team, m.before, m.after) for m in moves] == [
        ("bob", (2, 0), (1, 0.5)),
        ("ada", (1, 0.75), (2, 0.25)),
    ]
    assert leaderboard(portal, 1).rows[0].team == "ada"

    driver.scored(driver.user("eve"), "no")
    assert len(rescoring(portal, chair, 1).moves[Split.PUBLIC]) == 3
    start_rescoring(portal, chair, 1, {})
    seen = rescoring(portal, chair, 1).digest
    with pytest.raises(InputError, match="still being scored"):
        apply_rescoring(portal, chair, 1, seen=seen)
    start_rescoring(portal, chair, 1, {"public-2": ["yes", "sure"]})
    driver.scoring.score_waiting()
    with pytest.raises(InputError, match="changed since"):
        apply_rescoring(portal, chair, 1, seen=seen)
    apply_rescoring(portal, chair, 1, seen=rescoring(portal, chair, 1).digest)
    driver.scored(driver.user("late"), "no")
    with open_beside_portal(Challenge(portal.challenge.folder), portal.database.path.parent) as again:
        rows = leaderboard(again, 1).rows
    assert [(row.rank, row.scores["accuracy"]) for row in rows] == [(1, 0.5)] * 3 + [(4, 0.25)]


def test_final_entries_are_run_on_a_private_split_that_is_imported_later(challenge, start_driver):
    items = challenge.items(1, Split.PRIVATE)
    (challenge.folder / "data/task1/private.parquet").unlink()
    driver = start_driver(challenge)
    driver.scored(ada := driver.user("ada"), "no")
    best = driver.scored(ada, "yes")
    challenge.write_split(1, Split.PRIVATE, items)
    portal = driver.restart()
    assert preview(portal).unscored == ["ada"]
    assert "1 final submissions are queued" in rerun_finals(portal, chair := driver.user("chair"), 1)
    driver.run_waiting()
    assert final(portal, chair) == [(1, "ada", best)]
    assert not driver.latest_run(chair, best).uses_quota


def test_baselines_are_shown_and_take_no_rank(portal, driver, hub, chair):
    for _ in range(2):
        enter_blind_baselines(portal)
    hub.push("lab/starter", STARTER)
    submit_repo(portal, chair, task=1, repo="lab/starter", baseline="Starter")
    driver.answer(driver.queue.lease("runner"), HIDDEN_ANSWER)
    driver.scored(driver.user("ada"), "no")
    board = leaderboard(portal, 1)
    assert [(row.rank, row.team) for row in board.rows] == [(1, "ada")]
    assert [(row.rank, row.team, row.scores["accuracy"]) for row in board.baselines] == [
        (None, "Without the image", 0.25),
        (None, "Starter", 0.25),
    ]
    assert len(all_submissions(portal, chair)) == 3


def test_teams_with_identical_predictions_are_flagged(portal, driver, chair):
    for name, answer in [("ada", "yes"), ("bob", "yes"), ("eve", "no"), ("eve", "no")]:
        driver.scored(driver.user(name), answer)
    found = all_submissions(portal, chair, "flagged")
    assert [(one.team, one.flags) for one in found] == [
        ("bob", ("The same predictions as ada.",)),
        ("ada", ("The same predictions as bob.",)),
    ]
    assert [one.id for one in all_submissions(portal, chair, "EVE scored")] == [4, 3]
    assert all_submissions(portal, chair, "%") == []


def test_an_export_keeps_text_as_text_and_private_scores_sealed(portal, driver, chair, tmp_path):
    driver.scored(ada := driver.user("ada"))
    rename_team(portal, ada, name := '=HYPERLINK("x")')

    def scores(**options):
        return (
            zipfile.ZipFile(io.BytesIO(export(portal, LeaderboardCache(portal), chair, **options)))
            .read("scores.csv")
            .decode()
        )

    assert (PRIVATE_SCORE in scores(), PRIVATE_SCORE in scores(sealed=True)) == (False, True)
    release(portal)
    driver.scored(driver.user("late"), HIDDEN_ANSWER)
    assert (PRIVATE_SCORE in scores(), "0.714" in scores()) == (True, False)
    done = medvqa(
        "export",
        portal.challenge.folder,
        "--data-dir",
        portal.database.path.parent,
        "--out",
        tmp_path / "out",
    )
    assert done.returncode == 0, done.stderr
    for table, column in [("teams", "name"), ("submissions", "team"), ("scores", "team")]:
        lines = (tmp_path / f"out/{table}.csv").read_text("utf-8-sig").splitlines()
        assert next(csv.DictReader(lines))[column] == f"'{name}"
        assert json.loads((tmp_path / f"out/{table}.json").read_text())[0][column] == name
    assert "results released" in (tmp_path / "out/audit_log.csv").read_text()
    ranked = json.loads(medvqa("rank", tmp_path / "out/cases.csv", "--json").stdout)["ranking"]
    assert ranked[0]["score"] == pytest.approx(2 / 7)
