"""Sixty teams, and updates that come while a person is at work."""

import csv
import re

import pytest
from playwright.sync_api import expect

from evaluator.errors import Reason
from evaluator.running.job import Stage
from portal.submissions.history import one_submission
from tests.support.crowds import LONG, NAMES, crowd
from tests.support.pages import inspect, screenshot, signed_in_page

PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with crowd(tmp_path_factory.mktemp("crowd")) as served:
        yield served


def visit(browser, served, path="/", **options):
    page = browser.new_context(**options).new_page()
    page.clock.install()
    page.goto(served.url + path)
    expect(page.locator("#ranking")).to_be_visible()
    return page


def teams(page):
    return page.locator("#ranking tbody th a")


def update(page, served, user, share=0.99):
    """A new score, which the page fetches by its own timer."""
    number = served.score(user, share)
    page.clock.fast_forward(5000)
    return number


def test_a_phone_keeps_its_place_and_the_names_in_view(browser, served):
    page = visit(browser, served, **PHONE)
    table = page.locator("#ranking")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    (heading := table.get_by_role("link", name="F1")).scroll_into_view_if_needed()
    assert (across := table.evaluate("table => table.scrollLeft")) > 100
    heading.tap()
    expect(table.locator("[aria-sort]")).to_contain_text("F1")
    page.evaluate("scrollBy(0, 300)")
    down = page.evaluate("scrollY")
    expect(page.locator(f"#ranking-{update(page, served, 'user59', 0.85)}")).to_be_attached()
    assert table.evaluate("table => table.scrollLeft") == across
    assert page.evaluate("scrollY") == pytest.approx(down, abs=1)
    assert all(0 <= name.bounding_box()["x"] < 60 for name in teams(page).all()[:4])

    inspect(page, "crowd")
    page.get_by_role("link", name="Certainty").tap()
    figure = page.locator("#figure-intervals")
    expect(figure).to_contain_text(re.compile("Only the first 30 of 6[01] are shown"))
    lines = figure.locator("g text").evaluate_all(
        "all => all.map((one) => [one.textContent, one.getBoundingClientRect()])"
    )
    assert all(box["height"] >= 12 and box["right"] <= 375 for _, box in lines), lines
    assert all(
        "".join(name.split()) in "".join(text for text, _ in lines).replace(" ", "") for name in NAMES[:8]
    )
    page.go_back()

    teams(page).filter(has_text=f"{LONG}B").tap()
    expect(page.locator("h1")).to_have_text(f"{LONG}B: submission 2")
    page.get_by_label("Compare with").fill("1")
    page.get_by_role("button", name="Compare").tap()
    expect(page.locator("main")).to_contain_text("Submission 2 minus submission 1")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    inspect(page, "crowd-comparison")


def test_the_keyboard_alone_searches_sorts_and_goes_back(browser, served):
    page = visit(browser, served)

    def tab_to(target):
        for _ in range(30):
            if target.evaluate("one => one === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError("Tab does not lead there.")

    tab_to(search := page.get_by_role("searchbox"))
    page.keyboard.type("m TEA")
    expect(teams(page).filter(has_text="北京")).to_have_count(0)
    tab_to(heading := page.locator("#sort-by-team"))
    expect(heading).to_have_attribute("href", re.compile("search=m.TEA"))
    page.keyboard.press("Enter")
    expect(page.locator("[aria-sort]")).to_contain_text("Team")
    expect(heading).to_be_focused()
    numbers = [int(name[5:]) for name in teams(page).all_inner_texts() if name.startswith("Team")]
    assert numbers == sorted(numbers) and {1, 10, 21} <= set(numbers)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").press("Enter")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["team"] for row in rows][:25] == teams(page).all_inner_texts()

    page.go_back()
    expect(page.locator("[aria-sort]")).to_contain_text("Accuracy")
    expect(search).to_have_value("m TEA")
    page.go_back()
    expect(search).to_have_value("")
    expect(teams(page)).to_have_count(25)

    search.focus()
    tab_to(teams(page).first)
    name = teams(page).first.inner_text()
    expect(page.locator(f"#ranking-{update(page, served, 'user58')}")).to_be_attached()
    expect(page.locator(":focus")).to_have_text(name)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(name)


def test_an_input_method_composes_through_updates_and_a_failed_fetch_says_so(browser, served):
    page = visit(browser, served)
    (search := page.get_by_role("searchbox")).click()
    keys = page.context.new_cdp_session(page)
    for text in ("b", "bei", "beijing"):
        with page.expect_response(re.compile(f"search={text}$")):
            keys.send(
                "Input.imeSetComposition",
                {"text": text, "selectionStart": len(text), "selectionEnd": len(text)},
            )
        with page.expect_response(re.compile("/panes/board")):
            update(page, served, "user57", 0.3)
    keys.send("Input.insertText", {"text": "北京"})
    expect(teams(page)).to_have_text([NAMES[2]])
    expect(search).to_have_value("北京")

    page.route("**/panes/board*", lambda route: route.abort())
    page.clock.fast_forward(5000)
    expect(warning := page.get_by_role("alert")).to_contain_text("not answering")
    page.unroute("**/panes/board*")
    page.route("**/panes/board*", lambda route: route.fulfill(status=502, body="Bad gateway"))
    with page.expect_response(re.compile("/panes/board")):
        page.clock.fast_forward(5000)
    screenshot(page, "offline")
    expect(teams(page)).to_have_text([NAMES[2]])
    page.unroute("**/panes/board*")
    page.clock.fast_forward(5000)
    expect(warning).to_be_hidden()


def test_an_unsaved_description_stays_with_its_submission_while_the_cards_update(browser, served, tmp_path):
    driver = served.driver
    waiting = driver.submit(user := driver.user("user50"))
    page = signed_in_page(browser, served, "user50", "My submissions")
    page.locator(f"#mine-row-{waiting} summary").click()
    (card := page.locator(f"#mine-{waiting}")).get_by_text("Describe the method").click()
    (text := card.get_by_label("Method")).press_sequentially("Half a thou")
    driver.answer(driver.queue.lease("runner"))
    newer = driver.scored(user)
    expect(page.locator(f"#mine-{newer}")).to_have_attribute("data-state", "scored")
    expect(card).to_have_attribute("data-state", "scored")
    page.keyboard.type("ght")
    expect(text).to_have_value("Half a thought")
    card.get_by_role("button", name="Save").click()
    expect(card.locator("p.lines")).to_have_text("Half a thought")
    expect(page.locator(f"#mine-{newer} textarea")).to_have_value("")

    page.get_by_role("tab", name="Submit", exact=True).click()
    failed = driver.submit(user)
    driver.fail(Reason.CRASHED, Stage.RUN)
    page.get_by_label("Repo", exact=True).fill("user50/model")
    page.get_by_role("button", name="Submit repo").click()
    expect(page.locator("#receipt")).to_contain_text(f"failed as submission {failed}, which used a run")
    assert len(one_submission(driver.portal, user, failed).runs) == 1
    page.get_by_role("button", name="Submit it again, and use a run").click()
    expect(page.locator("#receipt")).to_contain_text(f"Accepted as submission {failed}")
    driver.answer(driver.queue.lease("runner"))

    chosen, send = page.get_by_label("Run file"), page.get_by_role("button", name="Submit run file")
    rows = [f"public-{image}-{number},yes" for image in range(60) for number in range(3)]
    broken, mended = "\n".join(["id,answer", *rows[1:]]), "\n".join(["id,answer", *rows])
    (file := tmp_path / "run.csv").write_text(broken)
    chosen.set_input_files(file)
    send.click()
    expect(toast := page.locator("#toast")).to_contain_text("This did not use a run")
    file.write_text(mended)
    send.click()
    expect(toast).to_contain_text("run.csv has changed, and this browser needs you to choose it again")
    # No test can work the system's dialog, so the handle is one of the browser's own files.
    page.evaluate(WRITE_PICKED, broken)
    chosen.click()
    page.wait_for_function("document.querySelector('[type=file]').files[0].name === 'picked.csv'")
    send.click()
    expect(toast).to_contain_text("picked.csv")
    page.evaluate(WRITE_PICKED, mended)
    send.click()
    expect(toast).to_contain_text(f"Accepted as submission {failed + 1}")
    driver.scoring.score_waiting()


WRITE_PICKED = """async (text) => {
    const folder = await navigator.storage.getDirectory();
    const handle = await folder.getFileHandle("picked.csv", { create: true });
    const file = await handle.createWritable();
    await file.write(text);
    await file.close();
    window.showOpenFilePicker = async () => [handle];
}"""


def test_the_other_pages_can_be_read_by_all(browser, served):
    page = signed_in_page(browser, served, "chair", "Admin")
    page.get_by_role("tab", name="Test sets").click()
    expect(page.locator("#admin-test-sets")).to_contain_text("What scores without the image")
    inspect(page, "admin-test-sets")
    for name, path in {
        "embedded": "/board/1?search=tromso",
        "all": "/board/all",
        "problem": "/board/9",
    }.items():
        page.goto(served.url + path)
        inspect(page, name)
