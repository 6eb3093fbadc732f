"""A worker that serves a portal from another machine."""

import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.running.budget import Budget
from evaluator.running.gpus import Gpu
from evaluator.running.places.machine import Machine
from evaluator.running.worker import Worker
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
    if hello["storage"] and hub.can("read", f"datasets/{hello['storage']}"):
        raise InputError(
            f"This runner's HF_TOKEN can read {hello['storage']}, which holds the answers. Give it a token "
            "that can read gated repos and nothing else."
        )
    return hello


def run_runner(
    client: Client,
    machine: Machine,
    *,
    name: str,
    media: Path | None,
    gpus: Callable[[], list[Gpu]],
    slots: int,
    budget: Budget,
) -> None:
    """The first signal lets the running jobs end, and the second hands them back."""
    if machine.problem:
        raise InputError(machine.problem)
    hello = greet(client, machine.hub)
    if hello["lacks_media"] and media is None:
        raise InputError(
            "The portal keeps no hidden media. Name your copy of the challenge's data/for-runners with "
            "--media."
        )
    _logger.info("Checking the inputs of %s.", hello["challenge"])
    (cache := InputCache(client, machine.folder / "portals", media)).prepare(hello["hidden_inputs"])
    queue = RemoteQueue(client, cache)
    worker = Worker(name, queue, machine, gpus=gpus, slots=slots, budget=budget)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    _logger.info("%s is taking jobs from %s.", name, client.url)
    try:
        while not signals and not queue.refusal:
            worker.poll()
            _wait(lambda: signals)
        worker.drain()
        _logger.info("No further job is taken. A second signal hands the running ones back.")
        while not worker.is_idle and len(signals) < 2 and not queue.refusal:
            time.sleep(0.1)
    finally:
        worker.close()
    if queue.refusal:
        raise queue.refusal


def _wait(is_over: Callable[[], object]) -> None:
    end = time.monotonic() + _POLL_SECONDS
    while not is_over() and time.monotonic() < end:
        time.sleep(0.05)
