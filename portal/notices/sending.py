"""Sending the notices that are due. It holds no lock while it waits, so it holds up no run."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import httpx2
from sqlalchemy import select

from portal.context import Portal
from portal.notices.destinations import Kind, addresses, mail_service, service, why_unusable
from portal.store.tables import Delivery, Destination, Notice

# With the default MEDVQA_RETRY_SECONDS, these take about two days.
_MOST_TRIES = 15
_TIMEOUT_SECONDS = 5
_AT_ONCE = 4
_CODE = (
    "To get the challenge's notices at this address, enter the code {code} on the portal's Notices tab. "
    "If you did not ask for them, do nothing."
)
# Its warnings name addresses, with their passwords.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


def send_due(portal: Portal, stop: threading.Event) -> None:
    due = select(Delivery.destination_id).where(Delivery.not_before <= portal.now()).distinct()
    with portal.database.reading() as session:
        waiting = session.scalars(due).all()
    if waiting:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(partial(_serve, portal, stop), waiting))
        if portal.backups:
            portal.backups.request(urgent=False)


def _serve(portal: Portal, stop: threading.Event, number: int) -> None:
    """One destination's notices in their order, until one fails."""
    due = (
        select(Notice)
        .join(Delivery)
        .where(Delivery.destination_id == number, Delivery.not_before <= portal.now())
    )
    with portal.database.reading() as session:
        destination = session.get(Destination, number)
        if not destination:
            return
        notices, servers = (
            session.scalars(due.order_by(Notice.id)).all(),
            addresses(session, Kind.MAIL_SERVER),
        )
        refusal = destination.user_id and why_unusable(session, destination.kind, destination.address)
    for notice in notices:
        if stop.is_set():
            return
        text = _CODE.format(code=destination.code) if destination.code else notice.text
        problem = refusal or _send(portal, destination, servers, text)
        with portal.database.transaction() as session:
            delivery = session.get(Delivery, (notice.id, number))
            if not delivery:
                return
            session.get_one(Destination, number).problem = problem
            delivery.tries += 1
            delivery.not_before = portal.now() + timedelta(
                seconds=portal.settings.retry_seconds * 2**delivery.tries
            )
            if refusal or not problem or delivery.tries >= _MOST_TRIES:
                session.delete(delivery)
            else:
                return


def _send(portal: Portal, destination: Destination, servers: list[str], text: str) -> str:
    """Returns why it failed."""
    title, body = (
        " ".join(portal.challenge.config.name.split()),
        f"{text} {portal.settings.url or ''}".strip(),
    )
    if destination.kind == Kind.WEBHOOK:
        # Slack and Teams read the first, and Discord the second. A redirect could lead to any host.
        message = dict.fromkeys(("text", "content"), f"{title}: {body}")
        try:
            with httpx2.stream("POST", destination.address, json=message, timeout=_TIMEOUT_SECONDS) as reply:
                return "" if reply.is_success else f"It answered with status {reply.status_code}."
        except (httpx2.HTTPError, httpx2.InvalidURL):
            return "It did not answer."
    from apprise import Apprise, NotifyFormat

    one = (
        mail_service(servers[0], destination.address)
        if destination.kind == Kind.MAIL
        else service(destination.address)
    )
    is_sent = one and Apprise(one).notify(title=title, body=body, body_format=NotifyFormat.TEXT)
    return "" if is_sent else "It did not take the last notice."
