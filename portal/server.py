"""Wires a portal together, and serves it."""

import gc
import os
import secrets
import shutil
import socket
from functools import partial
from pathlib import Path

import uvicorn

from evaluator.challenge.folder import Challenge
from evaluator.demo.build import build_demo
from evaluator.errors import InputError
from evaluator.paths import home, write_whole
from evaluator.running.places.machine import Machine
from portal.background import background_work
from portal.backup.challenge import get_challenge
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.opening import open_portal, storage_of
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from portal.store.folder import data_folder
from portal.submissions.bundled import enter_bundled_repos
from portal.web.app import create_app
from portal.web.sign_in import is_loopback


def serve(folder: Path, *, host: str, port: int, data: Path | None = None) -> None:
    with _listen(host, port) as listener, open_portal(Challenge(folder), data_folder(folder, data)) as portal:
        _run(portal, listener)


def serve_space(repository: Path) -> None:
    """The challenge in the storage, or else the one in the folder `challenge`, or else the demo."""
    host = os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0")
    port = int(os.environ.get("GRADIO_SERVER_PORT", 7860))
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
        serve(folder, host=host, port=port, data=data_folder(own))


def serve_demo(*, host: str, port: int, data: Path | None = None) -> None:
    data = data or home() / "demo"
    with _listen(host, port) as listener:
        demo = build_demo(data)
        # The variable may be set for a real challenge, whose storage the demo must not take over.
        settings = Settings.from_environment().model_copy(update={"storage": None, "hosted": None})
        with open_portal(demo.challenge, data_folder(data), settings=settings, bundled=demo.repos) as portal:
            portal.try_out = is_loopback(host)
            enter_bundled_repos(portal)
            _run(portal, listener)


def _run(portal: Portal, listener: socket.socket) -> None:
    data = portal.database.path.parent
    machine = Machine.examine(
        home() / "runner",
        portal.hub,
        secret_folders=[data, portal.challenge.folder],
        trusted=portal.hub.folders,
    )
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
        if portal.backups:
            portal.backups.on_superseded = partial(server.handle_exit, 0, None)
            server.should_exit = portal.backups.superseded is not None
        server.run([listener])
    if portal.backups and portal.backups.superseded:
        raise portal.backups.superseded


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn would raise the signal again, and end the process before its jobs are handed back.
        self.should_exit = True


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
    if not (path := data / "session-secret").exists():
        write_whole(path, secrets.token_hex(32).encode(), durable=True)
    path.chmod(0o600)
    return path.read_text()
