"""A job's stages on the runner's own machine, or with its scripts on the nodes of a cluster."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.kinds import KINDS
from evaluator.kinds.base import Collected
from evaluator.kinds.explained import collect_repo_file
from evaluator.limits import MB
from evaluator.metrics import cautions
from evaluator.paths import write_whole
from evaluator.running import snapshots
from evaluator.running.budget import KEPT, READY, mark_used
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.environments.installer import Installer
from evaluator.running.forecast import forecast
from evaluator.running.gpus import Gpu
from evaluator.running.hints import hint_for, own_path_warning
from evaluator.running.job import Job
from evaluator.running.machine import Machine
from evaluator.running.report import Report
from evaluator.running.sandboxes.command import Pin
from evaluator.running.script import Cluster, Preparation, Rehearsal, Script
from evaluator.running.stages import Executor, FindInputs, shared_model_failures
from evaluator.running.workspace import Workspace, is_marked_ready, locked, mark_ready, team_folder

_WARN_OF_CPU_FROM_SECONDS = 20
_SHARED_MODEL_BYTES = 1 << 40


class LocalExecutor(Executor):
    """Each stage leaves what the next one needs in the team's folder, so another process can go on."""

    def __init__(
        self,
        job: Job,
        machine: Machine,
        inputs: FindInputs,
        report: Report,
        *,
        gpus: Sequence[Gpu] = (),
        cluster: Cluster | None = None,
    ) -> None:
        super().__init__(job, machine.hub, inputs, report)
        self.machine, self.gpus, self._cluster = machine, gpus, cluster
        self._torch_backend = cluster.torch_backend if cluster else gpus[0].torch_backend if gpus else ""
        # A GPU that needs another build of torch needs another environment.
        self._preparation = f"{job.preparation} {self._torch_backend}"
        report.note(device=", ".join(gpu.name for gpu in gpus) or "CPU")

    @cached_property
    def team(self) -> Workspace:
        sandbox = self.machine.sandbox_for(self.job.repo_id)
        return Workspace(team_folder(self.machine.folder / sandbox.name, self.job.team), sandbox)

    @property
    def installer(self) -> Installer:
        report = self.report
        return Installer(self.machine.folder, self.team.sandbox, self._torch_backend, report.log, report.stop)

    def team_folder(self) -> Path:
        return self.team.folder

    def is_prepared(self) -> bool:
        return is_marked_ready(self.team.folder, self._preparation)

    def fetch(self) -> Collected | None:
        job = self.job
        self.team.clear_scratch()
        if self.team.sandbox.system:
            self.machine.page_cache.reset()
            self.team.leave_page_cache()
        pins = self.download()
        repo = pins[0].folder
        for name, text in job.own_files.items():
            write_whole(repo / name, text.encode())
        self._save(Preparation(pins=pins))
        if not job.answers_file or not (repo / job.answers_file).is_file():
            return None
        self.report.log.say(f"The repo has {job.answers_file}, so no script is run.")
        with self.team.scratch() as scratch:
            decoder = SandboxedDecoder(scratch.root, self.team.sandbox, self.report.stop)
            return collect_repo_file(repo / job.answers_file, job.limits, decoder)

    def install(self) -> None:
        pins = self.preparation().pins
        environment = self.installer.prepare(self.job, self.team, pins[0].folder)
        self.report.note(python=environment.record.python, packages=environment.record.packages)
        self._save(Preparation(pins=pins, base=environment.base, layer=environment.layer))

    def rehearse(self) -> Collected:
        job, report, script, kind = self.job, self.report, self._script(), KINDS[self.job.kind]
        if warning := own_path_warning(script.source):
            report.warn(warning)
        sample = self.inputs(job.sample.checksum)
        rehearsal = self._rehearse(script, sample)
        report.note(models=rehearsal.models)
        if report.record.used_gpu is False and rehearsal.seconds > _WARN_OF_CPU_FROM_SECONDS:
            report.warn("The rehearsal did not use the GPU. Move the model and its inputs to cuda.")
        answers = kind.parse(rehearsal.output, rows=job.sample.rows, limits=job.limits)
        report.sample_replies = kind.replies_to_tell(answers)
        for caution in cautions(job.metrics, answers):
            report.warn(caution)
        # A commit that has been prepared before has shown all that a forecast could.
        if not job.earlier.python:
            for warning in forecast(script, rehearsal, answers, sample):
                report.warn(warning)
        mark_ready(self.team.folder, self._preparation)
        return rehearsal.output

    def answer(self) -> Collected:
        script, inputs = self._script(), self.inputs(self.job.hidden.checksum)
        with self.machine.page_cache.exposed(script.shared_files):
            return script.run(inputs)

    def download(self) -> list[Pin]:
        """The team's repo, then the shared models. The organizers' token is used for nothing else."""
        job = self.job
        cache = self.team.folder / "repo"
        kept = self.team.folder / KEPT / str(job.task)
        if (kept / job.commit).exists():
            self.report.log.say(f"{job.repo_id} at {job.commit}, as it was kept from its first run")
            folder = snapshots.bring_back(kept / job.commit, cache)
        else:
            most_bytes, stop = job.limits.repo_mb * MB, self.report.stop
            folder = snapshots.download(
                self.hub, self.describe_repo(), cache, most_bytes=most_bytes, stop=stop
            )
        snapshots.keep(folder, kept, job.commit, wanted=job.keep)
        return [Pin(job.repo_id, job.commit, folder), *map(self._download_shared, job.shared_models)]

    def preparation(self) -> Preparation:
        return Preparation.model_validate_json((self.team.folder / "preparation.json").read_bytes())

    def _save(self, preparation: Preparation) -> None:
        write_whole(self.team.folder / "preparation.json", preparation.model_dump_json().encode())

    def _script(self) -> Script:
        return Script(
            job=self.job,
            team=self.team,
            preparation=self.preparation(),
            hub=self.hub,
            installer=self.installer,
            gpus=self.gpus,
            cluster=self._cluster,
            report=self.report,
        )

    def _rehearse(self, script: Script, sample: Path) -> Rehearsal:
        try:
            return script.rehearse(sample)
        except Failed as error:
            hint = hint_for(self.report.log.text(), self.machine.folder)
            if error.failure.reason == Reason.CRASHED and hint:
                raise Failed(Reason.CRASHED, f"{error.failure.detail} {hint}") from None
            raise

    def _download_shared(self, repo_id: str) -> Pin:
        stop = self.report.stop
        with shared_model_failures(repo_id):
            repo = self.hub.describe(repo_id, self.job.earlier.models.get(repo_id))
            with locked(self.machine.folder / "shared" / repo.commit, stop) as cache:
                mark_used(cache)
                if not (cache / READY).exists():
                    snapshots.download(self.hub, repo, cache, most_bytes=_SHARED_MODEL_BYTES, stop=stop)
                    (cache / READY).touch()
        return Pin(repo_id, repo.commit, cache / "snapshot")
