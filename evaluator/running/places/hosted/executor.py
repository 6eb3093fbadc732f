"""A job's stages on rented machines, from the runner's side.

One machine is online, and prepares. What it has built is copied to another that has no network.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from pydantic import ValidationError

from evaluator.errors import Failed
from evaluator.hub import Hub
from evaluator.kinds.base import Collected
from evaluator.kinds.untrusted import PACKAGE
from evaluator.limits import MB
from evaluator.repos import Repo, check_size
from evaluator.running import usage
from evaluator.running.budget import READY, Budget
from evaluator.running.environments.indexes import find_indexes, install_hosts, torch_hosts
from evaluator.running.job import Job, Outcome
from evaluator.running.places.hosted import inside
from evaluator.running.places.hosted.account import Account
from evaluator.running.places.hosted.vm import ROOT, Bill, Parts, RestingVms, Vm, machine_failures
from evaluator.running.report import Report
from evaluator.running.script import HUB_VARIABLES
from evaluator.running.stages import Executor, FindInputs, shared_model_failures
from evaluator.running.workspace import is_marked_ready, mark_ready, team_folder

# For moving files, building the base environment and collecting the output.
SPARE_SECONDS = 3600
# What `inside` imports. The machine gets the versions that are installed here.
_TOOLS = (
    "filelock h11 httpx2 huggingface-hub numpy packaging pathspec pillow psutil pydantic regex scipy tenacity"
)
# A network policy takes no patterns, so these stand for them.
_KNOWN_HOSTS = {
    "hf.co": ("cdn-lfs", "cdn-lfs-us-1", "cdn-lfs-eu-1", "us.aws.cdn", "us.gcp.cdn"),
    "xethub.hf.co": ("cas-bridge", "cas-server", "transfer"),
    "xethub-eu.hf.co": ("cas-bridge", "cas-server", "transfer"),
}
_TORCH_HOSTS = ("download", "download-r2")
_Files = Iterator[tuple[str, Iterable[bytes]]]


class Hosting(NamedTuple):
    """What all jobs of one runner share."""

    account: Account
    hub: Hub
    # The runner's folder, and how much of its disk the copies of prepared machines may take.
    folder: Path
    budget: Budget
    resting: RestingVms


class HostedExecutor(Executor):
    def __init__(self, job: Job, hosting: Hosting, inputs: FindInputs, report: Report) -> None:
        super().__init__(job, hosting.hub, inputs, report)
        self._hosting, self._account = hosting, hosting.account
        self._bill = Bill(job.limits.job_seconds + SPARE_SECONDS)
        self._online: Vm | None = None
        self._offline: Vm | None = None
        # Set where the copy did not fit on the runner's disk, and so must come from the online machine.
        self._unsaved_parts: Parts | None = None
        report.note(device=self._account.flavor)

    def team_folder(self) -> Path:
        return team_folder(self._hosting.folder / "hosted", self.job.team)

    def is_prepared(self) -> bool:
        self._offline = self._hosting.resting.take(self.job.preparation, self._bill, self.report.stop)
        return self._offline is not None or is_marked_ready(self.team_folder(), self.job.preparation)

    def fetch(self) -> Collected | None:
        job = self.job
        usage.remove(self._copy)
        repos = [self.describe_repo(), *self.describe_shared_models().values()]
        sample = self.inputs(job.sample.checksum)
        self.report.log.say("Waiting for a machine.")
        self._online = online = self._rent(self._hosts())
        with machine_failures(self._bill, self.report.stop):
            online.send(self._first_files(repos, sample))
            self._install_tools(online)
            self._do_inside(online, "fetch")
            has_answers = job.answers_file in {file.path for file in repos[0].files}
            return self._output(online) if has_answers else None

    def install(self) -> None:
        assert self._online
        with machine_failures(self._bill, self.report.stop):
            self._do_inside(self._online, "install")

    def rehearse(self) -> Collected:
        assert self._online
        with machine_failures(self._bill, self.report.stop):
            self._do_inside(self._online, "rehearse")
            output = self._output(self._online)
            parts, size = self._online.pack()
            if self._make_room_for(size):
                self._save(parts)
                self._online.end()
            else:
                self._unsaved_parts = parts
        return output

    def answer(self) -> Collected:
        job, started = self.job, time.monotonic()
        inputs = self.inputs(job.hidden.checksum)
        with machine_failures(self._bill, self.report.stop):
            offline = self._offline or self._rent_offline()
            offline.send([("job.json", [job.model_dump_json().encode()])])
            offline.send(_files_of(inputs, job.hidden.checksum))
            self.report.leave_out(time.monotonic() - started)
            self._do_inside(offline, "answer")
            output = self._output(offline)
        if job.is_sharded:
            self._note_cost()
            self._hosting.resting.put(job.preparation, offline)
            self._offline = None
        else:
            (self.team_folder() / READY).unlink(missing_ok=True)
            usage.remove(self._copy)
        return output

    def close(self) -> None:
        for vm in filter(None, (self._online, self._offline)):
            vm.end()
        self._note_cost()

    @property
    def _copy(self) -> Path:
        return self.team_folder() / "parts"

    def _rent(self, hosts: Sequence[str] | None) -> Vm:
        vm = Vm.rent(self._account, hosts)
        vm.begin_job(self._bill, self.report.stop)
        return vm

    def _rent_offline(self) -> Vm:
        self._offline = offline = self._rent(None)
        offline.receive(
            self._unsaved_parts or ((part.name, part.read_bytes()) for part in self._copy.iterdir())
        )
        if self._online:
            self._online.end()
        offline.unpack()
        self._do_inside(offline, "probe")
        return offline

    def _make_room_for(self, size: int) -> bool:
        folder, budget = self._hosting.folder, self._hosting.budget
        if size > budget.most_bytes:
            return False
        Budget(budget.most_bytes - size, budget.least_free_bytes + size).trim(folder)
        fits_budget = usage.disk_bytes([folder / "hosted"]) + size <= budget.most_bytes
        return fits_budget and shutil.disk_usage(folder).free > budget.least_free_bytes + size

    def _save(self, parts: Parts) -> None:
        """So that neither a long wait for the next machine, nor its loss, costs another rehearsal."""
        self._copy.mkdir()
        for name, content in parts:
            (self._copy / Path(name).name).write_bytes(content)
        mark_ready(self.team_folder(), self.job.preparation)

    def _note_cost(self) -> None:
        self.report.note(
            cost_usd=round(sum(map(self._account.cost, self._bill.seconds), self.job.spent_usd), 2)
        )

    def _hosts(self) -> list[str]:
        named = [*self.hub.hosts, *install_hosts(self.job.allowed_hosts)]
        named += [f"{name}.{domain}" for domain, names in _KNOWN_HOSTS.items() for name in names]
        named += [pattern.replace("*", name) for pattern in torch_hosts() for name in _TORCH_HOSTS]
        # Only an address can have a port.
        hosts = (name if name[0].isdigit() else name.partition(":")[0] for name in named if "*" not in name)
        return list(dict.fromkeys(hosts))

    def _first_files(self, repos: Sequence[Repo], sample: Path) -> _Files:
        job, commits = self.job, [(repo.repo_id, repo.commit) for repo in repos]
        commits[0] = job.repo_id, job.commit
        order = inside.Order(
            commits=commits, committed_at=repos[0].committed_at, needs_gpu=self._account.has_gpu
        )
        # The online machine is told nothing of the hidden rows but their number.
        counted_only = job.model_copy(update={"hidden": job.hidden.model_copy(update={"image_ids": ()})})
        yield "job.json", [counted_only.model_dump_json().encode()]
        yield "order.json", [order.model_dump_json().encode()]
        yield from _files_of(PACKAGE, f"code/{PACKAGE.name}", "*.py")
        yield from _files_of(sample, job.sample.checksum)
        if job.tools:
            yield from _files_of(self.inputs(job.tools.checksum), job.tools.checksum)
        size = 0

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                size = size + len(chunk)
                check_size(size, job.limits.repo_mb * MB)
                yield chunk

        for file in repos[0].files:
            yield f"repos/0/{file.path}", counted(self.hub.read(repos[0], file, self.report.stop))
        for position, repo in enumerate(repos[1:], start=1):
            for file in repo.files:
                yield (
                    f"repos/{position}/{file.path}",
                    self._read_shared(repo, self.hub.read(repo, file, self.report.stop)),
                )

    @staticmethod
    def _read_shared(repo: Repo, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with shared_model_failures(repo.repo_id):
            yield from chunks

    def _install_tools(self, vm: Vm) -> None:
        env, python = self._env(), f"{ROOT}/tools/bin/python"
        pip = {"PIP_INDEX_URL": env["UV_DEFAULT_INDEX"]} if "UV_DEFAULT_INDEX" in env else {}
        pins = [f"{name}=={version(name)}" for name in _TOOLS.split()]
        vm.run(["python", "-m", "venv", f"{ROOT}/tools"])
        vm.run([python, "-m", "pip", "install", "--no-cache-dir", f"uv=={version('uv')}"], pip)
        vm.run([python, "-m", "uv", "pip", "install", "--no-cache", "--python", python, *pins], env)

    def _env(self) -> dict[str, str]:
        indexes = {name: value for name, value in find_indexes().env.items() if name != "UV_FIND_LINKS"}
        own = {name: os.environ[name] for name in (*HUB_VARIABLES, "UV_TORCH_BACKEND") if name in os.environ}
        return indexes | own | {"HF_ENDPOINT": self.hub.endpoint, "PYTHONPATH": f"{ROOT}/code"}

    def _do_inside(self, vm: Vm, action: str) -> None:
        """Nothing that the offline machine says is shown to the team."""
        report, file_name = self.report, f"outcomes/{uuid4().hex}.json"
        is_online = vm is self._online

        def look() -> Outcome | None:
            self._note_cost()
            text = vm.read(file_name)
            if not text:
                return None
            outcome = Outcome.model_validate_json(text)
            if is_online:
                report.log.elsewhere = outcome.progress.log
                report.hidden_log.elsewhere = outcome.progress.hidden_log
            else:
                report.hidden_log.elsewhere = outcome.progress.log + outcome.progress.hidden_log
            report.set_script_clock(outcome.progress.script_seconds)
            return outcome

        def look_meanwhile() -> None:
            # The file may be replaced between the calls that read it.
            with suppress(ValidationError):
                look()

        command = [f"{ROOT}/tools/bin/python", "-P", "-m", inside.__name__, action, file_name]
        try:
            vm.run(command, self._env(), look_meanwhile)
            outcome = look()
        finally:
            for log in (report.log, report.hidden_log):
                log.write(log.elsewhere.encode(errors="replace"))
                log.elsewhere = ""
        assert outcome
        report.note(**outcome.progress.record.model_dump(exclude_defaults=True))
        if is_online:
            report.warnings += outcome.progress.warnings
            report.sample_replies = outcome.progress.sample_replies
            report.trajectory = outcome.progress.trajectory
        report.hidden_trajectory = outcome.progress.hidden_trajectory
        if outcome.failure:
            raise Failed(outcome.failure.reason, outcome.failure.detail)

    def _output(self, vm: Vm) -> Collected:
        with tempfile.TemporaryDirectory(dir=self._hosting.folder) as folder:
            vm.download("output", Path(folder, "output"))
            return Path(folder, "output").open("rb")


def _files_of(folder: Path, under: str, pattern: str = "*") -> _Files:
    for path in filter(Path.is_file, sorted(folder.rglob(pattern))):
        with path.open("rb") as file:
            yield f"{under}/{path.relative_to(folder).as_posix()}", iter(partial(file.read, MB), b"")
