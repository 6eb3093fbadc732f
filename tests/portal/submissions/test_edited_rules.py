import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.accounts.audit import audit_log
from portal.opening import open_beside_portal


def test_edits_outlive_a_restart_and_a_new_challenge_file(portal, driver):
    driver.edit("about", "Edited")
    driver.edit("shared_models", ["lab/base"])
    driver.edit("quota-1", {"total": 3})
    driver.edit("quota-1", None)
    driver.submit(driver.user("ada"))
    assert driver.queue.lease("runner").job.shared_models == ("lab/base",)
    file = portal.challenge.folder / "challenge.toml"
    file.write_text('about = "From the file"' + file.read_text() + "quota.total = 7")
    with open_beside_portal(Challenge(portal.challenge.folder), portal.database.path.parent) as again:
        assert (again.challenge.config.about, again.challenge.config.task(1).quota.total) == ("Edited", 7)


@pytest.mark.parametrize(
    ("part", "value", "words"),
    [
        ("phases", [{"name": "main", "closes": "2030-05-10"}], r"phases.0..closes: .* a time and a zone"),
        ("phases", [{"name": "main", "closes": "2030-05-10 23:59"}], "a time and a zone"),
        ("phases", [{"name": "main", "closes": "2030-05-10 23:59 Mars/Olympus"}], "a time and a zone"),
        ("phases", [{"name": "main"}, {"name": "later"}], "main must close before"),
        ("phases", [{"name": "renamed"}], "must keep its name"),
        ("registration", {"agreement": "Sign"}, "needs the mode"),
        ("quota-1", {"totl": 3}, "did you mean total"),
        ("seed", 3, "What can be edited"),
    ],
)
def test_a_bad_edit_changes_nothing(portal, driver, part, value, words):
    driver.submit(driver.user("ada"))
    with pytest.raises(InputError, match=words):
        driver.edit(part, value)
    assert portal.challenge.config == portal.file_config
    assert audit_log(portal, driver.user("chair")) == []


@pytest.mark.parametrize("change", ["UPDATE audit_log SET detail = ''", "DELETE FROM audit_log"])
def test_the_audit_log_cannot_be_changed(portal, driver, change):
    driver.edit("about", "Edited")
    with pytest.raises(IntegrityError, match="append-only"), portal.database.transaction() as session:
        session.execute(text(change))
