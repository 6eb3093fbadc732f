"""A new team's four-package layer over a compiled base, against a fresh venv with pip."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from evaluator.base_environment import BaseEnvironment
from evaluator.hub import Hub
from evaluator.limits import Limits
from evaluator.running.environments.installer import Installer
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.job import Inputs, Job
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.workspace import Workspace
from tests.support.radiology import TORCH

BASE = (TORCH, "transformers", "datasets", "evaluate", "pillow", "nltk")
LAYER = ("peft", "accelerate", "einops", "sentencepiece")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (repo := scratch / "repo").mkdir()
        (repo / "requirements.txt").write_text("\n".join(LAYER))
        machine, rows = Machine.examine(scratch / "runner", Hub()), Inputs(checksum="", rows=1)
        job = Job(
            **dict.fromkeys(("team", "repo_id", "commit", "kind", "preparation"), ""),
            task=1,
            limits=Limits(),
            base=BaseEnvironment(requirements=BASE),
            sample=rows,
            hidden=rows,
            run_rows=1,
        )
        times = []
        # Each team starts with an empty download cache. The first also builds the base.
        for team in range(4):
            workspace = Workspace(machine.folder / f"team{team}", machine.sandbox_for(""))
            started = time.monotonic()
            log = Log(1 << 16)
            installer = Installer(machine.folder, workspace.sandbox, TorchBuild(), log, threading.Event())
            built = installer.prepare(job, workspace, repo)
            times.append(time.monotonic() - started)

        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], check=True)
        subprocess.run([scratch / "venv/bin/pip", "install", "-qq", *BASE, *LAYER], check=True)
        baseline, layer = time.monotonic() - started, statistics.median(times[1:])
    print(f"{len(built.record.packages)} packages; base and first layer {times[0]:.0f} s")
    print(f"layer {layer:.2f} s, venv and pip {baseline:.1f} s: {baseline / layer:.0f} times (target 20)")


if __name__ == "__main__":
    main()
