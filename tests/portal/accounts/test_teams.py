import pytest

from evaluator.errors import InputError, NotAllowed
from portal.accounts.moves import move_member
from portal.accounts.registration import Contact, decide, own_registration, register
from portal.accounts.teams import answer_invitation, invite, own_team, rename_team
from portal.submissions.description import sample_of
from portal.submissions.team_decisions import all_teams

CONTACT = Contact(institution="A university", country="Norway", email="someone@example.org")


def test_entering_needs_registration_signature_and_approval(portal, driver, clock):
    rules = {"mode": "approval", "agreement": "Do not share.", "closes": "2030-01-02 00:00 AoE"}
    driver.edit("registration", rules)
    ada = driver.user("ada")
    for words, step in [
        ("Register first", lambda: register(portal, ada, CONTACT)),
        ("Sign version 1", lambda: register(portal, ada, CONTACT, signs="1")),
        ("approval", lambda: decide(portal, driver.user("chair"), ada.user_id, "approved")),
    ]:
        for door in (lambda: driver.submit(ada), lambda: sample_of(portal, ada, 1)):
            with pytest.raises(NotAllowed, match=words):
                door()
        step()
    driver.submit(ada)

    clock.advance(hours=24, minutes=1)
    with pytest.raises(InputError, match="Registration closed"):
        register(portal, driver.user("bob"), CONTACT)
    driver.edit("registration", rules | {"agreement_version": "2"})
    with pytest.raises(InputError, match="has changed"):
        register(portal, ada, CONTACT, signs="1")
    register(portal, ada, CONTACT, signs="2")
    assert own_registration(portal, ada).signed == {
        "1": "2030-01-01T12:00:00+00:00",
        "2": "2030-01-02T12:01:00+00:00",
    }


def test_members_share_a_quota_and_cannot_leave_it_behind(portal, driver):
    driver.edit("quota-1", {"total": 1})
    ada, bob, chair = map(driver.user, ("ada", "Bob", "chair"))
    with pytest.raises(NotAllowed, match="not invited"):
        answer_invitation(portal, bob, ada.team_id, accept=True)
    invite(portal, ada, "@bob")
    answer_invitation(portal, bob, ada.team_id, accept=True)
    assert [team.members for team in all_teams(portal, chair)] == [["ada", "Bob"], ["chair"]]
    driver.submit(ada)
    with pytest.raises(InputError, match="used all 1"):
        driver.submit(bob)
    invite(portal, driver.user("eve"), "bob")
    with pytest.raises(InputError, match="submitted while you were in it"):
        answer_invitation(portal, bob, driver.user("eve").team_id, accept=True)
    move_member(portal, chair, ada.team_id, user="bob", joins=False)
    assert own_team(portal, bob).members == ["Bob"]


def test_a_team_has_a_size_limit_and_a_name_of_its_own(portal, driver):
    driver.edit("registration", {"team_size": 2})
    ada, bob = driver.user("ada"), driver.user("bob")
    for _ in range(2):
        invite(portal, ada, "bob")
    with pytest.raises(InputError, match="may have 2 members"):
        invite(portal, ada, "eve")
    for name, words in [("ADA", "Another team"), ("ad\u200ba", "visible"), (" ", "1 to 60")]:
        with pytest.raises(InputError, match=words):
            rename_team(portal, bob, name)
