import threading

import pytest

from evaluator.errors import InputError, NotAllowed, Reason
from portal.accounts.registration import Contact, decide, register
from portal.accounts.teams import invite, rename_team
from portal.notices.destinations import Kind, add_destination, destinations, remove_destination
from portal.notices.events import note_events
from portal.notices.inbox import mark_read, own_notices, unread_count
from portal.notices.sending import send_due
from tests.support.challenges import small_challenge
from tests.support.portals import release
from tests.support.receivers import Hook, Mail, receiving

CONTACT = Contact(institution="A clinic", country="Norway", email="a@example.org")


@pytest.fixture
def hook():
    with receiving(Hook) as server:
        yield server


def tick(portal):
    note_events(portal)
    send_due(portal, threading.Event())


def told(portal, actor):
    note_events(portal)
    return [one.text for one in reversed(own_notices(portal, actor))]


def test_each_is_told_what_concerns_them_and_nothing_of_a_final_run(portal, driver, clock):
    driver.edit("registration", {"mode": "approval"})
    ada, bob, chair = map(driver.user, ("ada", "bob", "chair"))
    register(portal, ada, CONTACT)
    assert told(portal, chair) == ["ada has registered, and waits for your approval."]
    decide(portal, chair, ada.user_id, "approved")
    rename_team(portal, ada, "<!channel>")
    invite(portal, ada, "Bob")
    driver.scored(ada)
    driver.submit(ada)
    driver.fail(Reason.CRASHED)
    clock.advance(seconds=1)
    driver.close()
    driver.run_waiting()
    release(portal)
    assert told(portal, ada) == [
        "Submission 1 has been scored.",
        "Submission 2 has failed. My submissions says why.",
        "The organizers have approved your registration.",
        "Results of task 1 are out: release 1.",
    ]
    assert told(portal, bob) == ["A team invites you to join. See the Team tab."]
    mark_read(portal, ada, own_notices(portal, ada)[1].id)
    assert (unread_count(portal, ada), unread_count(portal, bob)) == (1, 1)


def test_organizers_hear_once_a_day_of_no_runner_and_of_a_refused_token(portal, driver, clock):
    chair = driver.user("chair")
    driver.submit(driver.user("ada"))
    assert told(portal, chair) == []
    clock.advance(minutes=11)
    assert told(portal, chair) == ["Submissions are waiting, and no runner takes them."]
    driver.fail(Reason.TOKEN_REFUSED)
    assert len(told(portal, chair)) == len(told(portal, chair)) == 2 and "token" in told(portal, chair)[1]


def test_mail_and_webhooks_arrive_once_each_across_restarts(start_driver, tmp_path, hook, clock):
    challenge = small_challenge(tmp_path / "challenge")
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text().replace("Small challenge", r"<b>Small</b>\nBcc: eve@example.org"))
    driver = start_driver(challenge)
    with receiving(Mail) as mail:
        ada, chair = driver.user("ada"), driver.user("chair")
        for actor, kind, address in (
            (chair, Kind.MAIL_SERVER, f"mailto://{mail.host}?from=portal@example.org&mode=insecure"),
            (chair, Kind.HOST, f"http://{hook.host}"),
            (chair, Kind.ORGANIZERS, f"json://{hook.host}/canary-secret"),
            (ada, Kind.MAIL, "ada+vqa@example.org"),
            (ada, Kind.WEBHOOK, f"http://{hook.host}/ada"),
        ):
            add_destination(driver.portal, actor, kind, address)
        driver.scored(ada)
        driver.submit(ada)
        driver.fail(Reason.TOKEN_REFUSED)
        hook.status = 307
        tick(driver.portal)
        assert (hook.got, destinations(driver.portal, ada).own[1].problem) == (
            [],
            "It answered with status 307.",
        )
        hook.status = 200
        for _ in range(2):
            driver.restart()
            clock.advance(minutes=1)
            tick(driver.portal)
    ((recipients, message),) = mail.got
    assert (recipients, message["Bcc"], message.get_content_type()) == (
        ["ada+vqa@example.org"],
        None,
        "text/plain",
    )
    assert (
        message.get_content().strip() == "Submission 1 has been scored."
        and "<b>Small</b>" in message["Subject"]
    )
    assert sorted(path for path, _ in hook.got) == ["/ada", "/canary-secret"]
    assert "canary-secret" not in str(destinations(driver.portal, chair))


def test_only_organizers_name_hosts(portal, driver, hook):
    ada, chair = driver.user("ada"), driver.user("chair")
    for kind in (Kind.HOST, Kind.MAIL_SERVER, Kind.ORGANIZERS):
        with pytest.raises(NotAllowed):
            add_destination(portal, ada, kind, f"http://{hook.host}")
    add_destination(portal, chair, Kind.HOST, f"http://{hook.host}")
    add_destination(portal, chair, Kind.MAIL_SERVER, f"mailto://{hook.host}?from=portal@example.org")
    for kind, address in (
        (Kind.WEBHOOK, f"http://{hook.host}@127.0.0.2/"),
        (Kind.WEBHOOK, f"http://{hook.host}0/"),
        (Kind.MAIL, "a@example.org&smtp=127.0.0.2"),
        (Kind.MAIL, "a@example.org, b@example.org"),
    ):
        with pytest.raises(InputError):
            add_destination(portal, ada, kind, address)
    add_destination(portal, ada, Kind.WEBHOOK, f"http://{hook.host}/ada")
    with pytest.raises(NotAllowed):
        remove_destination(portal, ada, 1)
    remove_destination(portal, chair, 1)
    driver.scored(ada)
    tick(portal)
    assert hook.got == []


def test_a_silent_destination_holds_up_no_run(portal, driver, hook):
    add_destination(portal, driver.user("chair"), Kind.HOST, f"http://{hook.host}")
    add_destination(portal, ada := driver.user("ada"), Kind.WEBHOOK, f"http://{hook.host}/ada")
    driver.scored(ada)
    hook.gate.clear()
    (sending := threading.Thread(target=tick, args=[portal])).start()
    assert driver.latest_run(ada, driver.scored(ada)).state == "scored" and not hook.got
    hook.gate.set()
    sending.join()
    assert hook.got
