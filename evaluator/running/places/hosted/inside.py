"""What runs in a rented machine, as root: `python -m ... STEP`. It prints its progress as lines of JSON."""

import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj

from pydantic import BaseModel

from evaluator.errors import Failed, InputError, Reason
from evaluator.hub import Hub, host_and_port
from evaluator.kinds.base import Collected, as_file
from evaluator.running import usage
from evaluator.running.execution import Execution
from evaluator.running.gpu_check import check_gpu
from evaluator.running.gpus import find_gpus
from evaluator.running.job import Job, Outcome, Stage
from evaluator.running.places.hosted.vm import ROOT
from evaluator.running.places.machine import Machine
from evaluator.running.sandboxes.command import Pin
from evaluator.running.sandboxes.other_user import OtherUser
from evaluator.running.sandboxes.selftest import find_problem
from evaluator.running.workspace import Workspace

_REPORT_SECONDS = 1
_ROOT = Path(ROOT)


class Order(BaseModel):
    job: Job
    # The team's repo and then the shared models, each in `repos/<position>`.
    commits: list[tuple[str, str]]
    needs_gpu: bool


class Reached(BaseModel):
    """Where the online machine found the Hub. Probing a dead address would prove nothing."""

    addresses: list[tuple[str, int]]


class _Step(Execution):
    def __init__(self, step: str, order: Order) -> None:
        gpus = find_gpus()
        machine = Machine(_ROOT / "runner", Hub(), OtherUser(), None)
        machine.folder.mkdir(exist_ok=True)
        super().__init__(machine, order.job, inputs=_ROOT.joinpath, gpu=gpus[0] if gpus else None)
        self._step, self._order = step, order
        self._pins = [Pin(*pair, _ROOT / f"repos/{at}") for at, pair in enumerate(order.commits)]

    def _run_stages(self) -> Collected:
        if self._order.needs_gpu and not self._gpu:
            raise Failed(Reason.MACHINE_UNFIT, "The rented machine shows no GPU.")
        with self._workspace() as team:
            return {"rehearse": self._go_online, "probe": self._probe, "run": self._run_hidden}[self._step](
                team
            )

    def _go_online(self, team: Workspace) -> Collected:
        host, _, port = host_and_port(self._machine.hub.endpoint).rpartition(":")
        with (
            _unfit_if(OSError, "It cannot reach the Hub"),
            socket.create_connection((host, int(port)), 30) as line,
        ):
            reached = Reached(addresses=[(host, int(port)), line.getpeername()[:2]])
        (_ROOT / "reached.json").write_text(reached.model_dump_json())
        self._test_sandbox([])
        if (answers := self._ready_answers(team, self._pins[0])) is not None:
            return answers
        with self._timed(Stage.INSTALL):
            if self._gpu:
                torch = self._installer(team).torch(self._job.base_requirements, self._job.allowed_hosts)
                check_gpu(team.sandbox, self._machine.folder, self._gpu, torch, self.stop)
            script = self._install(team, self._pins)
        with self._timed(Stage.REHEARSE):
            self._rehearse(script)
        # The other machine has no use for these.
        for folder in (team.folder / "uv", *self._machine.folder.glob("*/bases/*")):
            if folder != script.environment.base.parent:
                usage.remove(folder)
        return b""

    def _probe(self, team: Workspace) -> bytes:
        self._test_sandbox(Reached.model_validate_json((_ROOT / "reached.json").read_text()).addresses)
        return b""

    def _run_hidden(self, team: Workspace) -> Collected:
        with self._timed(Stage.RUN):
            return self._install(team, self._pins).run(
                self._inputs(self._job.hidden.checksum), self._hidden_log
            )

    def _test_sandbox(self, outside: list[tuple[str, int]]) -> None:
        with _unfit_if(PermissionError, "It does not run our commands as root"):
            problem = find_problem(self._machine.sandbox, self._machine.folder, outside=outside)
        if problem:
            raise Failed(Reason.MACHINE_UNFIT, f"The rented machine {problem}")

    def _require_hub(self) -> None:
        """There is no token here, so the runner asks."""


@contextmanager
def _unfit_if(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise Failed(Reason.MACHINE_UNFIT, f"{what}: {error}") from None


def main() -> None:
    try:
        step = _Step(sys.argv[1], Order.model_validate_json((_ROOT / "order.json").read_text()))
    except InputError as error:
        sys.exit(str(error))
    with ThreadPoolExecutor(1) as pool:
        running, told = pool.submit(step.run), None
        while wait([running], _REPORT_SECONDS).not_done:
            if (progress := step.progress()) != told:
                print(Outcome(progress=(told := progress)).model_dump_json(), flush=True)
    outcome, output = running.result()
    with (_ROOT / "output").open("wb") as file:
        copyfileobj(as_file(output or b""), file)
    print(outcome.model_dump_json(), flush=True)


if __name__ == "__main__":
    main()
