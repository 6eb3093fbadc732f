"""One job on rented machines, from the runner's side."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.kinds import KINDS
from evaluator.kinds.base import Collected
from evaluator.kinds.untrusted import PACKAGE
from evaluator.limits import MB
from evaluator.repos import Repo, check_size
from evaluator.running.environments.indexes import find_indexes, torch_hosts
from evaluator.running.job import Job, Outcome, Progress, Stage
from evaluator.running.places.hosted import inside
from evaluator.running.places.hosted.account import Account
from evaluator.running.places.hosted.vm import ROOT, Bill, Vm, rented
from evaluator.running.script import HUB_VARIABLES
from evaluator.running.stages import OnStage, Stages, shared_model_failures

# For moving files, building the base environment and collecting the output.
SPARE_SECONDS = 3600
# What `inside` imports. The machine gets the versions that are installed here.
_TOOLS = "filelock httpx2 huggingface-hub numpy packaging pathspec pillow psutil pydantic regex scipy"
# A network policy takes no patterns, so these stand for them.
_KNOWN_HOSTS = {
    "hf.co": ("cdn-lfs", "cdn-lfs-us-1", "cdn-lfs-eu-1", "us.aws.cdn", "us.gcp.cdn"),
    "xethub.hf.co": ("cas-bridge", "cas-server", "transfer"),
}
_TORCH_HOSTS = ("download", "download-r2")
_Files = Iterator[tuple[str, Iterable[bytes]]]


class HostedExecution(Stages):
    def __init__(
        self,
        account: Account,
        hub: Hub,
        folder: Path,
        job: Job,
        inputs: Callable[[str], Path],
        on_stage: OnStage,
    ) -> None:
        super().__init__(job, on_stage, device=account.flavor)
        self._account, self._hub, self._folder, self._inputs = account, hub, folder, inputs
        self._bill = Bill(job.limits.job_seconds + SPARE_SECONDS)

    def progress(self) -> Progress:
        self._note(cost_usd=round(sum(map(self._account.cost, self._bill.seconds), self._job.spent_usd), 2))
        return super().progress()

    def _run_stages(self) -> Collected:
        job, rent = self._job, partial(rented, self._account, bill=self._bill, stop=self.stop)
        self._log.say(f"--- {Stage.FETCH} ---")
        repos = [self._describe(self._hub), *map(self._describe_shared, job.shared_models)]
        sample, hidden = self._inputs(job.sample.checksum), self._inputs(job.hidden.checksum)
        self._log.say("Waiting for a machine.")
        with rent(self._hosts()) as online:
            online.send(self._first_files(repos, sample))
            self._install_tools(online)
            self._rehearse(online)
            if job.answers_file in {file.path for file in repos[0].files}:
                return self._output(online)
            online.pack()
            with rent(None) as offline:
                offline.take_from(online)
                self._step(offline, "probe")
                self._enter(Stage.RUN)
                offline.send(_files_of(hidden, job.hidden.checksum))
                self._step(offline, "run")
                return self._output(offline)

    def _describe_shared(self, repo_id: str) -> Repo:
        with shared_model_failures(repo_id):
            return self._hub.describe(repo_id, self._job.earlier.models.get(repo_id))

    def _hosts(self) -> list[str]:
        indexes = find_indexes()
        named = [*self._hub.hosts, *indexes.hosts, *indexes.file_hosts(), *self._job.allowed_hosts]
        named += [f"{name}.{domain}" for domain, names in _KNOWN_HOSTS.items() for name in names]
        if self._account.has_gpu:
            named += [pattern.replace("*", name) for pattern in torch_hosts() for name in _TORCH_HOSTS]
        # Only an address can have a port.
        hosts = (name if name[0].isdigit() else name.partition(":")[0] for name in named if "*" not in name)
        return list(dict.fromkeys(hosts))

    def _first_files(self, repos: Sequence[Repo], sample: Path) -> _Files:
        job, commits = self._job, [(repo.repo_id, repo.commit) for repo in repos]
        commits[0] = job.repo_id, job.commit
        order = inside.Order(job=job, commits=commits, needs_gpu=self._account.has_gpu)
        yield "order.json", [order.model_dump_json().encode()]
        yield from _files_of(PACKAGE, f"code/{PACKAGE.name}", "*.py")
        yield from _files_of(sample, job.sample.checksum)
        size = 0

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                check_size(size := size + len(chunk), job.limits.repo_mb * MB)
                yield chunk

        for file in repos[0].files:
            yield f"repos/0/{file.path}", counted(self._hub.read(repos[0], file, self.stop))
        for position, repo in enumerate(repos[1:], start=1):
            for file in repo.files:
                yield (
                    f"repos/{position}/{file.path}",
                    self._read_shared(repo, self._hub.read(repo, file, self.stop)),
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
        return indexes | own | {"HF_ENDPOINT": self._hub.endpoint, "PYTHONPATH": f"{ROOT}/code"}

    def _rehearse(self, vm: Vm) -> None:
        try:
            self._step(vm, "rehearse")
        except Failed as error:
            if error.failure.reason in (Reason.CRASHED, Reason.TIMEOUT):
                # This raises if the Hub is down, which may be what the script ran into.
                self._hub.describe(self._job.repo_id, self._job.commit)
            raise

    def _step(self, vm: Vm, step: str) -> None:
        """Nothing that the offline machine says is shown to the team."""
        log, reports = self._log if step == "rehearse" else self._hidden_log, list[Outcome]()

        def take(line: str) -> None:
            reports[:] = [Outcome.model_validate_json(line)]
            told = reports[0].progress
            log.elsewhere = told.log if step == "rehearse" else told.hidden_log
            seconds = self._record.seconds | told.record.seconds
            if step == "rehearse":
                self._record, self._warnings = told.record, list(told.warnings)
                self._sample_replies = told.sample_replies
                self._enter(told.stage)
            elif step == "run":
                self._note(seconds=seconds, used_gpu=told.record.used_gpu)

        try:
            vm.run([f"{ROOT}/tools/bin/python", "-P", "-m", inside.__name__, step], self._env(), take)
        finally:
            text, log.elsewhere = log.elsewhere, ""
            failure = reports[0].failure if reports else None
            # It is said again when the job ends.
            said = f"[medvqa] {failure.message}\n" if failure else ""
            log.write(text.removesuffix(said).encode(errors="replace"))
        if failure:
            raise Failed(failure.reason, failure.detail)

    def _enter(self, stage: Stage) -> None:
        if stage != self._stage:
            self._stage = stage
            self._on_stage(self.progress())

    def _output(self, vm: Vm) -> Collected:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            vm.download("output", f"{folder}/output")
            path = Path(folder, "output")
            return path.open("rb") if KINDS[self._job.kind].writes_images else path.read_bytes()


def _files_of(folder: Path, under: str, pattern: str = "*") -> _Files:
    for path in filter(Path.is_file, sorted(folder.rglob(pattern))):
        with path.open("rb") as file:
            yield f"{under}/{path.relative_to(folder).as_posix()}", iter(partial(file.read, MB), b"")
