"""People are told what others have done to their team, their submissions and their part."""

import threading
from datetime import timedelta

import pytest

from evaluator.errors import InputError
from portal.accounts import teams
from portal.accounts.moves import move_member
from portal.accounts.registration import Contact, decide, register
from portal.notices.destinations import Kind, add_destination
from portal.notices.events import note_events
from portal.notices.inbox import mark_read, own_notices
from portal.notices.sending import send_due
from portal.reviews.rounds import change_review, start_review
from portal.submissions.changes import Change, cancel, change_entry
from portal.submissions.reruns import refund
from portal.submissions.team_decisions import disqualify, extend_deadline, grant_runs, take_extension_back
from tests.support.images import add_image_task, enter_images, noise
from tests.support.receivers import Hook, receiving

CONTACT = Contact(institution="A clinic", country="Norway", email="a@example.org")


@pytest.fixture
def challenge(challenge):
    return add_image_task(challenge)


@pytest.fixture
def news(portal, driver):
    """What someone has been told since they were last asked."""

    def news(name):
        actor = driver.user(name)
        note_events(portal)
        notices = own_notices(portal, actor)
        mark_read(portal, actor, 2**31)
        return [notice.text for notice in reversed(notices) if notice.is_new]

    return news


@pytest.fixture
def team(portal, driver, news):
    """Ada and Bob, who have one scored submission and have read their notices."""
    teams.invite(portal, ada := driver.user("ada"), "bob")
    teams.answer_invitation(portal, driver.user("bob"), ada.team_id, accept=True)
    driver.scored(ada)
    news("ada"), news("bob")
    return ada.team_id


@pytest.mark.parametrize(("name", "who"), [("bob", "bob has"), ("chair", "The organizers have")])
def test_a_team_hears_who_has_changed_a_submission(portal, driver, team, news, name, who):
    actor = driver.user(name)
    for change in (
        Change(is_final=True),
        Change(is_final=True, method=""),
        Change(is_final=False),
        Change(is_withdrawn=True),
        Change(is_withdrawn=False),
        Change(method="<!channel>"),
    ):
        change_entry(portal, actor, 1, change)
    cancel(portal, actor, driver.submit(driver.user("ada")))
    assert news("ada") == [
        f"{who} chosen submission 1 as final.",
        f"{who} taken back submission 1 as final.",
        f"{who} withdrawn submission 1.",
        f"{who} restored submission 1.",
        f"{who} changed the description of submission 1.",
        f"{who} cancelled the run of submission 2.",
    ]
    assert news(name) == []


def test_a_change_that_is_refused_is_told_to_nobody(portal, driver, team, news):
    change_entry(portal, driver.user("ada"), 1, Change(is_withdrawn=True))
    with pytest.raises(InputError):
        change_entry(portal, driver.user("bob"), 1, Change(is_final=True))
    assert news("ada") == []


def test_a_team_hears_of_each_decision_about_it_but_not_its_typed_reason(portal, driver, team, news):
    chair = driver.user("chair")
    driver.close()
    grant_runs(portal, chair, team, task=1, runs=2)
    refund(portal, chair, 1)
    extend_deadline(portal, chair, team, phase="main", until=portal.now() + timedelta(days=1))
    take_extension_back(portal, chair, team, phase="main")
    for reason in ("<!channel>", None):
        disqualify(portal, chair, team, reason=reason)
    assert [text.removeprefix("The organizers have ") for text in news("bob")] == [
        "given your team 2 extra runs for task 1.",
        "given back the runs of submission 1.",
        "extended your team's deadline to 2030-01-02 12:00 UTC.",
        "taken back your team's later deadline.",
        "disqualified your team. The Team tab says why.",
        "reinstated your team.",
    ]


def test_a_team_hears_who_is_invited_comes_and_goes(portal, driver, team, news):
    ada, bob = driver.user("ada"), driver.user("bob")
    for accept in (False, True):
        teams.invite(portal, bob, "eve")
        teams.answer_invitation(portal, driver.user("eve"), team, accept=accept)
    teams.remove_member(portal, bob, "eve")
    assert news("eve")[-1] == "bob has removed you from the team. You are now in one of your own."
    teams.leave_team(portal, bob)
    move_member(portal, driver.user("chair"), ada.team_id, user="eve", joins=True)
    assert news("ada") == [
        "bob has invited eve to your team.",
        "eve has declined your team's invitation.",
        "bob has invited eve to your team.",
        "eve has accepted your team's invitation.",
        "bob has removed eve from your team.",
        "bob has left your team.",
        "The organizers have added eve to your team.",
    ]
    assert news("eve") == ["The organizers have moved you to another team. See the Team tab."]


def test_each_decision_on_a_registration_and_a_new_agreement_are_told(portal, driver, news):
    rules = {"mode": "approval", "agreement": "Do not share."}
    driver.edit("registration", rules)
    register(portal, ada := driver.user("ada"), CONTACT, signs="1")
    for decision in ("approved", "refused", "refused", "approved"):
        decide(portal, driver.user("chair"), ada.user_id, decision)
    assert [text.split()[3] for text in news("ada")] == ["approved", "refused", "approved"]
    driver.edit("registration", rules | {"agreement_version": "2"})
    assert news("ada") == ["The agreement has changed. Sign it on the Team tab before you submit again."]


def test_a_reviewer_is_told_once_even_if_named_before_their_first_visit(portal, driver, news):
    enter_images(driver, driver.user("ada"), lambda number: noise(number + 10))
    review = start_review(portal, chair := driver.user("chair"), task=2, reviewers="Rita", images_a_team=2)
    note_events(portal)
    (asked,) = news("rita")
    assert "ask you to review task 2" in asked
    change_review(portal, chair, review, reviewers="rita sam")
    assert (news("rita"), news("sam")) == ([], [asked])


def test_a_notice_of_a_change_is_sent_to_the_members_webhook(portal, driver, team):
    with receiving(Hook) as hook:
        add_destination(portal, driver.user("chair"), Kind.HOST, f"http://{hook.host}")
        add_destination(portal, driver.user("ada"), Kind.WEBHOOK, f"http://{hook.host}/ada")
        change_entry(portal, driver.user("bob"), 1, Change(is_withdrawn=True))
        send_due(portal, threading.Event())
    ((_, message),) = hook.got
    assert "bob has withdrawn submission 1." in str(message)
