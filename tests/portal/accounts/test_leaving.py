"""Leaving a team, and being removed from one. Neither gives anyone more runs, or another team's logs."""

import pytest

from evaluator.errors import Failed, InputError, NotAllowed, Reason
from portal.accounts import teams
from portal.accounts.actors import sign_in
from portal.accounts.moves import move_member
from portal.accounts.teams import answer_invitation, invite, leave_team, own_team
from portal.notices.inbox import own_notices
from portal.reviews.rounds import start_review
from portal.submissions.admission import allowance
from portal.submissions.history import own_submissions, run_log
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting
from portal.submissions.team_decisions import disqualify, grant_runs
from tests.support.repos import script


@pytest.fixture
def join(portal, driver, clock):
    def join(name, host):
        clock.advance(minutes=1)
        invite(portal, driver.user(host), name)
        answer_invitation(portal, driver.user(name), driver.user(host).team_id, accept=True)
        clock.advance(minutes=1)
        return driver.user(name)

    return join


def runs_used(driver, name):
    return allowance(driver.portal, driver.user(name), 1).used.total


def test_who_leaves_keeps_the_runs_that_they_shared_and_loses_the_logs(portal, driver, clock, join):
    driver.edit("quota-1", {"total": 3})
    driver.scored(ada := driver.user("ada"))
    bob = join("bob", "ada")
    driver.scored(ada)
    leave_team(portal, bob)
    clock.advance(minutes=1)
    driver.scored(ada)
    bob = driver.user("bob")
    assert (runs_used(driver, "ada"), runs_used(driver, "bob")) == (3, 1)
    assert own_submissions(portal, bob) == []
    with pytest.raises(NotAllowed):
        run_log(portal, bob, 2)
    for _ in range(2):
        driver.scored(bob)
    with pytest.raises(InputError, match="used all 3"):
        driver.submit(bob)


def test_shared_runs_follow_a_member_through_further_teams_and_count_once(portal, driver, join):
    join("bob", "ada"), join("cat", "ada")
    driver.scored(driver.user("ada"))
    leave_team(portal, driver.user("bob"))
    join("eve", "bob")
    assert runs_used(driver, "eve") == 1
    leave_team(portal, driver.user("bob"))
    assert (runs_used(driver, "bob"), runs_used(driver, "eve")) == (1, 0)
    join("bob", "ada")
    assert runs_used(driver, "bob") == 1


def test_a_former_teams_extra_runs_are_not_taken_from_the_next(portal, driver, join):
    driver.edit("quota-1", {"total": 1})
    bob, chair = join("bob", "ada"), driver.user("chair")
    grant_runs(portal, chair, bob.team_id, task=1, runs=1)
    driver.scored(bob), driver.scored(bob)
    leave_team(portal, bob)
    grant_runs(portal, chair, driver.user("bob").team_id, task=1, runs=1)
    assert allowance(portal, driver.user("bob"), 1).used.extra_runs == 1


def test_who_joined_the_wrong_team_can_join_the_right_one_unless_runs_were_made_meanwhile(
    portal, driver, join
):
    driver.scored(ada := driver.user("ada"))
    join("bob", "ada"), join("cat", "ada")
    assert own_team(portal, join("bob", "eve")).members == ["bob", "eve"]
    driver.scored(ada)
    with pytest.raises(InputError, match="submitted while you were in it"):
        join("cat", "eve")
    assert own_team(portal, ada).members == ["ada", "cat"]
    leave_team(portal, driver.user("cat"))
    with pytest.raises(InputError, match="submitted while you were in it"):
        join("cat", "eve")
    move_member(portal, driver.user("chair"), driver.user("eve").team_id, user="cat", joins=True)
    assert runs_used(driver, "eve") == 0


def test_a_member_removes_only_those_who_joined_later_and_have_not_submitted(portal, driver, join):
    driver.scored(ada := driver.user("ada"))
    bob, cat = join("bob", "ada"), join("cat", "ada")
    driver.scored(bob)
    assert [own_team(portal, member).removable for member in (ada, bob, cat)] == [["cat"], ["cat"], []]
    for actor, name, words in [
        (cat, "ada", "did not join after you"),
        (ada, "bob", "has submitted bob's work"),
        (ada, "ada", "Leave the team instead"),
        (driver.user("eve"), "cat", "not in your team"),
    ]:
        with pytest.raises(InputError, match=words):
            teams.remove_member(portal, actor, name)
    teams.remove_member(portal, ada, "@Cat")
    assert own_team(portal, ada).members == ["ada", "bob"]
    assert (own_submissions(portal, driver.user("cat")), runs_used(driver, "cat")) == ([], 1)


def test_nobody_leaves_a_disqualification_or_submissions_without_an_owner_behind(portal, driver, join):
    driver.scored(driver.user("eve"))
    with pytest.raises(InputError, match="its only member"):
        join("eve", "ada")
    bob = join("bob", "ada")
    disqualify(portal, driver.user("chair"), bob.team_id, reason="Copied")
    with pytest.raises(InputError, match="is disqualified"):
        leave_team(portal, bob)
    with pytest.raises(InputError, match="is disqualified"):
        teams.remove_member(portal, driver.user("ada"), "bob")


def test_who_has_left_a_team_that_entered_cannot_review(portal, driver, join):
    driver.scored(bob := join("bob", "ada"))
    leave_team(portal, bob)
    with pytest.raises(InputError, match="cannot review"):
        start_review(portal, driver.user("chair"), task=1, reviewers="bob", images_a_team=2)


def test_a_teammates_own_repo_is_accepted_only_while_they_are_in_the_team(portal, driver, hub, join):
    for repo in ("Bob/first", "Bob/second", "lab/model"):
        hub.push(repo, script(f"# {repo}"))

    def refusal(repo):
        with pytest.raises(Failed) as refused:
            submit_repo(portal, driver.user("ada"), task=1, repo=repo)
        return refused.value.failure.reason

    invite(portal, driver.user("ada"), "bob")
    assert refusal("Bob/first") == Reason.NOT_OWNER
    join("Bob", "ada")
    bob = driver.user("Bob", "lab")
    assert submit_repo(portal, driver.user("ada"), task=1, repo="Bob/first").is_new_run
    assert refusal("lab/model") == Reason.NOT_OWNER
    leave_team(portal, bob)
    assert refusal("Bob/second") == Reason.NOT_OWNER


def test_the_owner_of_a_repo_that_a_teammate_has_submitted_is_told_and_cannot_be_removed(
    portal, driver, hub, join
):
    hub.push("bob/model", script())
    bob = join("bob", "ada")
    submit_repo(portal, driver.user("ada"), task=1, repo="bob/model")
    assert any("ada has submitted your repo" in notice.text for notice in own_notices(portal, bob))
    with pytest.raises(InputError, match="only the organizers can remove"):
        teams.remove_member(portal, driver.user("ada"), "bob")


def test_a_teammates_name_that_another_account_has_taken_opens_no_repo(portal, driver, hub, join):
    hub.push("bob/model", script())
    join("bob", "ada")
    sign_in(portal, sub="another", name="Bob")
    with pytest.raises(Failed) as refused:
        submit_repo(portal, driver.user("ada"), task=1, repo="bob/model")
    assert refused.value.failure.reason == Reason.NOT_OWNER


def test_a_teammates_repo_passes_a_late_check_after_its_sender_has_left(portal, driver, hub, clock, join):
    commit = hub.push("ada/model", script())
    bob = join("bob", "ada")
    hub.outage = 503
    submit_repo(portal, bob, task=1, repo="ada/model")
    leave_team(portal, bob)
    hub.outage = None
    clock.advance(minutes=1)
    check_waiting(portal)
    assert driver.queue.lease("runner").job.commit == commit
