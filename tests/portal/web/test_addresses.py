"""Each address that the pages write leads back to what was shown."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.crowds import LONG, crowd
from tests.support.pages import in_each_browser, inspect, signed_in_page


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with crowd(tmp_path_factory.mktemp("crowd")) as served:
        yield served


def tab(page, name):
    return page.get_by_role("tab", name=name, exact=True)


@in_each_browser
def test_each_tab_survives_a_reload_and_back_leads_to_the_one_before(browser, served):
    page = signed_in_page(browser, served, "chair")
    names = ["Submit", "My submissions", "Team", "Notices", "About", "Admin"]
    names += [
        "Queue",
        "People",
        "Rules",
        "Results",
        "Test sets",
        "Reviews",
        "Set-up",
        "Audit log",
        "Submissions",
    ]
    for name in names:
        tab(page, name).click()
        page.reload()
        expect(tab(page, name)).to_have_attribute("aria-selected", "true")
    page.go_back()
    expect(tab(page, "Audit log")).to_have_attribute("aria-selected", "true")
    tab(page, "Leaderboard").click()
    page.reload()
    expect(page.locator("#ranking")).to_be_visible()


@in_each_browser
def test_a_tab_that_needs_a_sign_in_says_so_and_opens_after_it(browser, served):
    page = browser.new_context().new_page()
    page.goto(f"{served.url}/?tab=admin&part=people")
    expect(page.get_by_text("no tab that you can open")).to_contain_text("sign in")
    page.get_by_role("link", name="Sign in with Hugging Face").click()
    page.get_by_label("User").fill("chair")
    page.get_by_role("button", name="Authorize").click()
    expect(tab(page, "People")).to_have_attribute("aria-selected", "true")


def visit(browser, served, path="/", width=1280):
    page = browser.new_context(viewport={"width": width, "height": 720}).new_page()
    page.goto(served.url + path)
    expect(page.locator("#leaders")).to_be_visible()
    return page


def names(page):
    return page.locator("#ranking tbody th a")


@in_each_browser
def test_what_each_link_of_the_board_shows_survives_a_reload(browser, served):
    page = visit(browser, served, "/?show=all")
    sections = page.locator("#sections a").evaluate_all("all => all.map((link) => '#' + link.id)")
    assert len(sections) == 5
    for link in ("#sort-by-team", "#sort-by-team", "#later-page", "#earlier-page", *reversed(sections)):
        before = page.inner_text("#pane-board")
        page.locator(link).click()
        page.wait_for_function("text => document.querySelector('#pane-board').innerText !== text", arg=before)
        shown = page.inner_text("#pane-board")
        assert page.reload().status == 200
        expect(page.locator("#pane-board")).to_have_text(shown, use_inner_text=True)


@in_each_browser
def test_next_leads_to_the_tables_top_and_a_submissions_link_back_keeps_the_view(browser, served):
    page = visit(browser, served, "/?search=team&sort=team")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("Page 2 of 3")).to_be_visible()
    expect(names(page).first).to_be_in_viewport()
    expect(names(page).first).to_have_text("Team 26")
    names(page).first.click()
    page.get_by_label("Compare with").fill("tromso")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#verdict")).to_contain_text("Tromsø (no. 4) does better than Team 26 (no. 34)")
    page.get_by_role("link", name="Small challenge, task 1").click()
    expect(names(page).first).to_have_text("Team 26")
    expect(page.get_by_role("searchbox")).to_have_value("team")


@in_each_browser
def test_a_search_that_is_typed_on_a_slow_link_outlasts_a_click_on_a_heading(browser, served):
    page, held = visit(browser, served), []
    page.route("**/panes/board*", lambda route: held.append(route), times=1)
    page.get_by_role("searchbox").press_sequentially("Team 12")
    page.locator("#sort-by-f1").dblclick()
    held[0].continue_()
    expect(names(page)).to_have_text(["Team 12"])
    expect(page.get_by_role("searchbox")).to_have_value("Team 12")
    assert "search=Team+12" in urlsplit(page.url).query


@in_each_browser
def test_the_leaders_are_in_the_first_screen_and_no_column_is_cut_off(browser, served):
    phone = visit(browser, served, width=390)
    expect(
        phone.get_by_text("Questions on chest radiographs from St. Olav and two other hospitals. More")
    ).to_be_in_viewport()
    expect(phone.locator("#leaders")).to_be_in_viewport(ratio=1)
    expect(phone.locator("#leaders")).to_contain_text(LONG)
    tab(phone, "About").click()
    expect(cells := phone.locator(".prose-of-own td")).to_have_count(4)
    for cell in cells.all()[:3]:
        assert cell.evaluate(_LINES) == 1
    inspect(phone, "about")
    page = visit(browser, served)
    for section, table in (
        ("Groups", "groups-1-1"),
        ("All scores", "scores-2"),
        ("Certainty", "schemes"),
        ("Ranking", "ranking"),
    ):
        page.get_by_role("link", name=section, exact=True).click()
        expect(page.locator(f"#{table}")).to_be_visible()
        assert page.locator("#pane-board .wide:has(table)").evaluate_all(_OVERFLOWS) == [], section
        inspect(page, f"board-{table}")
    assert page.evaluate("document.documentElement.scrollHeight") < 2500
    names(page).last.scroll_into_view_if_needed()
    expect(page.locator("#sort-by-team")).to_be_in_viewport()


_LINES = (
    "cell => { const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length }"
)
_OVERFLOWS = "all => all.filter((frame) => frame.scrollWidth > frame.clientWidth).map((frame) => frame.id)"


@in_each_browser
def test_a_second_click_reverses_any_table_and_an_update_keeps_its_order(browser, served):
    page = visit(browser, served, "/?section=groups&search=team")
    (heading := page.get_by_role("button", name="type 1")).click()
    cells = page.locator("#groups-1-1 tbody td:nth-of-type(2)")

    def values():
        return [float(text.split()[0]) for text in cells.all_inner_texts()]

    assert values() == sorted(values(), reverse=True)
    heading.click()
    with page.expect_response(re.compile("/panes/board")):
        page.evaluate("htmx.trigger('#pane-board', 'moved')")
    page.wait_for_timeout(200)
    assert values() == sorted(values()) and len(set(values())) > 5


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("task=9", "The first board is shown instead"),
        ("task=1&release=3", "There is no such release"),
        ("phase=spring", "no board for that phase"),
        ("show=some", "That address names no board"),
        ("sort=dice", "no column “dice”"),
        ("section=papers", "no such section"),
        ("page=9", "There is no page 9"),
    ],
)
def test_a_stale_address_says_that_another_board_is_shown(served, query, words):
    visitor = served.site.client()
    assert visitor.get(f"/?{query}").status_code == 200
    assert words in visitor.get(f"/panes/board?{query}").text


def test_a_mistyped_address_of_a_plain_page_gets_a_page(served):
    for path in ("/board/1?page=0", "/entries/1?section=x"):
        assert "Back to the portal" in served.site.client().get(path, headers={"Accept": "text/html"}).text


def test_a_number_finds_its_team_and_no_date_and_a_reversed_order_is_in_the_files(served):
    def found(**query):
        rows = served.site.client().get("/api/v1/tasks/1/entries", params=query).json()
        return [row["team"] for row in rows]

    assert found(search="Team 12") == ["Team 12"] and found(search="no. 12") == ["Team 4"]
    assert sorted(found(search="12")) == ["Team 12", "Team 4"]
    (first, *_) = served.site.client().get("/api/v1/tasks/1/entries").json()
    assert first["team"] in found(search=first["accepted_at"][:10])
    assert found(search=first["commit"][:7]) == [first["team"]]
    assert found(sort="team", reverse=True) == found(sort="team")[::-1]


def test_a_comparison_with_a_name_that_is_not_one_teams_says_so_and_keeps_the_page(served):
    page = served.site.client().get("/entries/1", params={"against": "University"}).text
    assert "2 names on this board match “University”" in page and 'value="University"' in page
