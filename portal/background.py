"""What a portal does unasked. APScheduler only wakes things: every deadline is a row in the database."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from evaluator.errors import Failed
from evaluator.hub import Hub
from evaluator.pipeline import describe_needs
from evaluator.running.budget import GB, Budget
from evaluator.running.machine import Machine
from evaluator.running.places.base import Place
from evaluator.running.places.this_machine import ThisMachine
from evaluator.running.worker import Worker
from evaluator.scoring.outputs import warm_up
from evaluator.scoring.process import ScoringProcess
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.endpoints.asking import Endpoints
from portal.hosting import hosted_place
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.final_runs import mark_kept_commits, queue_final_runs
from portal.notices.events import note_events
from portal.notices.sending import send_due
from portal.queue.costs import add_costs
from portal.queue.health import measure_room
from portal.queue.leases import DatabaseQueue
from portal.scoring.folders import keep_verdicts
from portal.scoring.loop import ScoringLoop
from portal.scoring.rescoring import apply_when_done
from portal.submissions.baselines import enter_blind_baselines
from portal.submissions.late_checks import check_waiting, flag_changed_models

EMBEDDED_RUNNER = "embedded"
_ENDPOINTS = "endpoints"
_TICK_SECONDS = 2
_NOTICE_SECONDS = 5
_IDENTIFY_SECONDS = 120
_MODELS_SECONDS = 30
_KEEP_SECONDS = 60
_VERDICTS_SECONDS = 10
# There it takes a walk through all files.
_SPACE_ROOM_SECONDS = 30
_LONGEST_IDLE_SECONDS = 10
_logger = logging.getLogger(__name__)


@contextmanager
def background_work(
    portal: Portal, leaderboards: LeaderboardCache, queue: DatabaseQueue, machine: Machine
) -> Iterator[None]:
    settings = portal.settings
    if not settings.worker:
        portal.runners.why_no_worker = "It was started with its own runner switched off."
    elif queue.lacks_media():
        portal.runners.why_no_worker = "The hidden media are kept on the runners."
    elif not settings.hosted:
        portal.runners.why_no_worker = machine.problem
    if portal.runners.why_no_worker:
        _logger.warning("Submissions are left to runners. %s", portal.runners.why_no_worker)
    # This process holds the data folder's lock, so the last one's jobs have died with it.
    queue.resume(dead_runner=EMBEDDED_RUNNER)
    enter_blind_baselines(portal)
    worker = Worker(EMBEDDED_RUNNER, queue, _place(portal, machine))
    # Without a sandbox it can still run the demo's own repos.
    if portal.runners.why_no_worker and not (settings.worker and machine.trusted):
        worker.drain()
    of_endpoints = Worker(_ENDPOINTS, queue.of_endpoints(), Endpoints(portal, machine))
    process = ScoringProcess(portal.challenge)
    portal.scorer = process
    steps, processes = [ScoringLoop(portal)], [process]
    for task in (task for task in portal.challenge.ready_tasks if task.is_slow_to_score):
        processes.append(ScoringProcess(portal.challenge, in_background=True))
        steps.append(ScoringLoop(portal, slow=processes[-1], task=task.number))
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(14 + len(steps))},
        job_defaults={"misfire_grace_time": None, "coalesce": True},
    )
    # A tick that finds the last one still at work is normal here.
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)

    def every(seconds: float, work: Callable[[], object]) -> None:
        scheduler.add_job(work, "interval", seconds=seconds, next_run_time=datetime.now(UTC))

    refresh = leaderboards.refresh_in_turn
    for work in (queue.reclaim, worker.poll, of_endpoints.poll, partial(check_waiting, portal), refresh):
        every(_TICK_SECONDS, work)
    every(_TICK_SECONDS, _after_changes(portal, queue_final_runs))
    every(_SPACE_ROOM_SECONDS if settings.space_host else _TICK_SECONDS, partial(measure_room, portal))
    every(_VERDICTS_SECONDS, partial(keep_verdicts, portal))
    every(_KEEP_SECONDS, partial(mark_kept_commits, portal))
    every(_NOTICE_SECONDS, _after_changes(portal, note_events))
    stop = threading.Event()
    every(_TICK_SECONDS, partial(send_due, portal, stop))
    if portal.mode.is_demo:
        every(_TICK_SECONDS, partial(apply_when_done, portal, Actor(name="the demo", is_organizer=True)))
    every(_MODELS_SECONDS, partial(flag_changed_models, portal))
    portal.signals.results_changed.listeners.append(partial(scheduler.add_job, refresh))
    every(_IDENTIFY_SECONDS, partial(_identify, portal.hub))
    scheduler.add_job(_warm_up, args=[process])
    portal.signals.run_queued.listeners.append(partial(scheduler.add_job, worker.poll))
    for step in steps:
        every(_TICK_SECONDS, step.score_waiting)
        portal.signals.output_stored.listeners.append(partial(scheduler.add_job, step.score_waiting))
    portal.signals.stopping.listeners += [worker.interrupt, of_endpoints.interrupt]
    scheduler.start()
    try:
        yield
    finally:
        stop.set()
        of_endpoints.interrupt()
        worker.close()
        of_endpoints.close()
        for tools in portal.sample_tools.values():
            tools.close()
        for step, child in zip(steps, processes, strict=True):
            step.stop.set()
            child.close()
        scheduler.shutdown()


def _warm_up(process: ScoringProcess) -> None:
    # The portal may be stopped first.
    with suppress(BrokenProcessPool, CancelledError):
        process.call(warm_up)


def _place(portal: Portal, machine: Machine) -> Place:
    settings, config = portal.settings, portal.challenge.config
    if settings.hosted:
        needs, name = describe_needs(portal.challenge), settings.url or config.name
        return hosted_place(
            settings,
            portal.hub,
            machine.folder,
            needs,
            portal=name,
            runner=EMBEDDED_RUNNER,
            add_costs=partial(add_costs, portal),
        )
    # A trial should not wait for gigabytes of torch, only to try a GPU that it does not need.
    needs_of_gpus = None if portal.mode.try_out or portal.mode.is_demo else describe_needs(portal.challenge)
    return ThisMachine(machine, needs_of_gpus, budget=Budget(settings.cache_gb * GB, GB))


def _after_changes(portal: Portal, work: Callable[[Portal], None]) -> Callable[[], None]:
    """Work that reads every entry is skipped while nothing is written, but not for long: deadlines pass."""
    seen, done_at = -1, 0.0

    def tick() -> None:
        nonlocal seen, done_at
        if portal.database.changes != seen or time.monotonic() > done_at + _LONGEST_IDLE_SECONDS:
            seen, done_at = portal.database.changes, time.monotonic()
            work(portal)

    return tick


def _identify(hub: Hub) -> None:
    try:
        hub.identify()
    except Failed as error:
        _logger.warning("The organizers' Hub account is not known yet. %s", error.failure.detail)
