"""Rows, references or metrics change, in Admin or in the challenge's files."""

import json
import re

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from tests.support.challenges import WITH_PUBLIC, large_challenge, small_challenge
from tests.support.sources import load, stand_in
from tests.support.web import Site

pytestmark = pytest.mark.slow
ROWS = [(f"scan{number}", "What is it?", f"finding {number}") for number in range(6)]
OPTIONS = {"A": "cyst", "B": "cystic mass", "C": "stone"}


def with_rows(challenge, rows, split="public"):
    """A table without ids, so that its rows are known by their position."""
    folder = challenge.folder.parent
    for name, *_ in rows:
        stand_in(folder / f"{name}.png")
    (folder / "rows.csv").write_text(
        "image,question,answer\n" + "".join(f"{','.join(row)}\n" for row in rows)
    )
    load(Challenge(challenge.folder), folder / "rows.csv", f"{split}=1", overwrite=True)
    return challenge


def perfect(rows):
    return lambda key: rows[int(key)][2] if key.isdecimal() else "no"


def with_config(challenge, *changes):
    file = challenge.folder / "challenge.toml"
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        file.write_text(file.read_text().replace(old, new))
    return Challenge(challenge.folder)


def board(site):
    return site.get("tasks/1/leaderboard").json()


def scores(found, metric="accuracy"):
    return [(row["rank"], row["team"], row["scores"][metric], row["is_outdated"]) for row in found["rows"]]


def test_a_perfect_team_stays_perfect_when_a_deleted_row_shifts_the_keys(challenge, start_driver):
    (driver := start_driver(with_rows(challenge, ROWS))).scored(driver.user("ada"), perfect(ROWS))
    with_rows(challenge, ROWS[1:])
    site = Site(driver.restart())
    site.apply_rescoring(driver)
    assert scores(board(site)) == [(1, "ada", 1, False)]


def test_a_correction_follows_its_question_when_the_keys_shift(challenge, start_driver):
    rows = [(name, question, "yes") for name, question, _ in ROWS]
    (driver := start_driver(with_rows(challenge, rows))).scored(
        driver.user("ada"), lambda key: "no" if key == "2" else "yes"
    )
    driver.apply({"2": ["no"]})
    with_rows(challenge, rows[1:])
    site = Site(driver.restart())
    driver.apply()
    assert scores(board(site)) == [(1, "ada", 1, False)]


def test_scores_of_two_variants_of_a_metric_are_never_ranked_together(challenge, start_driver):
    (driver := start_driver(challenge)).scored(driver.user("ada"), "The yes")
    site = Site(driver.restart('["accuracy"', '["vqa-med/accuracy"'))
    driver.scored(driver.user("bob"), "The yes")
    assert scores(before := board(site)) == [(1, "ada", 0, True)]
    assert scores(before["apart"][0]) == [(None, "bob", 0.75, False)]
    assert site.client().get("/api/v1/entries/1/against/2").status_code == 400
    moves = site.apply_rescoring(driver)["moves"]["public"]
    assert [(one["team"], one["before"], one["after"]) for one in moves] == [
        ("ada", [1, 0], [1, 0.75]),
        ("bob", None, [1, 0.75]),
    ]
    assert scores(board(site)) == [(1, "ada", 0.75, False), (1, "bob", 0.75, False)]


def test_a_preview_leaves_the_intervals_as_they_were(tmp_path, start_driver):
    driver = start_driver(large_challenge(tmp_path / "large", questions=1))
    driver.scored(driver.user("ada"), "The yes")
    site = Site(driver.restart('["accuracy"', '["vqa-med/accuracy"'))
    site.post("admin/tasks/1/rescoring")
    driver.scoring.score_waiting()
    site.post("admin/tasks/1/rescoring/discard")
    (row,) = board(Site(driver.restart()))["rows"]
    assert row["scores"]["accuracy"] == row["intervals"]["accuracy"][0] == 0


def test_the_portal_starts_when_a_metric_has_other_statistics_under_the_same_name(challenge, start_driver):
    driver = start_driver(with_config(challenge, '"f1"', '"vqa-med/bleu"'))
    driver.scored(driver.user("ada"))
    site = Site(driver.restart("vqa-med/bleu", "bleu"))
    assert scores(board(site), "bleu") == [(1, "ada", 0.75, True)]
    site.apply_rescoring(driver)
    assert scores(board(site), "bleu") == [(1, "ada", 0.5841, False)]


def test_ranking_by_a_new_metric_keeps_the_old_board_and_says_why(challenge, start_driver):
    (driver := start_driver(challenge)).scored(driver.user("ada"))
    site = Site(driver.restart('"f1"]', '"f1", "rouge1"]', 'rank_by = "accuracy"', 'rank_by = "rouge1"'))
    assert scores(board(site)) == [(1, "ada", 0.75, True)]
    assert "This ranking is outdated" in site.client().get("/board/1").text
    site.apply_rescoring(driver)
    assert (board(site)["rank_by"], board(site)["notice"]) == ("rouge1", "")


@pytest.mark.parametrize("metric", ["choice_accuracy", "mm-neuroonco/accuracy", "deeptumorvqa/choice"])
def test_a_second_right_option_counts_from_an_import_and_from_a_correction(
    challenge, start_driver, tmp_path, metric
):
    name = "choice_accuracy" if metric == "choice_accuracy" else "accuracy"
    changed = with_config(
        challenge, '"answers"', '"choices"', '"accuracy", "f1"', f'"{metric}"', '= "accuracy"', f'= "{name}"'
    )
    lines = [
        {"id": key, "image": f"{key}.png", "question": "Which?", "options": OPTIONS, "answer": right}
        for key, right in (("one", ["A", "cystic mass"]), ("two", "A"))
    ]
    (tmp_path / "rows.json").write_text(json.dumps(lines))
    for key in ("one", "two"):
        stand_in(tmp_path / f"{key}.png")
    load(changed, tmp_path / "rows.json", overwrite=True)
    (driver := start_driver(changed)).scored(driver.user("ada"), "B")
    site = Site(driver.portal)
    assert scores(board(site), name) == [(1, "ada", 0.5, False)]
    site.apply_rescoring(driver, key="two", references=["A", "B"])
    assert scores(board(site), name) == [(1, "ada", 1, False)]


def test_a_metric_with_nothing_to_count_has_no_value(challenge, start_driver):
    private = [item._replace(keywords=("yes",)) for item in challenge.items(1, Split.PRIVATE)]
    challenge.write_split(1, Split.PRIVATE, private)
    driver = start_driver(with_config(challenge, '"f1"', '"keyword_recall"'))
    driver.scored(driver.user("ada"))
    assert board(Site(driver.portal))["rows"][0]["scores"] == {"accuracy": 0.75}
    site = Site(driver.restart('= "accuracy"', '= "keyword_recall"'))
    site.apply_rescoring(driver)
    assert (board(site)["rows"], "has nothing to count" in board(site)["notice"]) == ([], True)


def test_entries_that_saw_other_inputs_are_named_and_run_again_free_of_quota(challenge, start_driver):
    driver = start_driver(with_rows(challenge, ROWS[:4]))
    number = driver.scored(ada := driver.user("ada"), perfect(ROWS))
    with_rows(challenge, ROWS)
    site = Site(driver.restart())
    assert driver.apply().left_out == [number]
    assert (scores(board(site)), scores(board(site)["apart"][0])) == ([], [(None, "ada", 1, True)])
    assert site.get(f"submissions/{number}", "ada").json()["is_outdated"]
    assert re.search(
        r"ada, submission 1.\s+It was not asked", site.client("chair").get("/panes/results").text
    )
    assert "1 submissions are queued" in site.post("admin/tasks/1/rerun-outdated").text
    driver.run_waiting()
    assert (scores(board(site)), board(site)["apart"]) == ([(1, "ada", 1, False)], [])
    assert not driver.latest_run(ada, number).uses_quota


def test_a_run_whose_rows_were_replaced_meanwhile_goes_back_to_the_queue(challenge, start_driver):
    number = (driver := start_driver(with_rows(challenge, ROWS[:4]))).submit(ada := driver.user("ada"))
    lease = driver.queue.lease("runner")
    with_rows(challenge, ROWS)
    driver.restart()
    driver.answer(lease)
    assert driver.latest_run(ada, number).state == "queued"


def test_changing_the_file_back_ends_the_wait_and_ranks_those_who_came_meanwhile(challenge, start_driver):
    (driver := start_driver(challenge)).scored(driver.user("ada"), "no")
    driver.restart('"f1"', '"rouge1"')
    driver.scored(driver.user("bob"))
    site = Site(driver.restart('"rouge1"', '"f1"'))
    driver.scoring.score_waiting()
    assert scores(board(site)) == [(1, "bob", 0.75, False), (2, "ada", 0, False)]


def test_a_release_waits_for_a_change_to_be_applied(tmp_path, start_driver):
    challenge = small_challenge(tmp_path / "small", task=WITH_PUBLIC)
    (driver := start_driver(challenge)).scored(driver.user("ada"))
    challenge.write_split(1, Split.PRIVATE, challenge.items(1, Split.PRIVATE)[1:])
    site = Site(driver.restart())
    seen = site.get("admin/tasks/1/preview", "chair").json()["digest"]
    assert "Apply the new scores first" in site.post("admin/tasks/1/releases", seen=seen).text
