"""A standing benchmark: models are ranked, beside a paper's rows, and it never closes."""

import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest
import yaml

from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Phase
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from portal.accounts.teams import rename_team
from portal.backup.challenge import challenge_files
from portal.leaderboard.final_runs import queue_final_runs
from portal.reviews.references import verdicts_on
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.changes import Change, change_entry
from portal.submissions.uploads import submit_file
from tests.support.challenges import large_challenge, right_on
from tests.support.models import STANDING, TAKES_MODELS, scored_model
from tests.support.portals import leaderboard, preview, release
from tests.support.servers import medvqa
from tests.support.sources import from_preset, load, stand_in
from tests.support.web import Site

TOP = STANDING + 'models.dataset = "lab/Benchmark"\nphases = [{ name = "main", cut_offs = "monthly" }]'
PAPER = "model,params,licence,training,overall\nClosed,API,-,zero-shot,99\nSmall <b>,35B(3B MoE),MIT,FT,65\n"


@pytest.fixture
def challenge(tmp_path):
    return large_challenge(tmp_path / "challenge", top=TOP, task=TAKES_MODELS)


@pytest.fixture
def site(portal, driver, clock):
    ada, bob = driver.user("ada"), driver.user("bob")
    mit = {"card": {"license": "mit"}, "parameters": 2_000_000_000}
    scored_model(driver, ada, "maker/small", right_on(0.3), **mit)
    clock.advance(days=3)
    scored_model(driver, ada, "maker/large", right_on(0.8), parameters=70_000_000_000)
    clock.advance(days=3)
    scored_model(driver, bob, "maker/small", right_on(0.5), weights="better", **mit)
    return Site(portal)


def with_paper(site, rows):
    query = f"name=paper.csv&percent=true&rows={rows}"
    site.client("chair").post(f"/api/v1/admin/tasks/1/reported?{query}", content=PAPER).raise_for_status()


def table(site, query=""):
    text = site.get(f"tasks/1/leaderboard.csv?{query}").content.decode("utf-8-sig")
    return [(row["rank"], row["team"]) for row in csv.DictReader(io.StringIO(text))]


def test_each_model_has_one_row_whoever_entered_it(site, portal, driver):
    enter_blind_baselines(portal)
    driver.scoring.score_waiting()
    board = leaderboard(portal)
    assert [(row.rank, row.team, row.entered_by) for row in board.rows] == [
        (1, "maker/large", "ada"),
        (2, "maker/small", "bob"),
    ]
    assert [row.rank for row in board.baselines] == [None]


def test_a_papers_rows_rank_beside_scores_on_the_same_test_set(site, portal):
    with_paper(site, 180)
    assert table(site) == [("1", "Closed"), ("2", "maker/large"), ("3", "Small <b>"), ("4", "maker/small")]
    large, small = leaderboard(portal).rows
    assert (large.rank_interval, large.p_first, large.separable_from_first) == ((2, 2), 0, None)
    assert (small.rank_interval, small.separable_from_first) == ((4, 4), None)
    page = site.client().get("/board/1").text
    assert page.count("leads") == page.count("(as reported) leads") == 1 and "Small <b>" not in page
    progress = site.client().get("/board/1?section=progress").text
    assert "reported, not run here" in page and "against size" in progress and "over time" in progress


@pytest.mark.parametrize("rows", [0, 3000])
def test_a_papers_rows_of_another_test_set_take_no_rank(site, rows):
    with_paper(site, rows)
    assert [rank for rank, _ in table(site)] == ["", "1", "", "2"]


def test_a_tables_last_row_of_averages_is_not_ranked_as_a_model(portal):
    content = PAPER + "Average,,,,82\n"
    reply = (
        Site(portal)
        .client("chair")
        .post("/api/v1/admin/tasks/1/reported?name=a.csv&percent=true", content=content)
    )
    assert "'Average' is not a model" in reply.json()["detail"]


def test_a_papers_rows_lose_their_rank_once_a_reference_is_corrected(site, driver):
    with_paper(site, 180)
    site.apply_rescoring(driver, key="public-0-0", references=["no"])
    assert [rank for rank, _ in table(site)] == ["", "1", "", "2"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("size=40", ["Small <b>", "maker/small"]),
        ("licence=mit&access=open", ["maker/small"]),
        ("access=api", ["Closed"]),
        ("training=fine-tuned", ["Small <b>"]),
    ],
)
def test_models_are_filtered_by_their_facts(site, query, names):
    with_paper(site, 180)
    assert [name for _, name in table(site, query)] == names


def test_the_table_of_tasks_has_a_line_for_each_model(site):
    with_paper(site, 180)
    site.leaderboards.refresh()
    page = site.client().get("/board/all").text
    assert (
        sorted(names := ["Closed", "maker/large", "Small &lt;b&gt;", "maker/small"], key=page.index) == names
    )


def test_a_scored_model_offers_its_file_for_the_hub_and_a_badge(site, portal):
    site.leaderboards.refresh()
    visitor, row = site.client(), leaderboard(portal).rows[0]
    assert "/entries/2/eval_results.yaml" in visitor.get("/entries/2").text
    (result,) = yaml.safe_load(visitor.get("/entries/2/eval_results.yaml").text)
    assert result["dataset"] == {"id": "lab/Benchmark", "task_id": "task1"}
    assert (result["value"], result["source"]["url"]) == (
        row.scores["accuracy"],
        "http://127.0.0.1/entries/2",
    )
    badge = visitor.get("/entries/2/badge.svg")
    assert badge.headers["content-type"] == "image/svg+xml" and f"{row.scores['accuracy']:.4f}" in badge.text


def test_each_cut_off_runs_the_models_so_far_and_has_a_release_of_its_own(site, portal, driver, clock):
    queue_final_runs(portal)
    assert driver.queue.lease("runner") is None
    clock.time = datetime(2030, 2, 1, 0, 1, tzinfo=UTC)
    late = scored_model(driver, ada := driver.user("ada"), "maker/late", right_on(1))
    driver.run_waiting()
    assert [row.team for row in preview(portal).board.rows] == ["maker/large", "maker/small"]
    assert release(portal) == 1
    change_entry(portal, ada, late, Change(is_withdrawn=False))

    clock.time = datetime(2030, 3, 1, 0, 1, tzinfo=UTC)
    assert "have yet to be run" in site.get("admin/tasks/1/preview", "chair").json()["waiting"][0]
    driver.run_waiting()
    assert release(portal) == 2
    visitor = Site(portal).client()
    first, second = (visitor.get(f"/board/1?release={number}").text for number in (1, 2))
    assert "maker/late" in second and "maker/late" not in first
    assert "corrected" not in first and 'cut-off of <time datetime="2030-02-01' in first
    assert visitor.get("/api/v1/tasks/1/leaderboard").json()["split"] == "public"


@pytest.mark.parametrize(
    ("every", "day"), [("weekly", "05-13"), ("monthly", "05-01"), ("quarterly", "04-01")]
)
def test_a_cut_off_is_the_start_of_a_period(every, day):
    phase = Phase(name="main", cut_offs=every, closes="2030-06-01 00:00 UTC")
    assert (
        phase.last_cut_off(datetime(2030, 5, 19, 23, tzinfo=UTC)).isoformat() == f"2030-{day}T00:00:00+00:00"
    )
    assert phase.last_cut_off(datetime(2030, 6, 2, tzinfo=UTC)) is None


@pytest.mark.parametrize(
    ("top", "task", "has_sample"),
    [
        (STANDING, 'published_splits = ["public"]', True),
        (STANDING, "", False),
        ("", 'published_splits = ["public"]', False),
    ],
)
def test_only_a_published_test_set_of_a_standing_benchmark_lends_its_rows_to_the_sample(
    tmp_path, top, task, has_sample
):
    folder = from_preset(tmp_path / "c", "custom", "\n[[tasks]]", f"\n{top}[[tasks]]\n{task}").folder
    for number in range(12):
        stand_in(tmp_path / f"{number}.png")
    (tmp_path / "rows.csv").write_text(
        "image,question,answer\n" + "".join(f"{n}.png,What?,cyst\n" for n in range(12))
    )
    load(Challenge(folder), tmp_path / "rows.csv")
    challenge = Challenge(folder)
    assert len(challenge.items(1, Split.PUBLIC)) == 12
    deployed = challenge_files(challenge, hidden_media=False)
    assert sum(name.endswith(".png") for name in deployed) == 8 * has_sample
    assert (len(challenge.items(1, Split.SAMPLE)), bool(challenge.ready_tasks)) == (
        8 * has_sample,
        has_sample,
    )


def test_the_manual_leads_from_a_published_test_set_to_a_board(scoring_data, start_driver, tmp_path):
    folder, source = tmp_path / "neuro", tmp_path / "closed.json"
    real = scoring_data / "real/mm-neuroonco/mm-neuroonco_benchmark_closed_v1.0.json"
    entries = json.loads(real.read_bytes())[:20]
    source.write_text(json.dumps(entries))
    for entry in entries:
        stand_in(tmp_path / entry["image_path"], entry["image_path"])
    assert medvqa("init", folder, "--preset", "mm-neuroonco").returncode == 0
    (file := folder / "challenge.toml").write_text(STANDING + file.read_text())
    done = medvqa("import", folder, "--task=1", "--source", source, "--data_root", tmp_path, "--split=public")
    assert done.returncode == 0, done.stderr
    driver = start_driver(Challenge(folder))
    scored_model(driver, driver.user("ada"), "maker/vlm", "A")
    site, rows = Site(driver.portal), len(driver.portal.challenge.items(1, Split.PUBLIC))
    query = f"name=paper.csv&percent=true&rows={rows}&columns=choice_accuracy=overall"
    site.client("chair").post(f"/api/v1/admin/tasks/1/reported?{query}", content=PAPER).raise_for_status()
    assert [rank for rank, _ in table(site)] == ["1", "2", "3"]
    assert leaderboard(driver.portal).ranked_reports[0].scores == {"choice_accuracy": 0.99, "accuracy": 0.99}
    for query, words in (
        (f"rows={rows}", "0 are ranked. The others have no choice_accuracy"),
        ("rows=0", "None is ranked"),
    ):
        route = f"/api/v1/admin/tasks/1/reported?name=paper.csv&percent=true&{query}"
        assert words in site.client("chair").post(route, content=PAPER).json()["message"]
    # With no private split there is no final run to keep weights for.
    driver.submit(driver.user("ada"))
    assert driver.queue.lease("runner").job.keep == ()


def test_the_cut_offs_of_a_later_phase_open_no_private_rows_before_it(portal, driver, clock):
    main = {"name": "main", "closes": "2030-06-01 00:00 UTC"}
    driver.edit("phases", [main, {"name": "after", "opens": "2030-06-01 00:00 UTC", "cut_offs": "monthly"}])
    driver.scored(driver.user("ada"))
    clock.time = datetime(2030, 2, 2, tzinfo=UTC)
    queue_final_runs(portal)
    assert driver.queue.lease("runner") is None


def test_a_team_gets_no_further_private_run_by_changing_its_choice_after_a_cut_off(portal, driver, clock):
    ada = driver.user("ada")
    best, other = driver.scored(ada, right_on(0.9)), driver.scored(ada, right_on(0.2))
    clock.time = datetime(2030, 2, 2, tzinfo=UTC)
    driver.run_waiting()
    with pytest.raises(InputError, match="until its results are released"):
        change_entry(portal, ada, best, Change(is_withdrawn=True))
    release(portal)
    change_entry(portal, ada, other, Change(is_final=True))
    queue_final_runs(portal)
    assert driver.queue.lease("runner") is None
    clock.time = datetime(2030, 3, 2, tzinfo=UTC)
    queue_final_runs(portal)
    assert driver.queue.lease("runner")


def test_only_its_owners_choose_a_models_final_submission(site, portal, driver):
    with pytest.raises(NotAllowed, match="Only its owners"):
        change_entry(portal, driver.user("ada"), 1, Change(is_final=True))


def test_a_run_file_cannot_take_a_models_row_by_its_teams_name(site, portal, driver):
    portal.challenge.config.task(1).accepts.append("file")
    rename_team(portal, eve := driver.user("eve"), "maker/large")
    rows = "".join(f"{item.key},yes\n" for item in portal.challenge.hidden_items(1))
    submit_file(portal, eve, task=1, name="run.csv", content=f"id,answer\n{rows}".encode())
    driver.scoring.score_waiting()
    assert [name for _, name in table(site)] == ["maker/large (upload)", "maker/large", "maker/small"]


def test_the_report_marks_a_papers_rows_and_counts_teams(site):
    with_paper(site, 180)
    report = site.unzipped("report.zip")["tables.md"]
    assert report.count("Closed") == report.count("Closed (reported)") > 0
    assert re.search(r"Teams with a valid run\W+2 ", report) and re.search(r"Valid runs\W+3 ", report)


def test_suspect_references_are_judged_by_each_model_of_one_team(portal, driver):
    for name in "abc":
        scored_model(driver, driver.user("chair"), f"maker/{name}", right_on(0.5, name))
    assert verdicts_on(portal, driver.user("chair"), SplitId(1, Split.PUBLIC)).result().entries == 3


def test_a_papers_rows_do_not_rank_on_other_rows_of_the_same_number(site, portal):
    with_paper(site, 180)
    items = portal.challenge.items(1, Split.PUBLIC)
    portal.challenge.write_split(
        1, Split.PUBLIC, [item._replace(inputs={"question": "New?"}) for item in items]
    )
    assert leaderboard(portal).ranked_reports == []
