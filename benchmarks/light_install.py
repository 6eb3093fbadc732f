"""The size and time of both installs: plain pip with no cache, from a running portal, in fresh venvs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import seconds
from portal.distribution import FULL_ARCHIVE, LIGHT_ARCHIVE
from tests.support.challenges import small_challenge
from tests.support.hub import StandInHub
from tests.support.servers import Served


def megabytes(folder):
    """Of disk, as `du` counts, and in millions of bytes."""
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def run(venv, program, *arguments):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([venv / "bin" / program, *arguments], cwd=venv, env=env, check=True)


def install(venv, url, title):
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    before = megabytes(venv)
    took = seconds(run, venv, "pip", "install", "-q", "--no-cache-dir", url, times=1)
    after = megabytes(venv)
    print(
        f"{title}: {after:.0f} MB in all, of which {before:.0f} MB were there before; {took:.0f} s",
        flush=True,
    )


def main(folder):
    arguments = ["serve", small_challenge(folder / "challenge").folder]
    with StandInHub() as hub:
        env = hub.environment | {"MEDVQA_HOME": str(folder / "home")}
        with Served(arguments, folder / "log", env=env) as server:
            light, full = (f"{server.url}/api/v1/{name}" for name in (LIGHT_ARCHIVE, FULL_ARCHIVE))
            print("Each size is the whole venv's, with its own pip and with the bytecode that pip writes.")
            install(folder / "light", light, "light (target: it adds 150 MB at most)")
            install(folder / "full", full, "full")
            install(folder / "light", full, "full over light")
    run(folder / "light", "pip", "check")
    check = "import portal.server, portal.distribution as own; assert not own.is_light()"
    run(folder / "light", "python", "-c", check)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(Path(scratch))
