"""A submission's card and its mistakes, on the pages and in the files."""

import json
from pathlib import Path

import pytest

from evaluator.running.job import Progress, Stage
from portal.leaderboard.final_runs import queue_final_runs
from tests.support.cards import ALL_FOUR, HIDDEN_WORD, READS_BRIGHTNESS, light_and_dark, looks_up_checksums
from tests.support.challenges import with_metrics
from tests.support.portals import leaderboard
from tests.support.repos import script, write_folder
from tests.support.servers import medvqa
from tests.support.sources import stand_in
from tests.support.web import Site

TASK = 'groups = ["sex", { column = "age", edges = [40, 60] }]\n' + ALL_FOUR
ALWAYS_NO = 'for prediction in predictions: prediction["answer"] = "no"'


@pytest.fixture
def challenge(tmp_path):
    return light_and_dark(tmp_path / "challenge", task=TASK)


def run_all(driver, machine, actor, files):
    number = driver.submit(actor, files)
    while driver.latest_run(actor, number).state not in ("scored", "failed"):
        driver.run_next(machine)
    return number


def test_the_card_is_on_every_page_and_file_and_none_holds_a_hidden_word(portal, driver, challenge, machine):
    ada, bob = driver.user("ada"), driver.user("bob")
    first = run_all(driver, machine, ada, script(ALWAYS_NO))
    second = run_all(driver, machine, ada, script(READS_BRIGHTNESS))
    table = run_all(driver, machine, bob, looks_up_checksums(challenge))
    site = Site(portal)
    pages = {number: site.client().get(f"/entries/{number}").text for number in (first, second, table)}
    assert "It does worse where sex is “F” (0.00) than where it is “M” (1.00)" in pages[first]
    assert "No gap by sex or age is beyond chance" in pages[second] and "40 to under 60" in pages[second]
    assert (
        "With added noise, its score is worse by 1.00." in pages[table] and "figure-seconds" in pages[table]
    )
    assert "A question took at most 0.039 s on a processor, with no GPU." in pages[table]
    assert "30 cases" in site.client().get("/board/1?section=groups").text

    team, run = site.client("ada"), driver.latest_run(ada, second).id
    earlier = team.get(f"/runs/{driver.latest_run(ada, first).id}/mistakes").text
    assert "3 of 6 answers are wrong." in earlier and "The commonest confusions" in earlier
    later = team.get(f"/runs/{run}/mistakes").text
    assert "0 of 6 answers are wrong. Since the last time, 3 became right and 0 became wrong." in later
    assert team.get("/tasks/1/sample/5.jpg").is_success and team.get("/tasks/1/sample/6.jpg").is_client_error
    assert site.client("bob").get(f"/runs/{run}/mistakes").status_code == 404

    driver.close()
    queue_final_runs(portal)
    for _ in range(6):
        driver.run_next(machine)
    site.leaderboards.refresh()
    assert 'other_images":null' in site.get("tasks/1/leaderboard").text
    site.release()
    released = site.client().get(f"/entries/{second}?release=1").text
    assert "with only their images exchanged" in released and "so it uses the image" in released
    export, report, archive = (site.unzipped(f"{name}.zip") for name in ("export", "report", "archive"))
    changes = [
        row for row in json.loads(export["robustness.json"]) if row["release"] and row["team"] == "bob"
    ]
    assert [row["value"] for row in changes[:4]] == [-1] * 4 and changes[4]["change"] == "other image"
    assert all(len(export[f"{name}.csv"].splitlines()) > 4 for name in ("subgroups", "gaps", "costs"))
    assert "groups, robustness and cost" in report["report.html"]
    assert "With added noise, its score is worse" in archive[f"entry-{table}-release-1.html"]

    own = driver.latest_run(bob, table).id
    paths = [
        "/panes/mine",
        "/board/1",
        "/board/1?release=0",
        "/board/1?section=groups",
        f"/runs/{own}/mistakes",
        f"/api/v1/runs/{own}/log",
    ]
    paths += [f"/entries/{table}", f"/api/v1/submissions/{table}", "/api/v1/tasks/1/leaderboard"]
    seen = [site.client("bob").get(path).raise_for_status().text for path in paths]
    assert HIDDEN_WORD not in "".join([*seen, released, *archive.values(), *report.values()])
    assert f"{HIDDEN_WORD}-QUESTION" in site.get(f"admin/runs/{own}/predictions", "chair").text


def test_a_task_that_hands_out_no_sample_shows_none_of_its_pictures(start_driver, tmp_path):
    driver = start_driver(light_and_dark(tmp_path / "c", task='accepts = ["file"]\ndownloads = []'))
    assert Site(driver.portal).client("ada").get("/tasks/1/sample/0.jpg").is_client_error


def test_the_time_of_the_changed_rows_fails_no_run(start_driver, tmp_path):
    driver = start_driver(light_and_dark(tmp_path / "c", task=TASK + "limits.run_seconds = 100"))
    ada = driver.user("ada")
    number = driver.submit(ada)
    scored = driver.queue.lease("runner")
    driver.queue.progress(scored, Progress(stage=Stage.RUN))
    apart = driver.queue.lease("other")
    driver.queue.progress(apart, Progress(stage=Stage.RUN))
    assert scored.job.scored_rows == 60
    assert apart.job.hidden.is_apart and driver.queue.renew(scored, 99) and driver.queue.renew(apart, 99)
    for lease in (scored, apart):
        driver.answer(lease)
    assert driver.latest_run(ada, number).state == "scored"


def test_a_board_that_ranks_by_the_worst_group_has_its_intervals_and_warns_of_a_gap(start_driver, tmp_path):
    challenge = light_and_dark(tmp_path / "c", task='groups = ["sex"]')
    driver = start_driver(with_metrics(challenge, '"accuracy", "worst_group"', "worst_group"))
    driver.scored(
        driver.user("even"), lambda key: "?" if int(key[7:]) % 10 < 4 else "no" if int(key[7:]) % 2 else "yes"
    )
    driver.scored(driver.user("uneven"), lambda key: "no" if int(key[7:]) % 6 else "yes")
    even, uneven = leaderboard(driver.portal).rows
    assert (even.team, even.scores["worst_group"], uneven.scores["accuracy"]) == ("even", 0.6, 0.6667)
    low, high = uneven.intervals["worst_group"]
    assert 0.1 < low < 1 / 3 < high < 0.6 and uneven.rank_interval
    visitor = Site(driver.portal).client()
    assert visitor.get("/board/1").text.count("uneven by sex") == 1
    assert visitor.get("/board/1?section=groups").text.count("a real gap") == 1


def test_the_commands_tell_of_robustness_and_of_mistakes(sandboxed, challenge, tmp_path):
    flags = ["--competition", challenge.folder, "--task=1", "--repo_id", tmp_path / "repo"]
    write_folder(tmp_path / "repo", looks_up_checksums(challenge))
    robustness = json.loads(medvqa("challenge_evaluate", *flags, "--json").stdout)["robustness"]
    assert robustness["turn"] == {"value": -1, "interval": [-1, pytest.approx(-0.9, abs=0.05)]}
    assert "3 times it said nothing where the reference is 'yes'" in medvqa("validate", *flags).stderr
    write_folder(tmp_path / "repo", script())
    told = medvqa("validate", *flags).stderr
    assert "3 of 6 answers are wrong. Since the last time, 3 became right and 0 became wrong." in told
    page = Path(told.partition("See them in ")[2].splitlines()[0]).read_text()
    assert page.count("data:image/jpeg") == 6 and HIDDEN_WORD not in page


def test_score_writes_one_file_and_replaces_only_its_own(challenge, tmp_path):
    rows = [(f"q{n}", "FM"[n % 2], "<b>yes</b>" if n % 2 == 0 else "no") for n in range(40)]
    for key, _, _ in rows:
        stand_in(tmp_path / f"{key}.png")
    references = "".join(
        f"{key},{key}.png,Is it?,no,{sex},{n + 20}\n" for n, (key, sex, _) in enumerate(rows)
    )
    (tmp_path / "references.csv").write_text("id,image,question,answer,sex,age\n" + references)
    (tmp_path / "run.csv").write_text("id,answer\n" + "".join(f"{key},{reply}\n" for key, _, reply in rows))
    flags = ["score", "--competition", challenge.folder, "--task=1", "--data_root", tmp_path]
    flags += ["--references", tmp_path / "references.csv", "--predictions", tmp_path / "run.csv"]
    done = medvqa(*flags, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "20 of 40 answers are wrong" in done.stderr and "under 40" in done.stdout
    assert (
        "It does worse where sex is “F”" in page and "<b>yes" not in page and page.count("data:image") == 20
    )
    assert "is no report of ours" in medvqa(*flags, "--report", tmp_path / "run.csv").stderr
