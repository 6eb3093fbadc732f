"""A team's final submission changes only by its own choice, and only while it may choose."""

from datetime import timedelta

import pytest

from evaluator.errors import InputError, Reason
from evaluator.running.job import Stage
from portal.leaderboard.final_runs import queue_final_runs
from portal.leaderboard.finals import own_finals
from portal.submissions.changes import Change, change_entry
from portal.submissions.history import one_submission, own_submissions
from portal.submissions.team_decisions import extend_deadline
from portal.submissions.uploads import submit_file
from tests.support.challenges import HIDDEN_ANSWER, large_challenge, small_challenge
from tests.support.portals import CHAIR, preview, release
from tests.support.web import Site

END = "2030-01-01 13:00:00 UTC"
WITH_LATE_PHASE = [{"name": "main", "closes": END}, {"name": "late", "opens": END, "counts": False}]


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["repo", "file"]')


def upload(driver, actor, answer):
    """`answer` gives each key's, or None to leave its row out."""
    rows = [(item.key, answer(item.key)) for item in driver.portal.challenge.hidden_items(1)]
    content = "id,answer\n" + "".join(f"{key},{text}\n" for key, text in rows if text is not None)
    receipt = submit_file(driver.portal, actor, task=1, name="run.csv", content=content.encode())
    driver.scoring.score_waiting()
    return receipt.submission


def ranked(portal):
    return [row.submission for row in preview(portal).board.rows]


def choose(portal, actor, submission):
    change_entry(portal, actor, submission, Change(is_final=True))


def chosen(portal, actor):
    return [view.id for view in own_submissions(portal, actor) if view.is_final]


@pytest.mark.parametrize(
    ("private", "blanks"),
    [(lambda key: None, 7), (lambda key: "", 7), (lambda key: "yes" if key < "private-3" else " ", 4)],
    ids=["absent", "blank", "partly blank"],
)
def test_a_file_that_lacks_private_answers_says_so_and_is_final_only_by_choice(
    portal, driver, private, blanks
):
    complete = upload(driver, ada := driver.user("ada"), lambda key: HIDDEN_ANSWER)
    better = upload(driver, ada, lambda key: "yes" if key.startswith("public") else private(key))
    assert own_finals(portal, ada) == {complete} and ranked(portal) == [complete]
    card = Site(portal).client("ada").get("/panes/mine").text
    assert f"no answer for {blanks} of the 7 private rows" in card
    choose(portal, ada, better)
    assert own_finals(portal, ada) == {better}


def test_a_file_with_no_private_answer_is_not_final_even_as_a_teams_only_one(portal, driver):
    upload(driver, ada := driver.user("ada"), lambda key: "yes" if key.startswith("public") else "")
    assert (own_finals(portal, ada), ranked(portal), preview(portal).unscored) == (set(), [], ["ada"])


def test_a_few_empty_replies_all_over_a_file_are_counted_and_cost_it_nothing_more(tmp_path, start_driver):
    driver = start_driver(large_challenge(tmp_path / "large", questions=1, task='accepts = ["file"]'))
    upload(driver, ada := driver.user("ada"), lambda key: "no")
    best = upload(
        driver, ada, lambda key: "" if key in ("public-0-0", "private-0-0", "private-1-0") else "yes"
    )
    assert own_finals(driver.portal, ada) == {best}
    assert "1 of the 60 public rows and 2 of the 60 private" in " ".join(
        driver.latest_run(ada, best).warnings
    )


def test_a_scripts_blank_private_answers_are_not_told(tmp_path, start_driver):
    driver = start_driver(small_challenge(tmp_path / "both", task='private_run = "with_public"'))
    driver.scored(ada := driver.user("ada"), "no")
    best = driver.scored(ada, lambda key: "yes" if key.startswith("public") else "")
    assert (own_finals(driver.portal, ada), driver.latest_run(ada, best).warnings) == ({best}, ())


def test_the_earlier_choice_holds_until_the_chosen_run_is_scored(portal, driver):
    driver.scored(ada := driver.user("ada"), "yes")
    choose(portal, ada, earlier := driver.scored(ada, "no"))
    choose(portal, ada, failing := driver.submit(ada))
    assert own_finals(portal, ada) == {earlier}
    driver.fail(Reason.CRASHED)
    assert (own_finals(portal, ada), chosen(portal, ada)) == ({earlier}, [earlier])
    assert "chose it as final" in " ".join(driver.latest_run(ada, failing).warnings)
    choose(portal, ada, later := driver.submit(ada))
    driver.answer(driver.queue.lease("runner"), "maybe")
    assert (own_finals(portal, ada), chosen(portal, ada)) == ({later}, [later])


def test_of_two_running_choices_the_later_holds_whichever_ends_first(portal, driver):
    ada = driver.user("ada")
    first, second = driver.submit(ada), driver.submit(ada)
    leases = [driver.queue.lease(runner) for runner in ("one", "other")]
    for submission in (second, first):
        choose(portal, ada, submission)
    driver.answer(leases[0], "no")
    driver.answer(leases[1], "yes")
    assert (own_finals(portal, ada), chosen(portal, ada)) == ({first}, [first])


def test_a_failed_choice_takes_none_of_several_places(tmp_path, start_driver):
    driver = start_driver(small_challenge(tmp_path / "two", task="final_entries = 2"))
    portal, ada = driver.portal, driver.user("ada")
    choose(portal, ada, first := driver.scored(ada))
    choose(portal, ada, driver.submit(ada))
    driver.fail(Reason.CRASHED)
    choose(portal, ada, second := driver.scored(ada, "no"))
    assert own_finals(portal, ada) == {first, second}


@pytest.mark.parametrize("has_run", [False, True])
def test_after_the_close_withdrawing_changes_no_final_and_buys_no_run(portal, driver, clock, has_run):
    spare, best = driver.scored(ada := driver.user("ada"), "no"), driver.scored(ada, "yes")
    driver.close()
    if has_run:
        driver.run_waiting()
        extend_deadline(
            portal, CHAIR, driver.user("bob").team_id, phase="main", until=clock() + timedelta(hours=1)
        )
    for submission, change in ((best, "is_withdrawn"), (spare, "is_withdrawn"), (spare, "is_final")):
        with pytest.raises(InputError, match="Submissions have closed"):
            change_entry(portal, ada, submission, Change(**{change: True}))
    assert "Withdraw" not in Site(portal).client("ada").get("/panes/mine").text
    change_entry(portal, ada, best, Change(method="It may still be described."))
    clock.advance(hours=2)
    driver.run_waiting()
    assert (ranked(portal), len(one_submission(portal, driver.user("chair"), spare).runs)) == ([best], 1)


@pytest.mark.parametrize("minutes", [1, 50])
def test_a_late_submission_tells_nothing_of_how_long_a_final_run_takes(portal, driver, clock, minutes):
    driver.edit("phases", WITH_LATE_PHASE)
    driver.scored(ada := driver.user("ada"), "no")
    driver.scored(ada, "yes")
    clock.advance(hours=1)
    queue_final_runs(portal)
    bob = driver.user("bob")
    late = [(bob, driver.submit(bob)), (ada, driver.submit(ada))]

    def seen():
        return [driver.latest_run(team, submission) for team, submission in late]

    at_first = seen()
    # The first final run fails, so that the next best gets one too.
    lease = driver.queue.lease("runner")
    assert (lease.job.hidden.rows, seen(), driver.queue.lease("idle")) == (7, at_first, None)
    clock.advance(minutes=minutes)
    driver.fail(Reason.CRASHED, Stage.RUN, lease)
    assert driver.queue.lease("runner") is None
    driver.run_waiting()
    assert (seen(), len(ranked(portal))) == (at_first, 1)
    clock.advance(minutes=119 - minutes)
    assert driver.queue.lease("runner") is None
    clock.advance(minutes=1)
    assert driver.queue.lease("runner").job.hidden.rows == 4


def test_late_submissions_run_at_once_after_the_release(portal, driver, clock):
    driver.edit("phases", WITH_LATE_PHASE)
    driver.scored(ada := driver.user("ada"))
    clock.advance(hours=1)
    driver.run_waiting()
    late = driver.submit(ada)
    assert "final runs" in " ".join(driver.latest_run(ada, late).warnings)
    release(portal)
    assert driver.queue.lease("runner")


def test_a_final_run_that_waits_out_an_outage_does_not_hold_up_the_next_phase(portal, driver, clock):
    driver.edit("phases", WITH_LATE_PHASE)
    driver.scored(driver.user("ada"))
    clock.advance(hours=1)
    queue_final_runs(portal)
    driver.submit(driver.user("bob"))
    driver.fail(Reason.HUB_UNAVAILABLE, Stage.FETCH, driver.queue.lease("runner"))
    assert driver.queue.lease("runner").job.hidden.rows == 4
