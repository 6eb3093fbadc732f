"""`medvqa` as a process of its own, forked from one that has done the imports. That spares it up to 5 s."""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
from functools import cache
from importlib import import_module, reload
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext, ForkServerProcess
from types import SimpleNamespace

from evaluator.running.environments import indexes
from evaluator.scoring import process
from portal.cli import main
from tests.support.sweeps import leave_out_sweeps

multiprocessing.set_forkserver_preload(["tests.support.preloaded"])


def _of_pip(env):
    return {name: value for name, value in env.items() if name.startswith(("PIP_", "XDG_", "HOME"))}


_USUAL_OF_PIP = _of_pip(os.environ)
# Asking pip takes half a second.
_pip_settings = cache(indexes._pip_settings)


class Forked:
    """What the tests use of `subprocess.Popen`. The three streams are files, by their paths."""

    def __init__(self, arguments, *, env, cwd, stdin, stdout, stderr):
        self._arguments = arguments
        pip = _pip_settings() if _of_pip(os.environ | env) == _USUAL_OF_PIP else None
        self._fork = _Fork(target=_medvqa, args=(arguments, cwd, (stdin, stdout, stderr), pip), env=env)
        self._fork.start()
        self.pid = self._fork.pid

    def poll(self):
        return self._fork.exitcode

    def wait(self, timeout=None):
        self._fork.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._fork.terminate()

    def kill(self):
        self._fork.kill()


class _Fork(ForkServerProcess):
    """It has the environment of the process that starts it, and not the fork server's."""

    def __init__(self, *, env=None, **options):
        super().__init__(**options)
        self._env = os.environ | (env or {})
        forkserver.ensure_running()
        # The key is there from Python 3.14.
        names = ("_forkserver_address", "_forkserver_authkey")
        self._server = {name: getattr(forkserver._forkserver, name, None) for name in names}

    def run(self):
        # Its own children would otherwise come from a new fork server, which does the imports again.
        vars(forkserver._forkserver).update(self._server)
        forkserver.ensure_running = forkserver._forkserver.ensure_running = lambda: None
        os.environ.clear()
        os.environ.update(self._env)
        _read_environment_again()
        super().run()


class _Forking(ForkServerContext):
    Process = _Fork


def fork_scorers(set_attribute):
    """Scoring processes then still end with their portal, but are the fork server's children."""
    set_attribute(process, "multiprocessing", SimpleNamespace(get_context=lambda _: _Forking()))


def _read_environment_again():
    """The Hub's clients took its address, and the places of the token and the cache, on their import."""
    constants = reload(import_module("huggingface_hub.constants"))
    import_module("huggingface_hub.hf_api").api.endpoint = constants.ENDPOINT
    reload(import_module("datasets.config"))


def _medvqa(arguments, cwd, streams, pip_settings):
    for number, (path, mode) in enumerate(zip(streams, "raa", strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(cwd or os.curdir)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    leave_out_sweeps(setattr)
    fork_scorers(setattr)
    if pip_settings is not None:
        indexes._pip_settings = lambda: pip_settings
    sys.argv = ["medvqa", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()
