"""One job, from the fetch to the collected output."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evaluator.errors import Failed, Failure, Reason
from evaluator.kinds import KINDS, script_name
from evaluator.kinds.explained import collect_repo_file
from evaluator.limits import MB
from evaluator.metrics import cautions
from evaluator.repos import check_submittable
from evaluator.running import snapshots
from evaluator.running.budget import KEPT, mark_used
from evaluator.running.environments.installer import Installer
from evaluator.running.gpus import Gpu
from evaluator.running.hints import hint_for, own_path_warning
from evaluator.running.job import Job, Outcome, Progress, Record, Stage
from evaluator.running.log import Log
from evaluator.running.places.machine import Machine
from evaluator.running.sandboxes.command import Ended, Pin
from evaluator.running.script import Script
from evaluator.running.workspace import Workspace, locked

# The rehearsal includes loading the model, so its estimate is high: only a wide miss is worth a warning.
_WARN_FROM_TIMES_THE_LIMIT = 2
_SHARED_MODEL_BYTES = 1 << 40


class Execution:
    def __init__(
        self,
        machine: Machine,
        job: Job,
        *,
        inputs: Callable[[str], Path],
        gpu: Gpu | None = None,
        on_stage: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.stop = threading.Event()
        self._machine, self._job, self._inputs = machine, job, inputs
        self._gpu, self._on_stage = gpu, on_stage
        self._log, self._hidden_log = Log(job.limits.log_kb * 1024), Log(job.limits.log_kb * 1024)
        self._stage, self._started = Stage.FETCH, time.monotonic()
        self._warnings: list[str] = []
        self._record = Record(device=gpu.name if gpu else "CPU")

    def progress(self) -> Progress:
        return Progress(
            stage=self._stage,
            log=self._log.text(),
            hidden_log=self._hidden_log.text(),
            warnings=tuple(self._warnings),
            record=self._record,
        )

    def run(self) -> tuple[Outcome, bytes | None]:
        try:
            output = self._run_stages()
        except Failed as error:
            failure = error.failure
        except Exception:
            logging.getLogger(__name__).exception("A job broke in the stage %s.", self._stage)
            failure = Failure(reason=Reason.PLATFORM_ERROR, detail="The runner's log has the cause.")
        else:
            return Outcome(progress=self.progress()), output
        (self._hidden_log if self._stage == Stage.RUN else self._log).say(failure.message)
        return Outcome(progress=self.progress(), failure=failure), None

    def _run_stages(self) -> bytes:
        job = self._job
        sandbox = self._machine.sandbox_for(job.repo_id)
        root = self._machine.folder / sandbox.name
        # One job of a team at a time: a hidden run could signal to its team's rehearsal, which is online,
        # by locking the files that they share.
        with locked(root / "teams" / _folder_name(job.team), self.stop) as folder:
            team = Workspace(folder, sandbox)
            mark_used(folder)
            with self._timed(Stage.FETCH):
                if sandbox is self._machine.sandbox:
                    team.forget_page_cache()
                pins = self._fetch(team)
                if job.answers_file and (answers := pins[0].folder / job.answers_file).is_file():
                    self._log.say(f"The repo has {job.answers_file}, so no script is run.")
                    return collect_repo_file(answers, job.limits)
                self._inputs(job.sample.checksum)
                hidden = None if job.rehearse_only else self._inputs(job.hidden.checksum)
            with self._timed(Stage.INSTALL):
                installer = Installer(job, self._log, self.stop)
                environment = installer.prepare(team, root / "bases", pins[0].folder)
                self._note(python=environment.record.python, packages=environment.record.packages)
            script = Script(job, team, environment, pins, self._machine, self._gpu, self.stop, self._on_end)
            try:
                with self._timed(Stage.REHEARSE):
                    rehearsed = self._rehearse(script)
                if hidden is None:
                    return rehearsed
                with self._timed(Stage.RUN):
                    return script.run(hidden, self._hidden_log)
            finally:
                script.clean_up()

    def _rehearse(self, script: Script) -> bytes:
        job = self._job
        if warning := own_path_warning(script.source):
            self._warn(warning)
        try:
            rehearsal = script.rehearse(self._inputs(job.sample.checksum), self._log)
        except Failed as error:
            if error.failure.reason in (Reason.CRASHED, Reason.TIMEOUT):
                # This raises if the Hub is down, which may be what the script ran into.
                self._machine.hub.describe(job.repo_id, job.commit)
            if error.failure.reason == Reason.CRASHED and (
                hint := hint_for(self._log.text(), self._machine.folder)
            ):
                raise Failed(Reason.CRASHED, f"{error.failure.detail} {hint}") from None
            raise
        self._note(models=rehearsal.models)
        self._warn_if_slow(rehearsal.seconds)
        answers = KINDS[job.kind].parse(rehearsal.output, rows=job.sample.rows, limits=job.limits)
        for caution in cautions(job.metrics, answers):
            self._warn(caution)
        return rehearsal.output

    @contextmanager
    def _timed(self, stage: Stage) -> Iterator[None]:
        if self.stop.is_set():
            raise Failed(Reason.INTERRUPTED)
        self._stage = stage
        self._log.say(f"--- {stage} ---")
        self._on_stage(self.progress())
        self._started = time.monotonic()
        try:
            yield
        finally:
            self._note(seconds=self._record.seconds | {stage: round(time.monotonic() - self._started, 3)})

    def _on_end(self, ended: Ended) -> None:
        self._started += ended.waited_seconds
        self._note(device=ended.device or self._record.device)

    def _note(self, **facts: object) -> None:
        self._record = self._record.model_copy(update=facts)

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
            repo = hub.describe(job.repo_id, job.commit)
            check_submittable(
                repo, script=script_name(job.task), most_bytes=most_bytes, instead=job.answers_file
            )
            self._log.say(f"{job.repo_id} at {job.commit}: {len(repo.files):,} files")
            folder = snapshots.download(hub, repo, cache, most_bytes=most_bytes, stop=self.stop)
        snapshots.keep(folder, kept, job.commit, wanted=job.keep)
        return [Pin(job.repo_id, job.commit, folder), *map(self._fetch_shared, job.shared_models)]

    def _fetch_shared(self, repo_id: str) -> Pin:
        hub = self._machine.hub
        try:
            repo = hub.describe(repo_id, self._job.earlier.models.get(repo_id))
            with locked(self._machine.folder / "shared" / repo.commit, self.stop) as cache:
                mark_used(cache)
                if not (cache / "ready").exists():
                    snapshots.download(hub, repo, cache, most_bytes=_SHARED_MODEL_BYTES, stop=self.stop)
                    (cache / "ready").touch()
        except Failed as error:
            if error.failure.fault == "platform":
                raise
            raise Failed(
                Reason.PLATFORM_ERROR, f"The runner's token cannot read the shared model {repo_id}."
            ) from error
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

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self._log.say(f"Warning: {warning}")


def _folder_name(team: str) -> str:
    return hashlib.sha256(team.encode()).hexdigest()[:16]
