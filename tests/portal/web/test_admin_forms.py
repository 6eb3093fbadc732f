"""Admin's forms in a browser."""

import re
import tomllib

import pytest
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from tests.support.challenges import large_challenge
from tests.support.hub import StandInHub
from tests.support.pages import in_each_browser, inspect, signed_in_page
from tests.support.servers import Served, until

PHONE = {"width": 390, "height": 720}
# Each reply comes late, and every question is answered with yes.
SLOW_LINK = """() => {
    const send = window.fetch.bind(window);
    window.fetch = async (...request) => {
        const reply = await send(...request);
        await new Promise((resolve) => setTimeout(resolve, 200));
        return reply;
    };
    window.confirm = () => true;
}"""
# Starts an update of the open pane, and notes when that has been merged in.
UPDATE = """(pane) => {
    window.isUpdated = false;
    pane.addEventListener("htmx:after:settle", () => (window.isUpdated = true), { once: true });
    htmx.trigger(document.body, "saved");
}"""
# By part, in turn: the end of a form's address, what is typed in it, its button, and its line in the log.
FORMS = {
    "Rules": [
        ("announcement", {"text": "Hello"}, "Post", "announcement"),
        ("/remove", {}, "Remove", "announcement removed"),
        ("phases", {"date": "2040-01-01T12:00"}, "Save", "phases edited"),
        ("registration", {"value.team_size": "5"}, "Save", "registration edited"),
        ("hands_out_questions", {}, "Save", "hands out questions edited"),
        ("quota-1", {"value.daily": "7"}, "Save", "quota edited"),
        ("about", {"value": "A text"}, "Save", "about edited"),
        ("shared_models", {"value": "lab/base"}, "Save", "shared models edited"),
    ],
    "People": [
        ("registrations/1", {}, "Approve", "registration approved"),
        ("teams/2/runs", {"runs": "2"}, "Grant", "runs granted"),
        ("teams/2/runs", {}, "Take one back", "runs taken back"),
        ("teams/2/deadline", {"date": "2041-01-01T12:00"}, "Extend", "deadline extended"),
        ("teams/2/deadline", {}, "Take the extension", "extension taken back"),
        ("teams/2/members", {"user": "chair"}, "Add", "member added"),
        ("teams/2/members", {"user": "chair"}, "Remove", "member removed"),
        ("teams/2/disqualification", {"reason": "A reason"}, "Disqualify", "team disqualified"),
        ("teams/2/disqualification", {}, "Reinstate", "team reinstated"),
    ],
    "Queue": [
        ("pause", {}, "Pause", "queue paused"),
        ("pause", {}, "Resume", "queue resumed"),
        ("keys", {"label": "A server"}, "Make", "key made"),
        ("revoke", {}, "Revoke", "key revoked"),
    ],
    "Submissions": [
        ("submissions/2", {}, "Withdraw", "submission changed"),
        ("submissions/2", {}, "Restore", "submission changed"),
    ],
    "Reviews": [
        ("tasks/1/reviews", {"reviewers": "rita", "images_a_team": "2"}, "Start", "review started"),
        ("", {"reviewers": "rita, sam"}, "Save reviewers", "review changed"),
    ],
    "Test sets": [
        ("rescoring", {"references": "no"}, "Preview", "rescoring started"),
        ("discard", {}, "Discard", "rescoring discarded"),
    ],
    "Results": [
        ("rescoring", {"key": "public-0-0", "references": "maybe"}, "Show the changes", "rescoring started"),
        ("apply", {}, "Apply", "rescoring applied"),
        ("rescoring", {}, "Undo", "rescoring started"),
        ("apply", {}, "Apply", "rescoring applied"),
        ("run-files", {"baseline": "A guess"}, "Add the file", "baseline added"),
        ("reported", {}, "Import", "reported results imported"),
        ("reported/remove", {}, "Remove all", "reported results removed"),
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("admin") / "challenge"


@pytest.fixture(scope="module")
def server(folder):
    """Two teams have a scored run file, and their members wait for approval."""
    task = 'accepts = ["file", "repo"]\nreview_scales = ["correctness"]'
    challenge = large_challenge(folder, images=12, questions=1, task=task)
    rows = "".join(f"{item.key},no\n" for item in challenge.hidden_items(1))
    with StandInHub() as hub:
        env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false"}
        with Served(["serve", folder], folder.with_name("log"), env=env) as server:
            for user in ("ada", "bob"):
                server.client(user).post("/api/v1/tasks/1/run-files?name=a.csv", content=f"id,answer\n{rows}")
            until(lambda: len(server.board()) == 2)
            set_rules(server, "registration", {"mode": "approval"})
            for user in ("ada", "bob"):
                contact = {"institution": "A university hospital", "country": "Norway"}
                email = f"{user}.with.a.long.name@radiology.example.org"
                server.client(user).post(
                    "/api/v1/registration", json=contact | {"email": email}
                ).raise_for_status()
            yield server


def admin_page(browser, server, part, **options):
    page = signed_in_page(browser, server, "chair", "Admin", **options)
    page.get_by_role("tab", name=part).click()
    return page


def set_rules(server, part, value):
    server.client("chair").post(f"/api/v1/admin/rules/{part}", json={"value": value}).raise_for_status()


@in_each_browser
def test_a_phase_is_renamed_and_a_second_added_with_picked_dates(browser, server, folder):
    def saved():
        return tomllib.loads((folder / "challenge.toml").read_text()).get("phases", [])

    page = admin_page(browser, server, "Rules")
    form = page.locator("form[hx-post$='rules/phases']")
    first, new = form.locator(".phase").first, form.locator("details")
    first.get_by_label("Name").fill("Validation")
    first.get_by_label("Closes").fill("2040-05-10T23:59")
    (zone := first.get_by_label("Time zone").last).focus()
    zone.select_option("Asia/Tokyo")
    new.get_by_text("Add a phase").click()
    new.get_by_label("name").fill("Test")
    new.get_by_label("Closes").fill("2040-06-01T12:00")
    new.get_by_label("Time zone").last.select_option(label="Anywhere on Earth")
    inspect(page, "admin-rules")
    form.get_by_role("button", name="Save").click()
    expect(form.locator(".phase")).to_have_count(3)
    validation, test = expected = saved()
    assert (validation["name"], validation["closes"]) == ("Validation", "2040-05-10 23:59 Asia/Tokyo")
    assert (test["opens"], test["closes"]) == ("2040-05-10 23:59 Asia/Tokyo", "2040-06-01 12:00 AoE")
    expect(first.get_by_label("Name")).to_have_value("Validation")
    expect(zone).to_have_value("Asia/Tokyo")

    with page.expect_response("**/rules/phases"):
        form.get_by_role("button", name="Save").click()
    assert saved() == expected
    set_rules(server, "phases", [{"name": "main", "earlier_names": ["Validation"]}])
    until(lambda: server.client().get("/api/v1/challenge").json()["config"]["phases"][0]["name"] == "main")


def actions_logged(server):
    lines = server.client("chair").get("/api/v1/admin/audit-log").json()
    return [line["action"] for line in reversed(lines) if not line["action"].endswith(" read")]


def field_of(form, name):
    return form.locator(
        ".date:has([name=closes], [name=until]) input" if name == "date" else f"[name='{name}']"
    ).first


@in_each_browser
def test_each_form_keeps_typed_text_on_a_slow_link_and_acts_once_under_a_double_click(
    browser, server, folder
):
    # The same answers would not be entered again in the second browser.
    rows = (f"{item.key},{browser.browser_type.name}\n" for item in Challenge(folder).hidden_items(1))
    files = {"run-files": "id,answer\n" + "".join(rows), "reported": "model,accuracy\nA model,0.5\n"}
    server.client("chair").post(
        "/api/v1/admin/registrations/1", json={"decision": "refused"}
    ).raise_for_status()
    page, expected = signed_in_page(browser, server, "chair", "Admin"), actions_logged(server)
    page.evaluate(SLOW_LINK)
    for part, forms in FORMS.items():
        page.get_by_role("tab", name=part, exact=True).click()
        pane = page.locator(f"#pane-{part.lower().replace(' ', '-')}")
        if part == "People":
            pane.locator("#team-2 summary").click()
        for address, typed, words, action in forms:
            own = f"[hx-post$='{address}']" if address else "[hx-post]"
            button = pane.locator(f"form{own} button, button{own}").filter(has_text=words).first
            form = button.locator("xpath=ancestor::form")
            expect(button).to_be_visible()
            if address == "discard":
                # Until then the page grows, and the button moves.
                expect(form.get_by_role("button", name="Apply")).to_be_enabled()
            if address in files:
                file = {"name": "a.csv", "mimeType": "text/csv", "buffer": files[address].encode()}
                form.locator("[type=file]").set_input_files(file)
            if typed:
                pane.evaluate(UPDATE)
                for name, text in typed.items():
                    # In Firefox, `fill` adds to a number that is there.
                    field_of(form, name).evaluate("(field) => (field.value = '')")
                    field_of(form, name).fill(text)
                # An update that began before the typing has arrived, and then one that began after it.
                page.wait_for_function("window.isUpdated")
                pane.evaluate(UPDATE)
                page.wait_for_function("window.isUpdated")
                assert {name: field_of(form, name).input_value() for name in typed} == typed, words
            button.dblclick()
            expect(toast := page.locator("#toast")).to_have_attribute(
                "data-tone", re.compile("good|info|bad")
            )
            assert toast.get_attribute("data-tone") != "bad", toast.inner_text()
            toast.get_by_role("button").click()
            expected.append(action)
            assert actions_logged(server) == expected


def test_tables_sort_and_each_rows_actions_are_on_a_phones_screen(browser, server):
    page = signed_in_page(browser, server, "chair", "Admin", viewport=PHONE)
    for part, heading in (("Submissions", "No."), ("People", "User")):
        page.get_by_role("tab", name=part, exact=True).click()
        table = page.locator(f"#pane-{part.lower()} table")
        orders = []
        for _ in range(2):
            table.get_by_role("button", name=heading).click()
            orders.append(table.locator("tbody td:first-child").all_inner_texts())
        assert orders[0] == orders[1][::-1] != orders[1]
        edges = table.locator(".action").evaluate_all(
            "(all) => all.map((one) => one.getBoundingClientRect().right)"
        )
        assert edges and max(edges) <= PHONE["width"]
