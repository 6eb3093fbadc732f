import errno
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.accounts.audit import audit_log
from portal.backup.storage import SIGN
from portal.opening import open_beside_portal, open_portal
from portal.setting_up import description
from portal.setting_up.rule_edits import edit_rules
from portal.settings import Settings
from tests.support.portals import CHAIR


def test_an_edit_is_in_the_file_at_once_and_a_later_change_of_the_file_holds(challenge, start_driver):
    file = challenge.folder / "challenge.toml"
    file.write_text(f"# A comment.{file.read_text()}quota.daily = 4\n")
    driver = start_driver(Challenge(challenge.folder))
    driver.edit("about", 'Say "this".\n\n[[tasks]]')
    driver.edit("shared_models", ["lab/base"])
    driver.edit("quota-1", {"total": 3})
    driver.edit("phases", [{"name": "main", "opens": None, "closes": "2031-01-01 23:59 AoE"}])
    driver.edit("registration", {"team_size": 2})
    assert Challenge(challenge.folder).config.model_dump() == driver.portal.challenge.config.model_dump()
    assert file.read_text().startswith("# A comment.")
    driver.submit(driver.user("ada"))
    assert driver.queue.lease("runner").job.shared_models == ("lab/base",)
    assert driver.restart("total = 3", "total = 7").challenge.config.task(1).quota.total == 7


TASK = 'number = 1\ntitle = "T"\nkind = "answers"\nmetrics = ["f1"]\nrank_by = "f1"\ndirection = "higher"\n'


@pytest.mark.parametrize(
    "layout",
    [
        f"[[tasks]]\n{TASK}quota = {{ daily = 1 }}\n[tasks.limits]\nlog_kb = 9",
        f"[[tasks]]\nquota.daily = 1\n{TASK}quota.total = 2\nlimits.log_kb = 9\n",
        f"registration.team_size = 1\nphases = [{{ name = 'a' }}]\nregistration.mode = 'open'\n"
        f"[[tasks]]\n{TASK}",
        f"tasks = [{{ {', '.join(TASK.splitlines())} }}]\nabout = '''\nOld'''\n[registration]\nteam_size = 1",
        f"[[phases]]\r\nname = 'a'\r\ncloses = 2030-01-01T00:00:00Z\r\n[[tasks]]\r\n{TASK}",
        f"[[phases]]\nname = 'a'\ncloses = '2030-01-01 00:00 UTC'\n[[tasks]]\n{TASK}"
        "[[phases]]\nname = 'b'\nopens = '2030-01-02 00:00 UTC'\n",
    ],
)
def test_a_file_in_any_layout_holds_the_rules_as_they_run(tmp_path, layout):
    (tmp_path / "challenge.toml").write_text(f'\ufeffname = "Any"\n{layout}')
    edits = {
        "quota-1": {"total": 3},
        "registration": {"mode": "open", "agreement": 'A "text"\r\n\\ \x1b \x7f'},
        "phases": [{"name": "new", "closes": "2031-01-01 23:59 AoE"}],
        "about": "# Title\n[[tasks]]",
        "shared_models": [],
    }
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        for part, value in [*edits.items()] * 2:
            edit_rules(portal, CHAIR, part, value)
            assert Challenge(tmp_path).config.model_dump() == portal.challenge.config.model_dump(), part


def test_an_edit_that_the_disk_has_no_room_for_reaches_the_file_later(challenge, start_driver, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    driver = start_driver(challenge)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        driver.edit("about", "Edited")
    assert (driver.portal.challenge.config.about, Challenge(challenge.folder).config.about) == ("Edited", "")
    assert driver.restart().challenge.config.about == Challenge(challenge.folder).config.about == "Edited"


def test_edits_outlive_the_loss_of_a_disk_whose_folder_is_not_in_the_storage(challenge, tmp_path):
    (storage := tmp_path / "storage").mkdir()
    (storage / SIGN).touch()
    file = challenge.folder / "challenge.toml"
    first = file.read_text()

    def opened():
        return open_portal(
            Challenge(challenge.folder), tmp_path / "state", settings=Settings(storage=str(storage))
        )

    with opened() as portal:
        edit_rules(portal, CHAIR, "about", "Edited")
        edit_rules(portal, CHAIR, "quota-1", {"total": 3})
    file.write_text(file.read_text().replace("total = 3", "total = 7"))
    with opened() as portal:
        edit_rules(portal, CHAIR, "shared_models", ["lab/base"])
        assert (
            portal.challenge.config.task(1).quota.total
            == Challenge(file.parent).config.task(1).quota.total
            == 7
        )
    shutil.rmtree(tmp_path / "state")
    file.write_text(first)
    with opened() as portal:
        config = portal.challenge.config
        assert (config.about, config.shared_models) == ("Edited", ["lab/base"])


def test_an_edit_that_arrives_while_set_up_saves_is_kept_or_refused(portal, driver, monkeypatch):
    saved, check = [], description.check_challenge

    def edit():
        with suppress(InputError):
            driver.edit("about", "Meanwhile")
            saved.append("Meanwhile")

    def check_while_an_edit_arrives(challenge):
        editing.start()
        editing.join(0.3)
        check(challenge)

    editing, text = threading.Thread(target=edit), description.file_text(portal, CHAIR)
    monkeypatch.setattr(description, "check_challenge", check_while_an_edit_arrives)
    description.replace_text(portal, CHAIR, f"# Saved\n{text}", seen=description.digest_of(text))
    editing.join()
    with open_beside_portal(Challenge(portal.challenge.folder), portal.database.path.parent) as again:
        assert again.challenge.config.about == "".join(saved)


@pytest.mark.parametrize(
    ("part", "value", "words"),
    [
        ("phases", [{"name": "main", "closes": "2030-05-10"}], r"phases.0..closes: .* a time and a zone"),
        ("phases", [{"name": "main", "closes": "2030-05-10 23:59"}], "a time and a zone"),
        ("phases", [{"name": "main", "closes": "2030-05-10 23:59 Mars/Olympus"}], "a time and a zone"),
        ("phases", [{"name": "main"}, {"name": "later"}], "main must close before"),
        ("phases", [{"name": "renamed"}], "cannot be removed"),
        ("registration", {"agreement": "Sign"}, "needs the mode"),
        ("quota-1", {"totl": 3}, "did you mean total"),
        ("about", None, "needs a value"),
        ("seed", 3, "What can be edited"),
    ],
)
def test_a_bad_edit_changes_nothing(portal, driver, part, value, words):
    driver.submit(driver.user("ada"))
    before = portal.challenge.config
    with pytest.raises(InputError, match=words):
        driver.edit(part, value)
    assert portal.challenge.config == before == Challenge(portal.challenge.folder).config
    assert audit_log(portal, driver.user("chair")) == []


@pytest.mark.parametrize("change", ["UPDATE audit_log SET detail = ''", "DELETE FROM audit_log"])
def test_the_audit_log_cannot_be_changed(portal, driver, change):
    driver.edit("about", "Edited")
    with pytest.raises(IntegrityError, match="append-only"), portal.database.transaction() as session:
        session.execute(text(change))


def test_an_edit_reaches_a_file_in_which_a_tasks_table_comes_last(challenge, start_driver):
    with (file := challenge.folder / "challenge.toml").open("a") as appended:
        appended.write('\n[[phases]]\nname = "main"\n\n[tasks.quota]\n# Ten is plenty.\ntotal = 10')
    start_driver(challenge).edit("about", "Edited.")
    config = Challenge(challenge.folder).config
    assert (config.about, config.task(1).quota.total) == ("Edited.", 10)
    assert "# Ten is plenty." in file.read_text()
