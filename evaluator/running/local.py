"""A job's stages on the runner's own machine, or with its scripts on the nodes of a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evaluator.base_environment import minor_version
from evaluator.errors import Failed, Reason, first_few
from evaluator.kinds import KINDS
from evaluator.kinds.base import Collected
from evaluator.kinds.explained import collect_repo_file
from evaluator.limits import MB
from evaluator.metrics import cautions
from evaluator.paths import write_whole
from evaluator.repos import Repo
from evaluator.running import snapshots
from evaluator.running.budget import KEPT, READY, mark_used
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.environments.installer import Installer
from evaluator.running.environments.pythons import release_date
from evaluator.running.environments.requirements import read_requirements
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.forecast import forecast
from evaluator.running.gpus import Gpu
from evaluator.running.hints import hint_for_crash, hint_for_install, own_path_warning
from evaluator.running.job import Job, Record
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.older_packages import changed_versions
from evaluator.running.report import Report
from evaluator.running.sandboxes.command import Pin
from evaluator.running.script import Cluster, Preparation, Rehearsal, Script
from evaluator.running.stages import Executor, FindInputs, shared_model_failures, unreadable_shared_model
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
        own_build = gpus[0].torch_build if gpus else TorchBuild()
        self._torch_build = TorchBuild(cluster.torch_backend) if cluster else own_build
        # A GPU that needs another build of torch needs another environment.
        self._preparation = f"{job.preparation} {self._torch_build.backend}"
        report.note(device=", ".join(gpu.name for gpu in gpus) or "CPU")

    @cached_property
    def team(self) -> Workspace:
        sandbox = self.machine.sandbox_for(self.job.repo_id)
        return Workspace(team_folder(self.machine.folder / sandbox.name, self.job.team), sandbox)

    @property
    def installer(self) -> Installer:
        report = self.report
        return Installer(self.machine.folder, self.team.sandbox, self._torch_build, report.log, report.stop)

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
        preparation = self.download()
        repo = preparation.pins[0].folder
        for name, text in job.own_files.items():
            write_whole(repo / name, text.encode())
        self._save(preparation)
        if not job.answers_file or not (repo / job.answers_file).is_file():
            return None
        self.report.log.say(f"The repo has {job.answers_file}, so no script is run.")
        with self.team.scratch() as scratch:
            decoder = SandboxedDecoder(scratch.root, self.team.sandbox, self.report.stop)
            return collect_repo_file(repo / job.answers_file, job.limits, decoder)

    def install(self) -> None:
        earlier = self.job.earlier
        self.install_tools()
        if earlier.packages:
            self.report.log.say("The versions that this commit had the first time are used.")
        try:
            installed = self._install(earlier.packages)
        except Failed as error:
            if error.failure.reason != Reason.INSTALL_FAILED:
                raise
            raise _with_hint(error, hint_for_install(self.report.log.text())) from None
        self.report.note(
            python=installed.python, packages=installed.packages, packages_as_of=earlier.packages_as_of
        )

    def install_tools(self) -> None:
        """Even which packages they use is for the organizers alone."""
        if self.job.tools:
            installer = replace(self.installer, log=self.report.hidden_log)
            environment = installer.for_tools(self.job.tools.requirements, self.job.allowed_hosts)
            self._save(self.preparation().model_copy(update={"tools_environment": environment}))

    def rehearse(self) -> Collected:
        job, report, kind = self.job, self.report, KINDS[self.job.kind]
        if warning := own_path_warning(self._script().source):
            report.warn(warning)
        sample = self.inputs(job.sample.checksum)
        rehearsal = self._rehearse(sample)
        report.note(models=rehearsal.models)
        if report.record.used_gpu is False and rehearsal.seconds > _WARN_OF_CPU_FROM_SECONDS:
            report.warn("The rehearsal did not use the GPU. Move the model and its inputs to cuda.")
        answers = kind.parse(rehearsal.output, rows=job.sample.rows, limits=job.limits)
        report.sample_replies = kind.replies_to_tell(answers)
        for caution in cautions(job.metrics, answers):
            report.warn(caution)
        # A commit that has been prepared before has shown all that a forecast could.
        if not job.earlier.python:
            for warning in forecast(self._script(), rehearsal, answers, sample):
                report.warn(warning)
        mark_ready(self.team.folder, self._preparation)
        return rehearsal.output

    def answer(self) -> Collected:
        script, inputs = self._script(), self.inputs(self.job.hidden.checksum)
        with self.machine.page_cache.exposed(script.shared_files):
            return script.run(inputs)

    def download(self) -> Preparation:
        """The team's repo, then the shared models. The organizers' token is used for nothing else."""
        job = self.job
        cache = self.team.folder / "repo"
        kept = self.team.folder / KEPT / str(job.task)
        kept_as = job.kept_as or job.commit
        if (kept / kept_as).exists():
            self.report.log.say(f"{job.repo_id} at {job.commit}, as it was kept from its first run")
            folder, committed_at = snapshots.bring_back(kept / kept_as, cache), None
        else:
            repo, most_bytes = self.describe_repo(), job.limits.repo_mb * MB
            folder = snapshots.download(self.hub, repo, cache, most_bytes=most_bytes, stop=self.report.stop)
            committed_at = repo.committed_at
        snapshots.keep(folder, kept, kept_as, wanted=job.keep)
        shared = [self._download_shared(name, model) for name, model in self.describe_shared_models().items()]
        return Preparation(pins=[Pin(job.repo_id, job.commit, folder), *shared], committed_at=committed_at)

    def preparation(self) -> Preparation:
        return Preparation.model_validate_json((self.team.folder / "preparation.json").read_bytes())

    def _save(self, preparation: Preparation) -> None:
        write_whole(self.team.folder / "preparation.json", preparation.model_dump_json().encode())

    def _script(self) -> Script:
        tools = self.job.tools
        return Script(
            job=self.job,
            team=self.team,
            preparation=self.preparation(),
            hub=self.hub,
            installer=self.installer,
            gpus=self.gpus,
            cluster=self._cluster,
            report=self.report,
            tools=self.inputs(tools.checksum) if tools and tools.checksum else self.machine.portals_tools,
        )

    def _install(self, versions: Mapping[str, str]) -> Record:
        preparation = self.preparation()
        built = self.installer.prepare(self.job, self.team, preparation.pins[0].folder, versions=versions)
        update = {"python": built.python, "base": built.base, "layer": built.layer, "installed": built.record}
        self._save(preparation.model_copy(update=update))
        return built.record

    def _rehearse(self, sample: Path) -> Rehearsal:
        try:
            return self._script().rehearse(sample)
        except Failed as error:
            if error.failure.reason != Reason.CRASHED:
                raise
            crash = error
        hint = hint_for_crash(self.report.log.text(), self.machine.folder)
        at_hand = {pin.repo_id.lower() for pin in self.preparation().pins}
        if hint.refused_model.lower() in {name.lower() for name in self.job.shared_models} - at_hand:
            raise unreadable_shared_model(hint.refused_model)
        # A commit that has been prepared before must keep its versions.
        # A script of ours needs today's.
        if hint.may_be_of_packages and not self.job.earlier.python and not self.job.own_files:
            try:
                rehearsal = self._rehearse_as_of_commit(sample)
            except Failed as error:
                if error.failure.fault == "platform":
                    raise
                self.report.log.say(f"That did not help, so the first failure stands. {error}")
            else:
                if rehearsal:
                    return rehearsal
        raise _with_hint(crash, hint.text)

    def _rehearse_as_of_commit(self, sample: Path) -> Rehearsal | None:
        """None if the packages of the commit's day would be no different."""
        preparation, log = self.preparation(), self.report.log
        instant, first, repo = preparation.committed_at, preparation.installed, preparation.pins[0].folder
        # Packages from before this Python have no wheels for it.
        if instant is None or instant.date() < release_date(minor_version(first.python)):
            return None
        try:
            versions = self.installer.versions_as_of(instant, self.job, self.team, repo, first)
        except Failed as error:
            if error.failure.reason == Reason.INTERRUPTED:
                raise
            return None
        changes = changed_versions(first.packages, versions, read_requirements(repo, Log(1024)).names)
        if not changes:
            return None
        day = instant.date()
        log.say(
            f"Trying once more, with the packages as of the commit's date, {day}: {first_few(changes, 20)}."
        )
        installed = self._install(versions)
        rehearsal = self._script().rehearse(sample)
        self.report.note(packages=installed.packages, packages_as_of=day)
        self.report.warn(
            f"The script crashed with today's packages, and runs with those of its commit's date, {day}. "
            "Pin those versions in requirements.txt, or a later commit will get newer ones."
        )
        return rehearsal

    def _download_shared(self, repo_id: str, repo: Repo) -> Pin:
        stop, folder = self.report.stop, self.machine.folder / "shared" / repo.commit
        with shared_model_failures(repo_id), locked(folder, stop) as cache:
            mark_used(cache)
            if not (cache / READY).exists():
                snapshots.download(self.hub, repo, cache, most_bytes=_SHARED_MODEL_BYTES, stop=stop)
                (cache / READY).touch()
        return Pin(repo_id, repo.commit, cache / "snapshot")


def _with_hint(error: Failed, hint: str) -> Failed:
    return Failed(error.failure.reason, f"{error.failure.detail} {hint}".strip())
