"""Wires a portal together. APScheduler only wakes things: every deadline is a row in the database."""

import gc
import logging
import os
import secrets
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from functools import partial
from pathlib import Path

import uvicorn
from apscheduler.schedulers.background import BackgroundScheduler

from evaluator.challenge.folder import Challenge
from evaluator.demo.build import build_demo
from evaluator.errors import Failed, InputError
from evaluator.hub import Hub
from evaluator.paths import home, write_whole
from evaluator.running.budget import GB, Budget
from evaluator.running.machine import Machine
from evaluator.running.worker import Worker
from evaluator.scoring.outputs import warm_up
from evaluator.scoring.process import ScoringProcess
from portal.context import Portal
from portal.opening import open_portal, storage_of
from portal.queue.leases import DatabaseQueue
from portal.results.boards import Boards
from portal.results.rescoring import restart_rescorings
from portal.results.scoring_step import ScoringStep
from portal.settings import Settings
from portal.store.challenge_copy import get_challenge
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.bundled import enter_bundled_repos
from portal.submissions.late_checks import check_waiting, flag_changed_models
from portal.web.app import create_app
from portal.web.sign_in import is_loopback

EMBEDDED_RUNNER = "embedded"
_TICK_SECONDS = 2
_IDENTIFY_SECONDS = 120
_MODELS_SECONDS = 30
_logger = logging.getLogger(__name__)


def serve(folder: Path, *, host: str, port: int, data: Path | None = None) -> None:
    with _listen(host, port) as listener, open_portal(Challenge(folder), data or folder / "state") as portal:
        _run(portal, listener)


def serve_space(repository: Path) -> None:
    """The challenge in the storage, or else the one in the folder `challenge`, or else the demo."""
    host, port = (
        os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0"),
        int(os.environ.get("GRADIO_SERVER_PORT", 7860)),
    )
    settings, folder, own = Settings.from_environment(), repository / "challenge", home() / "space"
    if not folder.is_dir() and (storage := storage_of(settings)):
        shutil.rmtree(folder := own / "challenge", ignore_errors=True)
        get_challenge(storage, folder)
    if not folder.is_dir():
        serve_demo(host=host, port=port)
    elif settings.space_host and not settings.storage_repo:
        raise InputError(
            "A Space forgets its disk. Set MEDVQA_STORAGE to a data set, or use `medvqa deploy`."
        )
    else:
        serve(folder, host=host, port=port, data=own / "state")


def serve_demo(*, host: str, port: int, data: Path | None = None) -> None:
    data = data or home() / "demo"
    with _listen(host, port) as listener:
        demo = build_demo(data)
        # The variable may be set for a real challenge, whose storage the demo must not take over.
        settings = Settings.from_environment().model_copy(update={"storage": None})
        with open_portal(demo.challenge, data / "state", settings=settings, bundled=demo.repos) as portal:
            portal.try_out = is_loopback(host)
            enter_bundled_repos(portal)
            _run(portal, listener)


@contextmanager
def background_work(portal: Portal, boards: Boards, queue: DatabaseQueue, machine: Machine) -> Iterator[None]:
    settings = portal.settings
    if not settings.worker:
        portal.sandbox_problem = "MEDVQA_WORKER is false."
    elif queue.lacks_media():
        portal.sandbox_problem = "The hidden media are kept on the runners."
    else:
        portal.sandbox_problem = machine.problem
    if portal.sandbox_problem:
        _logger.warning("Submissions are left to runners. %s", portal.sandbox_problem)
    # This process holds the data folder's lock, so the last one's jobs have died with it.
    queue.resume(dead_runner=EMBEDDED_RUNNER)
    restart_rescorings(portal)
    enter_blind_baselines(portal)
    worker = Worker(EMBEDDED_RUNNER, queue, machine, budget=Budget(settings.cache_gb * GB, GB))
    # Without a sandbox it can still run the demo's own repos.
    if portal.sandbox_problem and not (settings.worker and machine.trusted):
        worker.drain()
    process = ScoringProcess(portal.challenge)
    portal.scorer = process
    steps, processes = [ScoringStep(portal)], [process]
    if any(task.is_generation for task in portal.challenge.ready_tasks):
        processes.append(ScoringProcess(portal.challenge, in_background=True))
        steps.append(ScoringStep(portal, images=processes[-1]))
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
    # A tick that finds the last one still at work is normal here.
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)

    def every(seconds: float, work: Callable[[], object]) -> None:
        scheduler.add_job(work, "interval", seconds=seconds, next_run_time=portal.now())

    refresh = boards.refresh_in_turn
    for work in (queue.reclaim, worker.poll, partial(check_waiting, portal), refresh):
        every(_TICK_SECONDS, work)
    every(_MODELS_SECONDS, partial(flag_changed_models, portal))
    portal.results_changed.listeners.append(partial(scheduler.add_job, refresh))
    every(_IDENTIFY_SECONDS, partial(_identify, portal.hub))
    scheduler.add_job(process.call, args=[warm_up])
    portal.run_queued.listeners.append(partial(scheduler.add_job, worker.poll))
    for step in steps:
        every(_TICK_SECONDS, step.score_waiting)
        portal.output_stored.listeners.append(partial(scheduler.add_job, step.score_waiting))
    scheduler.start()
    try:
        yield
    finally:
        worker.close()
        for step, child in zip(steps, processes, strict=True):
            step.stop.set()
            child.close()
        scheduler.shutdown()


def _run(portal: Portal, listener: socket.socket) -> None:
    data = portal.database.path.parent
    machine = Machine.examine(
        home() / "runner",
        portal.hub,
        secret_folders=[data, portal.challenge.folder],
        trusted=portal.hub.folders,
    )
    boards, queue = Boards(portal), DatabaseQueue(portal, machine.inputs)
    with background_work(portal, boards, queue, machine):
        app = create_app(portal, boards, queue, session_secret=_session_secret(portal.settings, data))
        host, port = listener.getsockname()[:2]
        url = portal.settings.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"{portal.challenge.config.name} is at {url}", flush=True)
        # A full collection would walk all of Gradio, and stall a request for a third of a second.
        gc.freeze()
        # Access logs would hold sign-in codes. An idle connection outlasts its client's patience, or a request
        # could meet it as it closes.
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_keep_alive=75, timeout_graceful_shutdown=5)
        server = _Server(config)
        if portal.copies:
            portal.copies.on_superseded = partial(server.handle_exit, 0, None)
            server.should_exit = portal.copies.superseded is not None
        server.run([listener])
    if portal.copies and portal.copies.superseded:
        raise portal.copies.superseded


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn would raise the signal again, and end the process before its jobs are handed back.
        self.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(f"Cannot listen on {host}:{port}: {why}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _session_secret(settings: Settings, data: Path) -> str:
    if settings.session_secret:
        return settings.session_secret.get_secret_value()
    if not (path := data / "session-secret").exists():
        write_whole(path, secrets.token_hex(32).encode(), durable=True)
    path.chmod(0o600)
    return path.read_text()


def _identify(hub: Hub) -> None:
    try:
        hub.identify()
    except Failed as error:
        _logger.warning("The organizers' Hub account is not known yet. %s", error.failure.detail)
