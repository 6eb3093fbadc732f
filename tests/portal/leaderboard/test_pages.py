import csv
import html
import io
import re
import zipfile
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evaluator.errors import InputError
from evaluator.ranking.resampling import Resampler
from portal.accounts.teams import rename_team
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.reported import import_reported
from portal.leaderboard.searching import matches, natural
from portal.submissions.changes import Change, change_entry
from tests.support.challenges import large_challenge, right_on, with_metrics
from tests.support.web import Site

NAMES = [
    "<script>alert(1)</script>",
    "![x](//y) **b** | `c` $d$",
    r"[1] \input{x} 50% a_b & ^~",
    '=HYPERLINK("x")',
]


@pytest.fixture
def challenge(tmp_path):
    return large_challenge(tmp_path / "challenge", task='labels = ["slice", "volume"]')


@pytest.fixture
def site(portal, driver):
    for number, (name, share) in enumerate(zip(NAMES, (0.87, 0.82, 0.5, 0.3), strict=True)):
        rename_team(portal, user := driver.user(f"user{number}"), name)
        driver.scored(user, right_on(share, number))
    change_entry(portal, user, driver.scored(user, "no"), Change(label="volume"))
    return Site(portal)


def test_the_board_says_who_is_separable_from_first(site):
    board = site.client().get("/api/v1/tasks/1/leaderboard").json()
    assert (board["unit"], board["units"], board["caveat"]) == ("images", 60, "")
    assert [row["separable_from_first"] for row in board["rows"]] == [None, False, True, True]
    assert sum(row["p_first"] for row in board["rows"]) == pytest.approx(1, abs=0.002)
    for row in board["rows"]:
        assert all(low < row["scores"][name] < high for name, (low, high) in row["intervals"].items())
        assert list(row["intervals"]) == ["accuracy", "f1"]
    assert site.client().get("/board/1").text.count("too close to call") == 1
    pair = site.client().get("/api/v1/entries/1/against/5").json()
    assert pair["interval"][0] < pair["value"] == board["rows"][0]["scores"]["accuracy"] < pair["interval"][1]


def test_the_page_and_its_files_search_sort_and_filter_alike(site):
    for query, wanted in {
        "": [1, 2, 3, 4],
        "show=all&sort=date": [5, 4, 3, 2, 1],
        "show=all&label=volume": [5],
        "label=volume": [5],
        "search=INPUT": [3],
        "show=all&search=VOLUMÉ+hyperlink": [5],
        "search=**+here+run": [2],
        "sort=team": [2, 1, 4, 3],
    }.items():
        page = site.client().get(f"/board/1?{query}").text
        assert [int(number) for number in re.findall(r'href="/entries/(\d+)', page)] == wanted, query
        table, rows = (
            site.client().get(html.unescape(url)) for url in re.findall('href="(/api[^"]*)"', page)
        )
        table = csv.DictReader(table.content.decode("utf-8-sig").splitlines())
        assert (
            [int(row["submission"]) for row in table] == [row["submission"] for row in rows.json()] == wanted
        )
        assert [name for name in table.fieldnames if name in ("f1", "accuracy")] == list(
            rows.json()[0]["scores"]
        )


def test_names_are_found_without_their_accents_and_sort_by_their_numbers():
    assert matches("TROMSO equipe", "Équipe de Tromsø") and matches("lodz ＡＩ", "Łódź AI")  # noqa: RUF001
    assert matches("北京", "北京大学") and not matches("lab 3", "Lab 2")
    assert sorted(["lab 10", "Zoo", "Lab 9", "Équipe"], key=natural) == ["Équipe", "Lab 9", "lab 10", "Zoo"]


def test_other_sites_may_read_the_public_routes_and_no_others(site):
    client, origin = site.client("user0"), {"Origin": "http://127.0.0.2"}
    public = ["challenge", "ranking", "entries/1/against/2", "tasks/1/leaderboard.csv", "tasks/9/releases"]
    for path in [*public, "submissions", "me"]:
        allowed = client.get(f"/api/v1/{path}", headers=origin).headers.get("access-control-allow-origin")
        assert allowed == ("*" if path in public else None), path
    asked = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "if-none-match"}
    assert client.options("/api/v1/tasks/1/leaderboard", headers=origin | asked).status_code == 200
    page = client.get("/api/v1/docs").text
    assert page.index("curl ") < page.index("/api/v1/tasks/{task}/releases") < page.index("With a key")


def test_identical_submissions_get_a_verdict_and_share_the_first_place(site, driver):
    twin = driver.scored(driver.user("twin"), right_on(0.87, 0))
    board = site.get("tasks/1/leaderboard").json()
    assert [row["p_first"] for row in board["rows"]] == [shares[0] for shares in board["rank_shares"]]
    assert site.client().get("/board/1").text.count("shares 1st") == 2
    assert "scores the same as" in site.client().get(f"/entries/1?against={twin}").text


def test_after_a_restart_only_the_ranked_submissions_are_resampled(site, portal, monkeypatch):
    site.leaderboards.refresh_in_turn()
    drawn, draw = [], Resampler.draw
    monkeypatch.setattr(Resampler, "draw", lambda *arguments: drawn.append(1) or draw(*arguments))
    before, after = (boards.results(1).live() for boards in (site.leaderboards, LeaderboardCache(portal)))
    assert (after.board, after.entries) == (before.board, before.entries) and after.entries[-1].intervals
    assert len(drawn) == len(after.board.rows)
    assert after.compare(1, 5) == before.compare(1, 5)


def test_team_names_stay_text_in_every_format(site):
    chair = site.client("chair")
    report = zipfile.ZipFile(io.BytesIO(chair.get("/api/v1/admin/report.zip").content))
    markdown = MarkdownIt("js-default", {"html": True}).render(report.read("tables.md").decode())
    for page in (chair.get("/board/1").text, report.read("report.html").decode(), markdown):
        assert not any(tag in page for tag in ("<script>alert", "<img", "<strong>b"))
        assert all(f">{name}<" in html.unescape(page) for name in NAMES)
    latex = report.read("tables.tex").decode()
    assert r"{[}1{]} \textbackslash{}input\{x\} 50\% a\_b \& \textasciicircum{}\textasciitilde{} &" in latex
    figures = [name for name in report.namelist() if name.endswith(".svg")]
    assert len(figures) == 5
    assert all(NAMES[2] in "".join(ElementTree.fromstring(report.read(name)).itertext()) for name in figures)
    table = chair.get("/api/v1/tasks/1/leaderboard.csv").content.decode("utf-8-sig")
    assert [row["team"] for row in csv.DictReader(table.splitlines())] == [*NAMES[:3], f"'{NAMES[3]}"]


def test_published_results_are_shown_as_reported_and_take_no_rank(portal, driver, scoring_data):
    table = {"name": "a.csv", "content": (scoring_data / "real/deeptumorvqa/leaderboard.csv").read_bytes()}
    chair = driver.user("chair")
    with pytest.raises(InputError, match=r"line 2: the accuracy 54.5 is not from 0 to 1. Say so if"):
        import_reported(portal, chair, 1, **table, columns="", percent=False)
    said = import_reported(portal, chair, 1, **table, columns="Type 0=recog", percent=True)
    assert said == "38 results are on the board."
    board = LeaderboardCache(portal).results(1).live().board
    (senior,) = [row for row in board.baselines if row.team == "Senior radiologist"]
    assert (senior.rank, senior.scores, senior.label) == (None, {"accuracy": 0.545}, "3D vol")
    assert senior.by_group == {"question_type": {"type 0": 0.7}}
    visitor = Site(portal).client()
    pages = visitor.get("/board/1").text + visitor.get("/board/1?page=2").text
    assert pages.count("reported, not run here") == 38


def test_a_papers_figures_stand_under_the_official_metric(challenge, start_driver, tmp_path):
    driver = start_driver(with_metrics(challenge, '"answer_accuracy", "vqa-med/accuracy"', "answer_accuracy"))
    driver.scored(driver.user("ada"), "no")
    table = b"model,overall,odd\nWeak,0.3,0.2\nStrong,0.9,0.8\n"
    import_reported(
        driver.portal, driver.user("chair"), 1, name="a.csv", content=table, columns="", percent=False
    )
    board = LeaderboardCache(driver.portal).results(1).live().board
    assert [(row.team, row.scores) for row in board.all_rows[1:]] == [
        ("Strong", {"accuracy": 0.9}),
        ("Weak", {"accuracy": 0.3}),
    ]
    site = Site(driver.portal)
    assert "0.9000" in site.client().get("/board/1").text
    assert [board.metric_of(row) for row in board.baselines] == ["accuracy"] * 2
    for path in ("tasks/1/leaderboard.csv", "admin/report.zip", "admin/export.zip"):
        assert site.client("chair").get(f"/api/v1/{path}").status_code == 200
