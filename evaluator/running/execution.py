"""One job, from the fetch to the collected output."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.kinds import KINDS
from evaluator.kinds.base import Collected
from evaluator.kinds.explained import collect_repo_file
from evaluator.limits import MB
from evaluator.metrics import cautions
from evaluator.running import snapshots
from evaluator.running.budget import KEPT, mark_used
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.environments.installer import Installer
from evaluator.running.forecast import forecast
from evaluator.running.gpus import Gpu
from evaluator.running.hints import hint_for, own_path_warning
from evaluator.running.job import Job, Stage
from evaluator.running.places.machine import Machine
from evaluator.running.sandboxes.command import Ended, Pin
from evaluator.running.script import Script
from evaluator.running.stages import OnStage, Stages, shared_model_failures
from evaluator.running.workspace import Workspace, locked

# The rehearsal includes loading the model, so its estimate is high: only a wide miss is worth a warning.
_WARN_FROM_TIMES_THE_LIMIT = 2
_MOST_REPLIES_TOLD = 30
_WARN_OF_CPU_FROM_SECONDS = 20
_SHARED_MODEL_BYTES = 1 << 40


class Execution(Stages):
    def __init__(
        self,
        machine: Machine,
        job: Job,
        *,
        inputs: Callable[[str], Path],
        gpu: Gpu | None = None,
        on_stage: OnStage = lambda progress: None,
    ) -> None:
        super().__init__(job, on_stage, device=gpu.name if gpu else "CPU")
        self._machine, self._inputs, self._gpu = machine, inputs, gpu

    def _run_stages(self) -> Collected:
        job, page_cache = self._job, self._machine.page_cache
        with self._workspace() as team:
            with self._timed(Stage.FETCH):
                if team.sandbox.system:
                    page_cache.reset()
                    team.leave_page_cache()
                pins = self._fetch(team)
                if (answers := self._ready_answers(team, pins[0])) is not None:
                    return answers
                self._inputs(job.sample.checksum)
                hidden = None if job.rehearse_only else self._inputs(job.hidden.checksum)
            with self._timed(Stage.INSTALL):
                script = self._install(team, pins)
            try:
                with self._timed(Stage.REHEARSE):
                    rehearsed = self._rehearse(script)
                if hidden is None:
                    return rehearsed
                with self._timed(Stage.RUN), page_cache.exposed(script.shared_files):
                    return script.run(hidden, self._hidden_log)
            finally:
                script.clean_up()

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        """One job of a team at a time, or its hidden run could signal to its rehearsal by locking files."""
        sandbox = self._machine.sandbox_for(self._job.repo_id)
        name = hashlib.sha256(self._job.team.encode()).hexdigest()[:16]
        with locked(self._machine.folder / sandbox.name / "teams" / name, self.stop) as folder:
            mark_used(folder)
            yield Workspace(folder, sandbox)

    def _ready_answers(self, team: Workspace, repo: Pin) -> bytes | None:
        if not (name := self._job.answers_file) or not (repo.folder / name).is_file():
            return None
        self._log.say(f"The repo has {name}, so no script is run.")
        with team.scratch() as scratch:
            decoder = SandboxedDecoder(scratch.root, team.sandbox, self.stop)
            return collect_repo_file(repo.folder / name, self._job.limits, decoder)

    def _installer(self, team: Workspace) -> Installer:
        cluster = self._machine.cluster
        backend = cluster.torch_backend if cluster else self._gpu.torch_backend if self._gpu else ""
        return Installer(self._machine.folder, team.sandbox, backend, self._log, self.stop)

    def _install(self, team: Workspace, pins: Sequence[Pin]) -> Script:
        machine, installer = self._machine, self._installer(team)
        environment = installer.prepare(self._job, team, pins[0].folder)
        self._note(python=environment.record.python, packages=environment.record.packages)
        return Script(
            self._job, team, environment, pins, machine, installer, self._gpu, self.stop, self._on_end
        )

    def _rehearse(self, script: Script) -> Collected:
        job = self._job
        if warning := own_path_warning(script.source):
            self._warn(warning)
        try:
            rehearsal = script.rehearse(self._inputs(job.sample.checksum), self._log)
        except Failed as error:
            if error.failure.reason in (Reason.CRASHED, Reason.TIMEOUT):
                self._require_hub()
            if error.failure.reason == Reason.CRASHED and (
                hint := hint_for(self._log.text(), self._machine.folder)
            ):
                raise Failed(Reason.CRASHED, f"{error.failure.detail} {hint}") from None
            raise
        self._note(models=rehearsal.models)
        self._warn_if_slow(rehearsal.seconds)
        if self._record.used_gpu is False and rehearsal.seconds > _WARN_OF_CPU_FROM_SECONDS:
            self._warn("The rehearsal did not use the GPU. Move the model and its inputs to cuda.")
        answers = KINDS[job.kind].parse(rehearsal.output, rows=job.sample.rows, limits=job.limits)
        if not KINDS[job.kind].writes_images:
            self._sample_replies = tuple(answer.text for answer in answers[:_MOST_REPLIES_TOLD])
        for caution in cautions(job.metrics, answers):
            self._warn(caution)
        # A commit that has been scored has shown more than a forecast could.
        if not job.earlier.python:
            left = int(job.limits.rehearsal_seconds - (time.monotonic() - self._started))
            sample = self._inputs(job.sample.checksum)
            for warning in forecast(script, rehearsal, answers, sample, self._log, left):
                self._warn(warning)
        return rehearsal.output

    def _require_hub(self) -> None:
        """Raises if the Hub is down, which may be what the script ran into."""
        self._machine.hub.describe(self._job.repo_id, self._job.commit)

    def _on_end(self, ended: Ended) -> None:
        self._started += ended.waited_seconds
        self._note(device=ended.device or self._record.device, used_gpu=ended.used_gpu)

    def _fetch(self, team: Workspace) -> list[Pin]:
        """The team's repo, then the shared models. The organizers' token is used for nothing else."""
        job, hub = self._job, self._machine.hub
        most_bytes, cache, kept = (
            job.limits.repo_mb * MB,
            team.folder / "repo",
            team.folder / KEPT / str(job.task),
        )
        if (kept / job.commit).exists():
            self._log.say(f"{job.repo_id} at {job.commit}, as it was kept from its first run")
            folder = snapshots.bring_back(kept / job.commit, cache)
        else:
            repo = self._describe(hub)
            folder = snapshots.download(hub, repo, cache, most_bytes=most_bytes, stop=self.stop)
        snapshots.keep(folder, kept, job.commit, wanted=job.keep)
        return [Pin(job.repo_id, job.commit, folder), *map(self._fetch_shared, job.shared_models)]

    def _fetch_shared(self, repo_id: str) -> Pin:
        hub = self._machine.hub
        with shared_model_failures(repo_id):
            repo = hub.describe(repo_id, self._job.earlier.models.get(repo_id))
            with locked(self._machine.folder / "shared" / repo.commit, self.stop) as cache:
                mark_used(cache)
                if not (cache / "ready").exists():
                    snapshots.download(hub, repo, cache, most_bytes=_SHARED_MODEL_BYTES, stop=self.stop)
                    (cache / "ready").touch()
        return Pin(repo_id, repo.commit, cache / "snapshot")

    def _warn_if_slow(self, seconds: float) -> None:
        job = self._job
        estimate = seconds * job.hidden.rows / job.sample.rows
        if estimate > _WARN_FROM_TIMES_THE_LIMIT * job.limits.run_seconds:
            self._warn(
                f"The rehearsal took {seconds:,.1f} s for {job.sample.rows:,} rows. At that pace the "
                f"{job.hidden.rows:,} hidden rows take {estimate:,.0f} s, and the limit is "
                f"{job.limits.run_seconds:,} s. Unless most of that was loading, the run will time out."
            )
