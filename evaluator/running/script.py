"""A participant's script: its rehearsal, online, and its hidden run, offline."""

import filecmp
import json
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.kinds import KINDS, script_name
from evaluator.kinds.base import Collected, as_file
from evaluator.kinds.manifest import linked_folders
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.environments.indexes import find_certificates, usual_hosts
from evaluator.running.environments.installer import Installer, Torch
from evaluator.running.environments.pythons import folders_of
from evaluator.running.gpus import Gpu
from evaluator.running.job import Inputs, Job, Record
from evaluator.running.log import Log
from evaluator.running.report import Report
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command, Ended, Pin
from evaluator.running.sandboxes.verdict import require_success
from evaluator.running.tools.companion import Companion
from evaluator.running.tools.process import Functions, ToolSetup
from evaluator.running.trial import Trial
from evaluator.running.workspace import Scratch, Workspace, loaded_models

# How this machine reaches the Hub. None of these is a secret.
HUB_VARIABLES = ("HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT")
_LOADED = "medvqa-loaded-models"


class Cluster(Protocol):
    """Other machines, which share this one's folders and choose a command's GPUs themselves."""

    has_gpus: bool
    is_online: bool
    # The build of torch that its nodes have asked for.
    torch_backend: str

    def run(
        self,
        command: Command,
        log: Log,
        stop: threading.Event,
        torch: Torch | None = None,
        on_start: Callable[[], None] = lambda: None,
        companion: Companion | None = None,
    ) -> Ended:
        """A node first tries its GPUs with `torch`."""


class Preparation(BaseModel):
    """What the stages have made so far."""

    # The team's repo, and then the shared models.
    pins: list[Pin]
    # When the team's commit was made, if that is known.
    committed_at: datetime | None = None
    # The environments, once they are installed.
    python: Path = PYTHON
    base: Path = Path()
    layer: Path = Path()
    installed: Record = Record()
    tools_environment: Path | None = None


@dataclass(frozen=True)
class Rehearsal:
    output: Collected
    seconds: float
    models: dict[str, str]
    # As written or as collected, whichever is more: the limit holds for both.
    output_bytes: int
    # The output's name, if the repo holds the very same.
    unchanged: str


@dataclass(frozen=True)
class Script:
    """The rehearsal fills a home, which lasts for the run, and the team's lasting cache of models."""

    job: Job
    team: Workspace
    preparation: Preparation
    hub: Hub
    installer: Installer
    gpus: Sequence[Gpu]
    cluster: Cluster | None
    report: Report
    # The folder of the task's tools, or the portal's functions. None for a task without tools.
    tools: Path | Functions | None

    @property
    def shared_files(self) -> list[Path]:
        """What its runs can read that is not the team's own."""
        system = self.team.sandbox.system
        models = [pin.folder for pin in self.preparation.pins[1:]]
        environment = [*folders_of(self.preparation.python), self.preparation.base]
        # Its calls decide which of these files the tools read.
        tools = [path for path in (self.tools, self.preparation.tools_environment) if isinstance(path, Path)]
        return [*system, *environment, *find_certificates().files, *models, *tools] if system else []

    @property
    def source(self) -> str:
        with (self._repo / script_name(self.job.task)).open(encoding="utf-8", errors="replace") as file:
            return file.read(MB)

    def rehearse(self, inputs: Path) -> Rehearsal:
        models = self.team.folder / "models"
        had_models = models.is_dir() and any(models.iterdir())
        try:
            return self._rehearse(inputs)
        except Failed as error:
            if error.failure.reason != Reason.DISK_LIMIT or not had_models:
                raise
        self.report.log.say(
            "The disk limit was reached. Trying again without the models of earlier submissions."
        )
        usage.remove(models)
        return self._rehearse(inputs)

    def try_on(self, trial: Trial, seconds: float) -> None:
        """A further rehearsal, which leaves nothing for the hidden run."""
        with self.team.scratch() as scratch:
            inputs = scratch.root / "inputs"
            origins = trial.lay_out(inputs)
            command = self._command(inputs, scratch, scratch.home, scratch.models, hidden=False)
            companion = self._companion(trial.sample, self.job.sample, scratch)
            self._run(replace(command, seconds=seconds), companion and replace(companion, origins=origins))
            self._collect(scratch, inputs, trial.rows)

    def run(self, inputs: Path) -> Collected:
        """The hidden rows. It gets throw-away views of what the rehearsal filled."""
        with self.team.scratch() as scratch:
            command = self._command(inputs, scratch, scratch.home, scratch.models, hidden=True)
            companion = self._companion(inputs, self.job.hidden, scratch)
            try:
                ended = self._run(command, companion)
            finally:
                self.report.hidden_trajectory = companion.trajectory() if companion else b""
                self.report.set_script_clock(self.report.script_seconds)
            self.report.set_script_clock(ended.busy_seconds)
            return self._collect(scratch, inputs, self.job.hidden.rows)

    @property
    def _repo(self) -> Path:
        return self.preparation.pins[0].folder

    def _rehearse(self, inputs: Path) -> Rehearsal:
        usage.remove(self.team.folder / "home")
        home = self.team.sandbox.make_writable(self.team.folder / "home")
        models = self.team.cache("models", most_bytes=self.job.limits.disk_mb * MB // 2)
        with self.team.scratch() as scratch:
            companion = self._companion(inputs, self.job.sample, scratch)
            try:
                ended = self._run(self._command(inputs, scratch, home, models, hidden=False), companion)
            finally:
                self.report.trajectory = companion.trajectory() if companion else b""
            output = self._collect(scratch, inputs, self.job.sample.rows)
            path = KINDS[self.job.kind].output_path(scratch.work, self.job.task)
            size = max(as_file(output).seek(0, os.SEEK_END), path.stat().st_size)
            unchanged = path.name if _is_copy(path, self._repo / path.name) else ""
        shared = {pin.repo_id: pin.commit for pin in self.preparation.pins[1:]}
        return Rehearsal(output, ended.busy_seconds, loaded_models(home / _LOADED) | shared, size, unchanged)

    def _companion(self, inputs: Path, rows: Inputs, scratch: Scratch) -> Companion | None:
        job = self.job
        if job.tools is None or self.tools is None:
            return None
        tools: ToolSetup | Functions
        if isinstance(self.tools, Path):
            tools = ToolSetup(
                folder=self.tools,
                file=job.tools.file,
                environment=self.preparation.tools_environment,
                inputs=inputs,
                image_ids=rows.image_ids,
                limits=job.limits,
            )
        else:
            tools = self.tools
        return Companion(tools, range(rows.rows), job.tools.steps, scratch.root / "tools")

    def _run(self, command: Command, companion: Companion | None) -> Ended:
        report = self.report
        is_hidden = command.hosts is None
        log = report.hidden_log if is_hidden else report.log
        try:
            ended = self._run_on_its_machine(command, companion, log)
        finally:
            report.hidden_log.write(companion.log() if companion else b"")
        report.leave_out(ended.waited_seconds)
        # A short second try may end before its use of the GPU is seen.
        used_gpu = ended.used_gpu if is_hidden else report.record.used_gpu or ended.used_gpu
        report.note(device=ended.device or report.record.device, used_gpu=used_gpu)
        if ended.gpu_mb and not is_hidden:
            report.note(gpu_mb=max(ended.gpu_mb, report.record.gpu_mb or 0))
        require_success(ended, log, Reason.CRASHED)
        return ended

    def _run_on_its_machine(self, command: Command, companion: Companion | None, log: Log) -> Ended:
        job, report, is_hidden = self.job, self.report, command.hosts is None
        on_start = report.start_script_clock if is_hidden else lambda: None
        if cluster := self._cluster_for(hidden=is_hidden):
            torch = self.installer.torch(job.base, job.allowed_hosts) if cluster.has_gpus else None
            return cluster.run(command, log, report.stop, torch, on_start, companion)
        on_start()
        if companion:
            return companion.run(self.team.sandbox, command, log, report.stop)
        return self.team.sandbox.run(command, log, report.stop)

    def _cluster_for(self, *, hidden: bool) -> Cluster | None:
        return self.cluster if self.cluster and (hidden or self.cluster.is_online) else None

    def _collect(self, scratch: Scratch, inputs: Path, rows: int) -> Collected:
        job = self.job
        known = inputs if job.redirected_datasets else None
        decoder = SandboxedDecoder(scratch.root, self.team.sandbox, self.report.stop)
        return KINDS[job.kind].collect(
            scratch.work, task=job.task, rows=rows, limits=job.limits, decoder=decoder, inputs=known
        )

    def _arguments(self) -> list[str]:
        name = script_name(self.job.task)
        if self.job.redirected_datasets and (line := KINDS[self.job.kind].medvqa015_stop(self.source)):
            return [str(GUEST / "site/medvqa015.py"), name, str(line)]
        return [name]

    def _command(self, inputs: Path, scratch: Scratch, home: Path, models: Path, *, hidden: bool) -> Command:
        job, certificates = self.job, find_certificates()
        base, layer, pins = self.preparation.base, self.preparation.layer, self.preparation.pins
        cluster = self._cluster_for(hidden=hidden)
        views = {self._repo: scratch.work}
        if home == scratch.home:
            views |= {self.team.folder / "home": home, self.team.folder / "models": models}
        redirects = {
            "datasets": job.redirected_datasets,
            "prompts_file": job.redirected_prompts_file,
            "source": KINDS[job.kind].source,
            "has_gpu": cluster.has_gpus if cluster else bool(self.gpus),
        }
        seconds_left = max(1, job.limits.run_seconds - (0 if job.hidden.is_apart else job.spent_seconds))
        return Command(
            argv=[layer / "bin/python", *self._arguments()],
            cwd=scratch.work,
            tmp=scratch.tmp,
            seconds=seconds_left if hidden else job.limits.rehearsal_seconds,
            limits=job.limits,
            env={
                **certificates.env,
                **{name: os.environ[name] for name in HUB_VARIABLES if name in os.environ},
                "HF_ENDPOINT": self.hub.endpoint,
                "HF_HUB_CACHE": str(models),
                "HF_HUB_OFFLINE": str(int(hidden)),
                "HOME": str(home),
                "MEDVQA_INPUT": str(inputs),
                "MEDVQA_LOADED": str(home / _LOADED),
                "MEDVQA_REDIRECTS": json.dumps(redirects),
                "MEDVQA_REVISIONS": json.dumps(job.earlier.models),
                "PATH": f"{layer}/bin:{base}/bin:/usr/local/bin:/usr/bin:/bin",
                "PYTHONPATH": str(GUEST / "site"),
                "PYTHONUNBUFFERED": "1",
            },
            readable=[
                *folders_of(self.preparation.python),
                base,
                layer,
                inputs,
                *certificates.files,
                *views,
                *(pin.folder for pin in pins[1:]),
                *linked_folders(inputs),
            ],
            writable=[scratch.work, home, models],
            views=views,
            aliases={} if scratch.work == self.team.usual_work else {scratch.work: self.team.usual_work},
            pins=pins,
            hosts=None if hidden else [*self.hub.hosts, *usual_hosts(), *job.allowed_hosts],
            gpus=self.gpus,
        )


def _is_copy(output: Path, committed: Path) -> bool:
    if not output.is_dir():
        return committed.is_file() and filecmp.cmp(output, committed, shallow=False)
    # A link could have any file of this machine compared with a guess.
    images = [path.name for path in output.glob("prompt*_img*.png") if not path.is_symlink()]
    return filecmp.cmpfiles(output, committed, images, shallow=False)[0] == images
