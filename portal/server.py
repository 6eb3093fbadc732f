"""Wires a portal together, and serves it."""

import gc
import hashlib
import os
import secrets
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import uvicorn

from evaluator.benchmarks import preset_text
from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.demo.build import TRY_OUT_USER, build_demo
from evaluator.errors import InputError
from evaluator.paths import home, write_whole
from evaluator.running.machine import Machine
from evaluator.starters import starter_files
from portal.background import background_work
from portal.backup.challenge import get_challenge
from portal.backup.storage import Storage
from portal.base_lock import lock_base
from portal.context import Mode, MovableClock, Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.opening import locked, open_portal, storage_of
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from portal.store.folder import data_folder
from portal.submissions.bundled import enter_bundled_repos
from portal.submissions.sample_calls import try_tools
from portal.web.app import create_app
from portal.web.sign_in import is_loopback


def serve(
    folder: Path,
    *,
    host: str,
    port: int,
    data: Path | None = None,
    source: Storage | None = None,
    why_fixed: str = "",
) -> None:
    """`source` is the storage that the folder was fetched from."""
    settings = Settings.from_environment()
    if settings.oauth_client_id and folder.is_dir() and not any(folder.iterdir()):
        _begin(folder)
    instead = f"To try it or set it up in the browser, with local sign-in: medvqa serve {folder} --rehearsal"

    @contextmanager
    def opened() -> Iterator[Portal]:
        challenge = Challenge(folder)
        if not (settings.oauth_client_id and settings.organizers) and not challenge.ready_tasks:
            raise InputError(f"{challenge.lacks(challenge.config.tasks[0].number)}\n{instead}")
        mode = Mode(challenge_storage=source, why_fixed=why_fixed)
        with open_portal(challenge, data_folder(folder, data), settings=settings, mode=mode) as portal:
            if not settings.oauth_client_id:
                print(f"Nobody can sign in until OAUTH_CLIENT_ID is set: see docs/deployment.md. {instead}")
            yield portal

    with _listen(host, port) as listener:
        _serve(opened, listener)


def serve_practice(folder: Path, *, host: str, port: int) -> None:
    if not is_loopback(host):
        raise InputError(
            "In a practice anyone can sign in as an organizer, so it listens on 127.0.0.1 alone."
        )
    own = home() / "rehearsals" / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    mode = Mode(try_out=True, clock=MovableClock())

    @contextmanager
    def opened() -> Iterator[Portal]:
        challenge, repos = Challenge(folder), {}
        for task in (task for task in challenge.config.tasks if task.runs_jobs):
            repos[f"{TRY_OUT_USER}/starter-{task.number}"] = repo = own / f"starter-{task.number}"
            shutil.rmtree(repo, ignore_errors=True)
            for name, text in starter_files(task.starter, task.number).items():
                write_whole(repo / name, text.encode())
        with open_portal(
            challenge, data_folder(own), settings=_local_settings(), bundled=repos, mode=mode
        ) as portal:
            yield portal

    own.parent.mkdir(parents=True, exist_ok=True)
    with (
        _listen(host, port) as listener,
        locked(own.with_suffix(".lock"), f"{folder} is open for a practice already."),
    ):
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            _begin(folder)
        # One that was killed has left its state.
        shutil.rmtree(own, ignore_errors=True)
        try:
            _serve(opened, listener)
        finally:
            shutil.rmtree(own, ignore_errors=True)


def serve_space(repository: Path) -> None:
    """The challenge in the storage, or else the one in the folder `challenge`, or else the demo."""
    host = os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0")
    port = int(os.environ.get("GRADIO_SERVER_PORT", 7860))
    settings, folder, own = Settings.from_environment(), repository / "challenge", home() / "space"
    if source := None if folder.is_dir() else storage_of(settings):
        folder = own / "challenge"
        shutil.rmtree(folder, ignore_errors=True)
        get_challenge(source, folder)
    if not folder.is_dir():
        serve_demo(host=host, port=port)
    elif settings.space_host and not settings.storage_repo:
        raise InputError(
            "A Space forgets its disk. Set MEDVQA_STORAGE to a data set, or use `medvqa deploy`."
        )
    else:
        why_fixed = "" if source else "This challenge is in the Space's repository, so change it there."
        serve(folder, host=host, port=port, data=data_folder(own), source=source, why_fixed=why_fixed)


def serve_demo(*, host: str, port: int, data: Path | None = None) -> None:
    data = data or home() / "demo"
    mode = Mode(try_out=is_loopback(host), is_demo=True)

    @contextmanager
    def opened() -> Iterator[Portal]:
        demo = build_demo(data)
        with open_portal(
            demo.challenge, data_folder(data), settings=_local_settings(), bundled=demo.repos, mode=mode
        ) as portal:
            enter_bundled_repos(portal)
            yield portal

    with _listen(host, port) as listener:
        _serve(opened, listener)


def _begin(folder: Path) -> None:
    write_whole(folder / FILE_NAME, preset_text("custom").encode())
    print(f"Wrote {folder / FILE_NAME}.")


def _local_settings() -> Settings:
    """The variables may be set for a real challenge, whose storage must not be taken over."""
    return Settings.from_environment().model_copy(update={"storage": None, "hosted": None})


def _serve(opened: Callable[[], AbstractContextManager[Portal]], listener: socket.socket) -> None:
    """The socket stays open while a changed challenge is opened again, so a request only waits."""
    while True:
        with opened() as portal:
            if not _run(portal, listener):
                return
        gc.unfreeze()


def _run(portal: Portal, listener: socket.socket) -> bool:
    """True if it has stopped to be opened again."""
    data = portal.database.path.parent
    machine = Machine.examine(
        home() / "runner",
        portal.hub,
        secret_folders=[data, portal.challenge.folder],
        trusted=portal.hub.folders,
    )
    try_tools(portal, machine)
    lock_base(portal, machine)
    leaderboards, queue = LeaderboardCache(portal), DatabaseQueue(portal, machine.inputs)
    with background_work(portal, leaderboards, queue, machine):
        app = create_app(portal, leaderboards, queue, session_secret=_session_secret(portal.settings, data))
        host, port = listener.getsockname()[:2]
        url = portal.settings.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"{portal.challenge.config.name} is at {url}", flush=True)
        # A full collection would walk all of Gradio, and stall a request for a third of a second.
        gc.freeze()
        # Access logs would hold sign-in codes. An idle connection outlasts its client's patience, or a
        # request could meet it as it closes.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
            forwarded_allow_ips=_proxies(portal.settings),
        )
        server = _Server(config)
        server.on_signal = portal.signals.stopping.send
        if portal.backups:
            portal.backups.on_superseded = partial(server.handle_exit, 0, None)
            server.should_exit = portal.backups.superseded is not None
        portal.signals.reopening.listeners.append(partial(setattr, server, "should_exit", True))
        server.run([listener.dup()])
    if portal.backups and portal.backups.superseded:
        raise portal.backups.superseded
    return server.should_exit and not server.is_told_to_stop


class _Server(uvicorn.Server):
    is_told_to_stop = False
    on_signal: Callable[[], None]

    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn would raise the signal again, and end the process before its jobs are handed back.
        self.should_exit = self.is_told_to_stop = True
        self.on_signal()


def _proxies(settings: Settings) -> str:
    """Whose word on a visitor's address is taken. Otherwise all would share their proxy's rate limit."""
    own_network = ",10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7" if settings.url else ""
    return os.environ.get("FORWARDED_ALLOW_IPS", f"127.0.0.1,::1{own_network}")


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
    path = data / "session-secret"
    if not path.exists():
        write_whole(path, secrets.token_hex(32).encode(), durable=True)
    path.chmod(0o600)
    return path.read_text()
