import re
import threading

import pytest

from evaluator.errors import InputError, NotAllowed, Reason
from portal.accounts.registration import Contact, decide, register
from portal.accounts.teams import invite, rename_team
from portal.notices.destinations import (
    Kind,
    add_destination,
    confirm_destination,
    destinations,
    mail_service,
    remove_destination,
)
from portal.notices.events import note_events
from portal.notices.inbox import mark_read, own_notices, unread_count
from portal.notices.sending import send_due
from portal.rates import TooOften
from tests.support.challenges import small_challenge
from tests.support.portals import release
from tests.support.receivers import Hook, Mail, receiving
from tests.support.web import Site

CONTACT = Contact(institution="A clinic", country="Norway", email="a@example.org")


@pytest.fixture
def hook():
    with receiving(Hook) as server:
        yield server


def tick(portal):
    note_events(portal)
    send_due(portal, threading.Event())


def code_in(message):
    return re.search(r"\b\d{8}\b", message.get_content())[0]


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
        "The organizers have approved your registration.",
        "Submission 1 has been scored.",
        "Submission 2 has failed. My submissions says why.",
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
        tick(driver.portal)
        confirm_destination(driver.portal, ada, 4, code_in(mail.got.pop()[1]))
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


@pytest.fixture
def mail(portal, driver):
    with receiving(Mail) as server:
        address = f"mailto://{server.host}?from=portal@example.org&mode=insecure&to=other@example.org"
        add_destination(portal, driver.user("chair"), Kind.MAIL_SERVER, address)
        yield server


@pytest.mark.parametrize("address", ["sean.o'brien@example.org", "-a@example.org", "ada+vqa@example.org"])
def test_mail_goes_to_the_very_address_and_holds_only_a_code_until_that_is_entered(
    portal, driver, mail, address
):
    ada, client = driver.user("ada"), Site(portal).client("ada")
    client.post("/api/v1/destinations", json={"kind": "mail", "address": address}).raise_for_status()
    driver.scored(ada)
    tick(portal)
    ((recipients, message),) = mail.got
    assert recipients == [address] and "scored" not in message.get_content()
    code = code_in(message)
    assert code not in client.get("/panes/notices").text + client.get("/api/v1/destinations").text
    assert client.post("/api/v1/destinations/2/confirm", json={"code": "00000000"}).status_code == 400
    assert Site(portal).client("bob").post("/api/v1/destinations/2/confirm", json={"code": code}).is_error
    client.post("/api/v1/destinations/2/confirm", json={"code": f" {code} "}).raise_for_status()
    driver.scored(ada)
    tick(portal)
    assert [(to, one.get_content().strip()) for to, one in mail.got[1:]] == [
        ([address], "Submission 2 has been scored.")
    ]


def test_nobody_can_have_the_portal_send_endless_codes_or_guess_one(portal, driver, mail):
    ada = driver.user("ada")
    with pytest.raises(TooOften):
        for number in range(20):
            add_destination(portal, ada, Kind.MAIL, f"someone{number}@example.org")
    client, (own,) = Site(portal).client("ada"), destinations(portal, ada).own
    tries = [client.post(f"/api/v1/destinations/{own.id}/confirm", json={"code": "1"}) for _ in range(20)]
    assert tries[-1].status_code == 429


@pytest.mark.parametrize(
    "server",
    [
        *(f"{name}://KEY:a@example.org" for name in ("brevo", "resend", "sendgrid")),
        *(f"{name}://user@example.org/key" for name in ("mailgun", "smtp2go", "sparkpost")),
        "ses://a@example.org/ID/secret/us-east-1",
    ],
)
def test_every_mail_service_is_given_the_very_address(server):
    (target,) = mail_service(server, "sean.o'brien@example.org").targets
    assert target in ("sean.o'brien@example.org", (False, "sean.o'brien@example.org"))
