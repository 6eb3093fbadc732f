"""A participant's script: its rehearsal, online, and its hidden run, offline."""

import filecmp
import json
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.kinds import KINDS, script_name
from evaluator.kinds.base import Collected, as_file
from evaluator.kinds.manifest import linked_folders
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.environments.indexes import find_certificates
from evaluator.running.environments.installer import Environment, Installer
from evaluator.running.gpus import Gpu
from evaluator.running.job import Job
from evaluator.running.log import Log
from evaluator.running.places.machine import Cluster, Machine
from evaluator.running.sandboxes.command import GUEST, Command, Ended, Pin
from evaluator.running.sandboxes.verdict import require_success
from evaluator.running.trial import Trial
from evaluator.running.workspace import Scratch, Workspace, loaded_models

# How this machine reaches the Hub. None of these is a secret.
HUB_VARIABLES = ("HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT")
_LOADED = "medvqa-loaded-models"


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
    """The rehearsal fills a home, which lasts for the job, and the team's lasting cache of models."""

    job: Job
    team: Workspace
    environment: Environment
    pins: Sequence[Pin]
    machine: Machine
    installer: Installer
    gpu: Gpu | None
    stop: threading.Event
    on_end: Callable[[Ended], None]

    def rehearse(self, inputs: Path, log: Log) -> Rehearsal:
        models = self.team.folder / "models"
        had_models = models.is_dir() and any(models.iterdir())
        try:
            return self._rehearse(inputs, log)
        except Failed as error:
            if error.failure.reason != Reason.DISK_LIMIT or not had_models:
                raise
        log.say("The disk limit was reached. Trying again without the models of earlier submissions.")
        usage.remove(models)
        return self._rehearse(inputs, log)

    def run(self, inputs: Path, log: Log) -> Collected:
        """It gets throw-away views of what the rehearsal filled."""
        with self.team.scratch() as scratch:
            self._run(self._command(inputs, scratch, scratch.home, scratch.models, hidden=True), log)
            return self._collect(scratch, inputs, self.job.hidden.rows)

    def try_on(self, trial: Trial, log: Log, seconds: float) -> None:
        """A further rehearsal, which leaves nothing for the hidden run."""
        with self.team.scratch() as scratch:
            inputs = trial.lay_out(scratch.root / "inputs")
            command = self._command(inputs, scratch, scratch.home, scratch.models, hidden=False)
            self._run(replace(command, seconds=seconds), log)
            self._collect(scratch, inputs, trial.rows)

    def clean_up(self) -> None:
        usage.remove(self.team.folder / "home")

    def _rehearse(self, inputs: Path, log: Log) -> Rehearsal:
        self.clean_up()
        home = self.team.sandbox.make_writable(self.team.folder / "home")
        models = self.team.cache("models", most_bytes=self.job.limits.disk_mb * MB // 2)
        with self.team.scratch() as scratch:
            ended = self._run(self._command(inputs, scratch, home, models, hidden=False), log)
            output = self._collect(scratch, inputs, self.job.sample.rows)
            path = KINDS[self.job.kind].output_path(scratch.work, self.job.task)
            size = max(as_file(output).seek(0, os.SEEK_END), path.stat().st_size)
            unchanged = path.name if _is_copy(path, self.pins[0].folder / path.name) else ""
        shared = {pin.repo_id: pin.commit for pin in self.pins[1:]}
        return Rehearsal(output, ended.busy_seconds, loaded_models(home / _LOADED) | shared, size, unchanged)

    def _run(self, command: Command, log: Log) -> Ended:
        if cluster := self._cluster(hidden=command.hosts is None):
            torch = (
                self.installer.torch(self.job.base_requirements, self.job.allowed_hosts)
                if cluster.has_gpus
                else None
            )
            ended = cluster.run(command, log, self.stop, torch)
        else:
            ended = self.team.sandbox.run(command, log, self.stop)
        self.on_end(ended)
        require_success(ended, log, Reason.CRASHED)
        return ended

    def _cluster(self, *, hidden: bool) -> Cluster | None:
        cluster = self.machine.cluster
        return cluster if cluster and (hidden or cluster.is_online) else None

    @property
    def shared_files(self) -> list[Path]:
        """What its runs can read that is not the team's own."""
        system, models = self.team.sandbox.system, (pin.folder for pin in self.pins[1:])
        return [*system, self.environment.base, *find_certificates().files, *models] if system else []

    @property
    def source(self) -> str:
        with (self.pins[0].folder / script_name(self.job.task)).open(
            encoding="utf-8", errors="replace"
        ) as file:
            return file.read(MB)

    def _collect(self, scratch: Scratch, inputs: Path, rows: int) -> Collected:
        job = self.job
        known = inputs if job.redirected_datasets else None
        decoder = SandboxedDecoder(scratch.root, self.team.sandbox, self.stop)
        return KINDS[job.kind].collect(
            scratch.work, task=job.task, rows=rows, limits=job.limits, decoder=decoder, inputs=known
        )

    def _arguments(self) -> list[str]:
        name = script_name(self.job.task)
        if self.job.redirected_datasets and KINDS[self.job.kind].writes_images:
            for number, line in enumerate(self.source.split("\n"), start=1):
                if line.startswith("#") and "DO NOT EDIT" in line:
                    return [str(GUEST / "site/medvqa015.py"), name, str(number)]
        return [name]

    def _command(self, inputs: Path, scratch: Scratch, home: Path, models: Path, *, hidden: bool) -> Command:
        job, environment, certificates = self.job, self.environment, find_certificates()
        hub, cluster = self.machine.hub, self._cluster(hidden=hidden)
        views = {self.pins[0].folder: scratch.work}
        if home == scratch.home:
            views |= {self.team.folder / "home": home, self.team.folder / "models": models}
        redirects = {
            "datasets": job.redirected_datasets,
            "prompts_file": job.redirected_prompts_file,
            "generates": KINDS[job.kind].writes_images,
            "has_gpu": cluster.has_gpus if cluster else self.gpu is not None,
        }
        return Command(
            argv=[environment.layer / "bin/python", *self._arguments()],
            cwd=scratch.work,
            tmp=scratch.tmp,
            seconds=job.limits.run_seconds if hidden else job.limits.rehearsal_seconds,
            limits=job.limits,
            env={
                **certificates.env,
                **{name: os.environ[name] for name in HUB_VARIABLES if name in os.environ},
                "HF_ENDPOINT": hub.endpoint,
                "HF_HUB_CACHE": str(models),
                "HF_HUB_OFFLINE": str(int(hidden)),
                "HOME": str(home),
                "MEDVQA_INPUT": str(inputs),
                "MEDVQA_LOADED": str(home / _LOADED),
                "MEDVQA_REDIRECTS": json.dumps(redirects),
                "MEDVQA_REVISIONS": json.dumps(job.earlier.models),
                "PATH": f"{environment.layer}/bin:{environment.base}/bin:/usr/local/bin:/usr/bin:/bin",
                "PYTHONPATH": str(GUEST / "site"),
                "PYTHONUNBUFFERED": "1",
            },
            readable=[
                *(environment.base, environment.layer, inputs, *certificates.files),
                *(*views, *(pin.folder for pin in self.pins[1:])),
                *linked_folders(inputs),
            ],
            writable=[scratch.work, home, models],
            views=views,
            pins=self.pins,
            hosts=None if hidden else [*hub.hosts, *job.allowed_hosts],
            gpus=[self.gpu] if self.gpu else [],
        )


def _is_copy(output: Path, committed: Path) -> bool:
    if not output.is_dir():
        return committed.is_file() and filecmp.cmp(output, committed, shallow=False)
    # A link could have any file of this machine compared with a guess.
    images = [path.name for path in output.glob("prompt*_img*.png") if not path.is_symlink()]
    return filecmp.cmpfiles(output, committed, images, shallow=False)[0] == images
