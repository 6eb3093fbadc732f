"""A renamed phase keeps all that belongs to it."""

import errno
from datetime import UTC, datetime
from pathlib import Path

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import AlreadyReleased, InputError
from evaluator.items import Split
from portal.setting_up.rule_edits import edit_rules
from portal.submissions.history import all_submissions
from portal.submissions.team_decisions import all_teams, extend_deadline
from tests.support.challenges import small_challenge
from tests.support.portals import CHAIR, leaderboard, preview, release
from tests.support.sources import load, stand_in

END = "2030-01-02 00:00 UTC"


def renamed(old, new, **rules):
    return {"name": new, "earlier_names": [old], "closes": END, **rules}


def phases_of_submissions(portal):
    return [submission.phase for submission in all_submissions(portal, CHAIR)]


def import_own(folder, split, phase, names):
    for name in names:
        stand_in(folder.parent / f"{name}.png")
    rows = folder.parent / "rows.csv"
    rows.write_text("id,image,question,answer\n" + "".join(f"{name},{name},What?,cyst\n" for name in names))
    load(Challenge(folder), rows, f"{split}=1", phase=phase, overwrite=True)


def test_a_renamed_phase_keeps_its_submissions_splits_extensions_and_release(tmp_path, start_driver, clock):
    folder = small_challenge(tmp_path / "small", top=f'phases = [{{name = "main", closes = "{END}"}}]').folder
    import_own(folder, "public", "main", "ab")
    import_own(folder, "private", "main", "cd")
    driver = start_driver(Challenge(folder))
    driver.scored(ada := driver.user("ada"), "cyst")
    extend_deadline(driver.portal, CHAIR, ada.team_id, phase="main", until=datetime(2030, 1, 3, tzinfo=UTC))
    clock.advance(days=2)
    driver.run_waiting()
    release(driver.portal)

    for old, new in (("main", "Trial"), ("Trial", "Validation"), ("Validation", "main"), ("main", "Test")):
        driver.edit("phases", [renamed(old, new)])
        assert driver.portal.signals.is_reopening
        portal = driver.restart()
        board, final = leaderboard(portal, phase=new), preview(portal)
        assert (board.phase, [row.scores["accuracy"] for row in board.rows]) == (new, [1])
        assert (final.corrects, final.is_released) == (1, True)
        assert (phases_of_submissions(portal), list(all_teams(portal, CHAIR)[0].deadlines)) == ([new], [new])
    with pytest.raises(AlreadyReleased):
        edit_rules(portal, CHAIR, "phases", [renamed("Test", "Again", closes=None)])

    import_own(folder, "public", "Test", "abe")
    assert len(driver.restart().challenge.items(1, Split.PUBLIC, "Test")) == 3


@pytest.mark.parametrize("is_file_written", [True, False])
def test_a_crash_before_the_portal_opens_again_loses_nothing(
    challenge, start_driver, monkeypatch, is_file_written
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    import_own(challenge.folder, "public", "main", "ab")
    driver = start_driver(Challenge(challenge.folder))
    driver.scored(driver.user("ada"))
    with monkeypatch.context() as patch:
        if not is_file_written:
            patch.setattr(Path, "replace", full)
        driver.edit("phases", [renamed("main", "Trial")])
    driver.scored(driver.user("bob"))
    portal = driver.restart()
    assert phases_of_submissions(portal) == ["Trial", "Trial"]
    assert (len(leaderboard(portal).rows), leaderboard(portal).phase) == (2, "Trial")


def test_the_file_renames_a_phase_and_cannot_join_two(tmp_path, start_driver, clock):
    second = f', {{name = "b", opens = "{END}"}}'
    top = f'phases = [{{name = "a", closes = "{END}"}}{second}]'
    driver = start_driver(small_challenge(tmp_path / "small", top=top))
    driver.submit(ada := driver.user("ada"))
    clock.advance(days=1)
    driver.submit(ada)
    portal = driver.restart('name = "a"', 'name = "c", earlier_names = ["a"]')
    assert phases_of_submissions(portal) == ["b", "c"]
    with pytest.raises(InputError, match="c would join two phases"):
        driver.restart(second, "", '["a"]', '["a", "b"]')


def test_an_unused_phase_is_renamed_at_once_and_frees_its_name(portal, driver):
    driver.edit("phases", [renamed("main", "Trial"), {"name": "main"}])
    trial, main = portal.challenge.config.phases
    assert (trial.name, trial.earlier_names, portal.signals.is_reopening) == ("Trial", [], False)
    assert main.opens == datetime(2030, 1, 2, tzinfo=UTC)


def test_a_name_that_submissions_were_made_under_goes_to_no_other_phase(portal, driver):
    driver.submit(driver.user("ada"))
    with pytest.raises(InputError, match="main was the name of the phase Trial"):
        driver.edit("phases", [renamed("main", "Trial"), {"name": "main"}])


def test_a_link_with_a_phases_earlier_name_leads_to_its_board(tmp_path, start_driver):
    top = 'phases = [{ name = "Trial", earlier_names = ["main"] }]'
    portal = start_driver(small_challenge(tmp_path / "small", top=top)).portal
    assert leaderboard(portal, phase="main") == leaderboard(portal, phase="Trial")
