import csv
import html
import io
import zipfile
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evaluator.errors import InputError
from portal.accounts.teams import rename_team
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.reported import import_reported
from portal.submissions.changes import Change, change_entry
from tests.support.challenges import large_challenge, right_on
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
    assert site.client().get("/board/1").text.count("not separable from 1st") == 1
    pair = site.client().get("/api/v1/entries/1/against/5").json()
    assert pair["interval"][0] < pair["value"] == board["rows"][0]["scores"]["accuracy"] < pair["interval"][1]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("", [1, 2, 3, 4]),
        ("show=all&sort=date", [5, 4, 3, 2, 1]),
        ("show=all&label=volume", [5]),
        ("label=volume", [5]),
        ("search=INPUT", [3]),
    ],
)
def test_the_page_searches_sorts_and_filters(site, query, wanted):
    page = site.client().get(f"/board/1?{query}").text
    assert [int(part.partition('"')[0]) for part in page.split('href="/entries/')[1:]] == wanted


def test_team_names_stay_text_in_every_format(site):
    chair = site.client("chair")
    report = zipfile.ZipFile(io.BytesIO(chair.get("/api/v1/admin/report.zip").content))
    markdown = MarkdownIt("js-default", {"html": True}).render(report.read("tables.md").decode())
    for page in (chair.get("/board/1").text, report.read("report.html").decode(), markdown):
        assert not any(tag in page for tag in ("<script", "<img", "<strong>b"))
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
    assert import_reported(portal, chair, 1, **table, columns="Type 0=recog", percent=True) == 38
    board = LeaderboardCache(portal).results(1).live().board
    (senior,) = [row for row in board.baselines if row.team == "Senior radiologist"]
    assert (senior.rank, senior.scores, senior.label) == (None, {"accuracy": 0.545}, "3D vol")
    assert senior.by_group == {"question_type": {"type 0": 0.7}}
    assert Site(portal).client().get("/board/1").text.count("reported, not run here") == 38
