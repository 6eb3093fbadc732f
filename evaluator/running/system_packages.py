"""What Python packages usually need of the system, and which of Debian's packages has it."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

# As in the sandbox.
_PATH = "/usr/local/bin:/usr/bin:/bin"
# Triton compiles while a script runs, and `git+https` lines need git.
_PROGRAMS = {"gcc": "build-essential", "g++": "build-essential", "git": "git"}


class Library(NamedTuple):
    package: str
    # Whether OpenCV's headless build does without it.
    is_for_opencv: bool = False


LIBRARIES = {
    "libGL.so.1": Library("libgl1", is_for_opencv=True),
    "libglib-2.0.so.0": Library("libglib2.0-0", is_for_opencv=True),
    "libgthread-2.0.so.0": Library("libglib2.0-0", is_for_opencv=True),
    "libxcb.so.1": Library("libxcb1", is_for_opencv=True),
    "libgomp.so.1": Library("libgomp1"),
}


def lacking() -> dict[str, str]:
    """What this machine does not have, each with its package."""
    ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}")
    known = (
        subprocess.run([ldconfig, "-p"], capture_output=True, text=True).stdout.split() if ldconfig else []
    )
    missing = {name: library.package for name, library in LIBRARIES.items() if name not in known}
    missing |= {name: package for name, package in _PROGRAMS.items() if not shutil.which(name, path=_PATH)}
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing["Python.h"] = "python3-dev"
    return missing
