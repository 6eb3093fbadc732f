import pytest

from evaluator.benchmarks import PRESETS, find_config, preset_text
from evaluator.challenge.config import Config
from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Page
from evaluator.errors import InputError, NotAllowed
from portal.opening import open_portal
from portal.setting_up.checklist import missing
from portal.setting_up.clock import skip_ahead
from portal.setting_up.description import (
    digest_of,
    edit_task,
    file_text,
    remove_task,
    replace_text,
    start_from,
)
from portal.setting_up.pages import set_pages, set_picture
from portal.setting_up.rule_edits import edit_rules
from portal.setting_up.task_edits import TaskEdit
from portal.settings import Settings
from portal.submissions.history import one_submission
from tests.support.challenges import small_challenge
from tests.support.portals import CHAIR
from tests.support.servers import medvqa


def save(portal, change):
    replace_text(portal, CHAIR, change(text := file_text(portal, CHAIR)), seen=digest_of(text))


def test_the_file_holds_the_edited_rules_and_saving_it_keeps_them(portal, driver):
    driver.edit("phases", [{"name": "main", "opens": None, "closes": "2031-01-01 23:59 AoE"}])
    driver.edit("quota-1", {"total": 3})
    driver.edit("about", 'Say "this".')
    running, reopened = portal.challenge.config, []
    portal.signals.reopening.listeners.append(lambda: reopened.append(True))
    save(portal, lambda text: f"# A comment\n{text}")
    assert Challenge(portal.challenge.folder).config.model_dump() == running.model_dump()
    assert reopened == [True]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"f1"', '"state/uploads/files/evil.py:score"', "only in the file on the server"),
        (
            '"f1"',
            '{ id = "judge", model = "m", url = "http://127.0.0.1:9", key_variable = "HF_TOKEN" }',
            "only in",
        ),
        ('"f1"', '{ id = "judge", model = "m", rubric = "state/session-secret" }', "only in"),
        ('"f1"', '{ id = "bertscore", model = "state/uploads", layer = 1 }', "only in"),
        ('"f1"', '"f2"', "'f2' is not"),
        ('"answers"', '"choices"', "keep its kind"),
        ("number = 1", "number = 2", "must stay"),
        ("[[tasks]]", "[[phases]]\nname = 'other'\n[[tasks]]", "must keep its name"),
        ("[[tasks]]", "[[tasks", "not valid TOML"),
    ],
)
def test_a_file_that_would_run_code_or_lose_entries_is_refused(portal, driver, old, new, words):
    driver.submit(driver.user("ada"))
    before = (path := portal.challenge.folder / "challenge.toml").read_text()
    with pytest.raises(InputError, match=words):
        save(portal, lambda text: text.replace(old, new))
    assert path.read_text() == before


def test_a_stale_page_overwrites_nothing(portal):
    text = file_text(portal, CHAIR)
    set_pages(portal, CHAIR, pages := [Page(title="Rules", text='\nA """quote""" \\ and\r\n[[tasks]]"')])
    assert portal.challenge.config.pages == pages
    assert Challenge(portal.challenge.folder).config.pages[0].text.split() == pages[0].text.split()
    with pytest.raises(InputError, match="has changed since"):
        replace_text(portal, CHAIR, text, seen=digest_of(text))
    with pytest.raises(InputError, match="not a picture"):
        set_picture(portal, CHAIR, "logo.png", b"<script>1</script>")


@pytest.mark.parametrize("preset", PRESETS)
def test_any_preset_can_be_begun_and_given_a_further_task(tmp_path, preset):
    (path := tmp_path / "challenge.toml").write_text(preset_text("custom"))
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        assert "Task 1 has no questions yet. Import them below." in missing(portal, CHAIR)
        start_from(portal, CHAIR, preset)
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        facts = {"kind": "explained", "metrics": "accuracy, brier", "rank_by": "brier", "accepts": "both"}
        edit_task(portal, CHAIR, TaskEdit(number=9, title="More", **facts))
    config = Config.read(path)
    assert config.model_dump()["tasks"][:-1] == portal.challenge.config.model_dump()["tasks"]
    assert (config.task(9).direction, config.task(9).starter, config.seed > 0) == ("lower", "explained", True)


def test_the_checklist_asks_for_an_about_text_until_the_placeholder_is_replaced(tmp_path):
    (tmp_path / "challenge.toml").write_text(preset_text("custom"))
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        for about, is_missing in ((portal.challenge.config.about, True), (" ", True), ("Polyps.", False)):
            edit_rules(portal, CHAIR, "about", about)
            assert any("is about" in sentence for sentence in missing(portal, CHAIR)) == is_missing


def test_a_task_is_removed_with_its_tables_but_never_the_last(tmp_path):
    (path := tmp_path / "challenge.toml").write_text(preset_text("gi-2025"))
    kept = Config.read(path).task(2).model_dump()
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        remove_task(portal, CHAIR, 1)
    assert Config.read(path).model_dump()["tasks"] == [kept]
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        with pytest.raises(InputError, match="needs a task"):
            remove_task(portal, CHAIR, 2)
        with pytest.raises(InputError, match="no task 1"):
            remove_task(portal, CHAIR, 1)


def test_the_clock_moves_only_in_a_practice(portal, driver):
    driver.edit("phases", [{"name": "main", "closes": "2031-01-01 23:59 UTC"}])
    with pytest.raises(NotAllowed):
        skip_ahead(portal, CHAIR)
    assert portal.mode.clock is None


@pytest.mark.slow
def test_a_practice_is_for_loopback_and_a_plain_start_points_to_it(tmp_path):
    assert "127.0.0.1 alone" in medvqa("serve", tmp_path / "new", "--rehearsal", "--host", "0.0.0.0").stderr
    (tmp_path / "challenge.toml").write_text(preset_text("custom"))
    assert f"medvqa serve {tmp_path} --rehearsal" in medvqa("serve", tmp_path, "--port", 0).stderr


def test_a_task_is_not_closed_nor_a_download_opened_by_another_edit(tmp_path):
    challenge = small_challenge(tmp_path, task='accepts = ["file"]\ndownloads = []')
    (tmp_path / "data/task1/sample.parquet").unlink()
    facts = {"number": 1, "title": "New", "kind": "answers", "metrics": "f1", "rank_by": "f1"}
    with open_portal(Challenge(challenge.folder), tmp_path / "state", settings=Settings()) as portal:
        with pytest.raises(InputError, match="would close the task"):
            edit_task(portal, CHAIR, TaskEdit(accepts="both", **facts))
        edit_task(portal, CHAIR, TaskEdit(accepts="file", **facts))
    assert Challenge(tmp_path).config.task(1).downloads == []


def test_a_saved_files_phases_hold_before_the_portal_has_opened_it(portal, driver):
    save(portal, lambda text: text.replace("[[tasks]]", "[[phases]]\nname = 'other'\n[[tasks]]"))
    ada = driver.user("ada")
    assert one_submission(portal, ada, driver.submit(ada)).phase == "other"
    with pytest.raises(InputError, match="in a moment"):
        driver.edit("about", "Meanwhile.")


def test_a_preset_replaces_another_presets_texts_and_keeps_what_the_organizer_wrote(tmp_path):
    (path := tmp_path / "challenge.toml").write_text(preset_text("vqa-rad"))
    pages = [Page(title="Rules", text="Ours")]
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        set_pages(portal, CHAIR, pages)
        edit_rules(portal, CHAIR, "phases", [{"name": "Test", "closes": "2031-01-01 23:59 AoE"}])
        edit_rules(portal, CHAIR, "quota-1", {"total": 3})
        start_from(portal, CHAIR, "gi-2025")
    config, preset = Config.read(path), find_config("gi-2025")
    assert (config.pages, config.phases[0].name, config.task(1).quota.total) == (pages, "Test", 3)
    assert (config.name, config.about, config.task(2)) == (preset.name, preset.about, preset.task(2))
