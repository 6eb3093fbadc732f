"""What runs in a rented machine, as root: `python -m ... ACTION FILE`. It keeps its progress in that file."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from shutil import copyfileobj

from pydantic import BaseModel

from evaluator.errors import Failed, Failure, InputError, Reason
from evaluator.hub import Hub, host_and_port
from evaluator.kinds.base import Collected, as_file
from evaluator.paths import write_whole
from evaluator.running import usage
from evaluator.running.gpu_check import check_gpu
from evaluator.running.gpus import find_gpus
from evaluator.running.job import Job, Outcome
from evaluator.running.local import LocalExecutor
from evaluator.running.machine import Machine
from evaluator.running.places.hosted.vm import ROOT
from evaluator.running.report import Report, failure_from
from evaluator.running.sandboxes.command import Pin
from evaluator.running.sandboxes.other_user import TOOLS_USER, OtherUser
from evaluator.running.sandboxes.selftest import find_problem
from evaluator.running.script import Preparation

_REPORT_SECONDS = 1
_ROOT = Path(ROOT)


class Order(BaseModel):
    # The team's repo and then the shared models, each in `repos/<position>`.
    commits: list[tuple[str, str]]
    committed_at: datetime | None
    needs_gpu: bool


class Reached(BaseModel):
    """Where the online machine found the Hub. Probing a dead address would prove nothing."""

    addresses: list[tuple[str, int]]


class _InRentedMachine(LocalExecutor):
    """The runner has sent the files, and calls one stage in each process."""

    def __init__(self, job: Job, order: Order, report: Report) -> None:
        machine = Machine(_ROOT / "runner", Hub(), OtherUser(), None)
        super().__init__(job, machine, _ROOT.joinpath, report, gpus=find_gpus()[: job.limits.gpus])
        self._order = order
        self.team.folder.mkdir(parents=True, exist_ok=True)

    def download(self) -> Preparation:
        commits = enumerate(self._order.commits)
        pins = [Pin(repo_id, commit, _ROOT / f"repos/{position}") for position, (repo_id, commit) in commits]
        return Preparation(pins=pins, committed_at=self._order.committed_at)

    def fetch(self) -> Collected | None:
        host, _, port = host_and_port(self.hub.endpoint).rpartition(":")
        with (
            _unfit_if(OSError, "It cannot reach the Hub"),
            socket.create_connection((host, int(port)), 30) as line,
        ):
            reached = Reached(addresses=[(host, int(port)), line.getpeername()[:2]])
        (_ROOT / "reached.json").write_text(reached.model_dump_json())
        self._test_machine(outside=[])
        if self.job.tools:
            tools = self.inputs(self.job.tools.checksum)
            os.chown(tools, TOOLS_USER, TOOLS_USER)
            tools.chmod(0o500)
        return super().fetch()

    def install(self) -> None:
        for gpu in self.gpus:
            torch = self.installer.torch(self.job.base, self.job.allowed_hosts)
            check_gpu(self.team.sandbox, self.machine.folder, gpu, torch, self.report.stop)
        super().install()

    def install_tools(self) -> None:
        """The user who has installed their packages goes on to run the team's code."""
        super().install_tools()
        if environment := self.preparation().tools_environment:
            subprocess.run(["chown", "-R", "-h", "0:0", environment], check=True)
            subprocess.run(["chmod", "-R", "go-w", environment], check=True)

    def rehearse(self) -> Collected:
        output = super().rehearse()
        preparation = self.preparation()
        in_use = [folder.parent for folder in (preparation.base, preparation.tools_environment) if folder]
        # The offline machine has no use for these.
        for folder in (self.team.folder / "uv", *self.machine.folder.glob("*/bases/*")):
            if folder not in in_use:
                usage.remove(folder)
        return output

    def probe(self) -> None:
        self._test_machine(
            outside=Reached.model_validate_json((_ROOT / "reached.json").read_text()).addresses
        )

    def answer(self) -> Collected:
        output = super().answer()
        usage.remove(self.inputs(self.job.hidden.checksum))
        return output

    def _test_machine(self, outside: list[tuple[str, int]]) -> None:
        if self._order.needs_gpu and len(self.gpus) < self.job.limits.gpus:
            raise Failed(Reason.MACHINE_UNFIT, f"The rented machine shows {len(self.gpus)} GPUs.")
        with _unfit_if(PermissionError, "It does not run our commands as root"):
            problem = find_problem(self.machine.sandbox, self.machine.folder, outside=outside)
        if problem:
            raise Failed(Reason.MACHINE_UNFIT, f"The rented machine {problem}")


@contextmanager
def _unfit_if(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise Failed(Reason.MACHINE_UNFIT, f"{what}: {error}") from None


def _failure_of(action: Callable[[], Collected | None]) -> Failure | None:
    try:
        output = action()
        with (_ROOT / "output").open("wb") as file:
            copyfileobj(as_file(output or b""), file)
    except Exception as error:
        return failure_from(error)
    return None


def main() -> None:
    action, outcome_file = sys.argv[1], _ROOT / sys.argv[2]
    # The job has the images' own names, and an outcome what the tools have printed.
    (_ROOT / "job.json").chmod(0o600)
    outcome_file.parent.mkdir(mode=0o700, exist_ok=True)
    job = Job.model_validate_json((_ROOT / "job.json").read_text())
    report = Report(job)
    try:
        executor = _InRentedMachine(
            job, Order.model_validate_json((_ROOT / "order.json").read_text()), report
        )
    except InputError as error:
        sys.exit(str(error))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_failure_of, getattr(executor, action))
        while wait([running], _REPORT_SECONDS).not_done:
            write_whole(outcome_file, Outcome(progress=report.progress()).model_dump_json().encode())
    outcome = Outcome(progress=report.progress(), failure=running.result())
    write_whole(outcome_file, outcome.model_dump_json().encode())


if __name__ == "__main__":
    main()
