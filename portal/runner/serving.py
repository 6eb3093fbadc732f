"""A worker that serves a portal from another machine."""

import logging
import signal
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from evaluator.errors import Failed, InputError
from evaluator.hub import Hub
from evaluator.running.job import Needs
from evaluator.running.places.base import Place
from evaluator.running.worker import Worker
from evaluator.tokens import READS_GATED, require_narrow_token
from portal.client.api import Client
from portal.distribution import VERSION
from portal.runner.inputs import InputCache
from portal.runner.queue import RemoteQueue

_POLL_SECONDS = 2
_logger = logging.getLogger(__name__)


def greet(client: Client, hub: Hub) -> Any:
    """Makes sure that this runner may serve the portal."""
    hello = client.get("/runner/hello")
    if hello["version"] != VERSION:
        raise InputError(
            f"The portal runs {hello['version']}. Get it: pip install {client.url}/api/v1/medvqa-portal.zip"
        )
    check_token(hub, hello)
    return hello


def check_token(hub: Hub, hello: Any) -> None:
    storage, wanted = hello["storage"], hello["hub_account"]
    if hub.token and storage and hub.can("read", f"datasets/{storage}"):
        raise InputError(
            f"This runner's HF_TOKEN can read {storage}, which holds the answers. Give it a token "
            "that can read gated repos and nothing else."
        )
    account = hub.token and require_narrow_token(hub, "HF_TOKEN", READS_GATED)
    # Each gated repo would fail, as if its team had granted no access.
    if wanted and account != wanted:
        raise InputError(f"Teams grant access to {wanted}, so HF_TOKEN must be a token of that account.")


def tell_costs(client: Client, costs: Mapping[str, float]) -> float:
    return float(client.parse(client.request("POST", "/runner/costs", json=dict(costs))))


def run_runner(
    client: Client,
    hub: Hub,
    folder: Path,
    place: Callable[[Needs], Place],
    *,
    name: str,
    media: Path | None,
    newest_token: Callable[[], str | None],
) -> None:
    """SIGTERM hands the running jobs back. So does a second Ctrl-C, after a first that lets them end."""
    hello = greet(client, hub)
    if hello["lacks_media"] and media is None:
        raise InputError(
            "The portal keeps no hidden media. Name your copy of the challenge's data/for-runners with "
            "--media."
        )
    _logger.info("Checking the inputs of %s.", hello["challenge"])
    cache = InputCache(client, folder / "portals", media)
    cache.prepare(hello["hidden_inputs"])
    queue = RemoteQueue(client, cache)
    worker = Worker(name, queue, place(Needs.model_validate(hello["needs"])))
    signals: list[int] = []

    def on_signal(number: int, _: object) -> None:
        signals.append(number)
        # A machine that is being taken away gets one SIGTERM, and only seconds after it.
        if number == signal.SIGTERM or len(signals) > 1:
            worker.interrupt()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    _logger.info("%s is taking jobs from %s.", name, client.url)
    try:
        seen = hub.token
        while not signals and not queue.refusal:
            token = newest_token()
            if token and token != seen and _take_token(hub, token, hello):
                seen = token
            worker.poll()
            _wait(lambda: signals)
        worker.drain()
        if signals == [signal.SIGINT]:
            _logger.info("No further job is taken. A second Ctrl-C hands the running ones back.")
        while signals == [signal.SIGINT] and not worker.is_idle and not queue.refusal:
            time.sleep(0.1)
    finally:
        worker.close()
    if queue.refusal:
        raise queue.refusal


def _take_token(hub: Hub, token: str, hello: Any) -> bool:
    """False if it must be tried again, since the Hub is not answering."""
    try:
        check_token(Hub(token=token, endpoint=hub.endpoint), hello)
    except Failed:
        return False
    except InputError as error:
        _logger.warning("The new token is not used. %s", error)
    else:
        hub.use(token)
        _logger.info("The new token is used from now on.")
    return True


def _wait(is_over: Callable[[], object]) -> None:
    end = time.monotonic() + _POLL_SECONDS
    while not is_over() and time.monotonic() < end:
        time.sleep(0.05)
