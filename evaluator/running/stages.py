"""The one sequence of a job's stages. An `Executor` carries each out on the machine that a place supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from evaluator.errors import Failed, Failure, Reason
from evaluator.hub import Hub
from evaluator.items import Answer
from evaluator.kinds import script_name
from evaluator.kinds.base import Collected, as_output
from evaluator.limits import MB
from evaluator.model_files import only_model
from evaluator.repos import Repo, check_submittable
from evaluator.running.job import Job, Outcome, Stage
from evaluator.running.report import Report, failure_from
from evaluator.running.workspace import TeamLock

# Gives the folder of the inputs that have this checksum.
FindInputs = Callable[[str], Path]
# A machine that shuts down signals every process, and the script may hear it before the runner does.
_SIGNAL_DELAY_SECONDS = 0.25


class Executor(ABC):
    """It serves one job. Each stage raises `Failed` if it does not succeed."""

    def __init__(self, job: Job, hub: Hub, inputs: FindInputs, report: Report) -> None:
        self.job, self.hub, self.inputs, self.report = job, hub, inputs, report

    @abstractmethod
    def team_folder(self) -> Path:
        """Where the team's preparation is kept on the runner. It is locked while the job uses it."""

    @abstractmethod
    def is_prepared(self) -> bool:
        """Whether an earlier job of the same preparation has left all that `answer` needs."""

    @abstractmethod
    def fetch(self) -> Collected | None:
        """Returns the answers, if the repo holds them in place of a script."""

    @abstractmethod
    def install(self) -> None: ...

    @abstractmethod
    def rehearse(self) -> Collected:
        """Returns the output for the sample, and leaves the job prepared."""

    @abstractmethod
    def answer(self) -> Collected:
        """Runs the script on the hidden rows, with no network."""

    def close(self) -> None:  # noqa: B027
        """Gives back whatever the job has held."""

    def describe_repo(self) -> Repo:
        job = self.job
        repo = self.hub.describe(job.repo_id, job.commit)
        if job.takes != "all":
            repo = only_model(repo, with_code=job.takes == "model and code")
        script = None if script_name(job.task) in job.own_files else script_name(job.task)
        check_submittable(repo, script=script, most_bytes=job.limits.repo_mb * MB, instead=job.answers_file)
        self.report.log.say(f"{job.repo_id} at {job.commit}: {len(repo.files):,} files")
        return repo

    def describe_shared_models(self) -> dict[str, Repo]:
        """By their listed IDs. One that the token cannot read is left out, since few scripts load each."""
        found = {}
        for repo_id in self.job.shared_models:
            earlier_commit = self.job.earlier.models.get(repo_id)
            with shared_model_failures(repo_id):
                try:
                    found[repo_id] = self.hub.describe(repo_id, earlier_commit)
                except Failed as error:
                    if error.failure.fault == "platform" or earlier_commit:
                        raise
                    self.report.log.say("This machine's token cannot read one of the shared models.")
        return found


def run_job(executor: Executor) -> tuple[Outcome, Collected | None]:
    """Never raises: the outcome has the failure, if there is one."""
    report = executor.report
    try:
        with closing(executor):
            output = _run_stages(executor)
    except Exception as error:
        failure = failure_from(error)
    else:
        return Outcome(progress=report.progress()), output
    if failure.fault == "participant" and report.stop.wait(_SIGNAL_DELAY_SECONDS):
        failure = Failure(reason=Reason.INTERRUPTED)
    # What the Hub says of the organizers' account is not for teams.
    is_hidden = report.stage == Stage.RUN or failure.holds_runner
    log = report.hidden_log if is_hidden else report.log
    log.say(failure.message)
    return Outcome(progress=report.progress(), failure=failure), None


def _run_stages(executor: Executor) -> Collected:
    report = executor.report
    with closing(TeamLock(executor.team_folder(), report.stop)) as lock:
        if not lock.share_if(executor.is_prepared):
            with report.in_stage(Stage.FETCH):
                ready_answers = executor.fetch()
            if ready_answers is not None:
                return ready_answers
            with report.in_stage(Stage.INSTALL):
                executor.install()
            with report.in_stage(Stage.REHEARSE), _blaming_an_outage(executor):
                sample_output = executor.rehearse()
            if not executor.job.hidden.checksum:
                return sample_output
            lock.share()
        with report.in_stage(Stage.RUN):
            return _answer(executor)


def _answer(executor: Executor) -> Collected:
    """Where a script fails on the changed rows, it has left them unanswered. That costs it no score."""
    job, report = executor.job, executor.report
    try:
        return executor.answer()
    except Failed as error:
        is_teams = error.failure.fault == "participant"
        if not (job.hidden.is_apart and is_teams) or report.stop.wait(_SIGNAL_DELAY_SECONDS):
            raise
        report.hidden_log.say(f"The changed rows count as unanswered. {error}")
        return as_output([Answer("")] * job.hidden.rows)


@contextmanager
def _blaming_an_outage(executor: Executor) -> Iterator[None]:
    try:
        yield
    except Failed as error:
        if error.failure.reason in (Reason.CRASHED, Reason.TIMEOUT):
            # This raises if the Hub is down, which may be what the script ran into.
            executor.hub.describe(executor.job.repo_id, executor.job.commit)
        raise


@contextmanager
def shared_model_failures(repo_id: str) -> Iterator[None]:
    try:
        yield
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        raise unreadable_shared_model(repo_id) from error


def unreadable_shared_model(repo_id: str) -> Failed:
    return Failed(
        Reason.PLATFORM_ERROR,
        f"The runner's token cannot read the shared model {repo_id}. Its account must accept that model's "
        "terms on the Hub.",
    )
