"""Each kind of sandbox that can start on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need

KINDS = ["bubblewrap", "bubblewrap 0.6", "apptainer", "docker"]
OWN_APPTAINER = Path(sys.prefix, "apptainer/bin")
# It lacks the two options that later versions have.
OLD_BUBBLEWRAP = """#!/bin/sh
case " $* " in *" --help "*) exit 0;; *" --disable-userns "* | *" --size "*) exit 1;; esac
exec {} "$@"
"""


def choose(kind, monkeypatch, folder):
    monkeypatch.setenv("MEDVQA_SANDBOX", kind.split()[0])
    if kind == "bubblewrap 0.6":
        (program := folder / "bwrap").write_text(OLD_BUBBLEWRAP.format(shutil.which("bwrap")))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    elif kind == "apptainer":
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{OWN_APPTAINER}")
        need(shutil.which("apptainer"), "Apptainer is not installed")
    elif kind == "docker" and not (shutil.which("docker") and _succeeds("docker", "version")):
        # Also in CI, whose machine has only the client.
        pytest.skip("no Docker engine is running")


def _succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0
