"""Takes an endpoint's steps in the portal's own process, so that its key goes to no runner."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

from sqlalchemy import select

from evaluator.answering.questions import Question, files_of, question_of
from evaluator.answering.scans import Pictures, load_scans
from evaluator.answering.settings import Asking
from evaluator.chat import Completion
from evaluator.errors import Failed, Reason
from evaluator.inference.endpoint import EndpointModel, Reply, few_of
from evaluator.inference.spending import Spending
from evaluator.items import Answer
from evaluator.kinds.base import Collected, as_output
from evaluator.running import usage
from evaluator.running.job import Inputs, Job
from evaluator.running.machine import Machine
from evaluator.running.places.base import Offer, Place, numbered_slots
from evaluator.running.report import Report
from evaluator.running.stages import Executor, FindInputs
from evaluator.running.tools.companion import Companion
from evaluator.running.tools.process import ToolSetup
from evaluator.running.tools.rounds import Rounds
from evaluator.running.tools.setting_up import install_tools, sandbox_for_tools
from evaluator.running.trial import read_rows
from portal.context import Portal
from portal.endpoints.settings import EndpointSettings
from portal.store.tables import PaidCompletion, Submission, Team

_ENDPOINTS_AT_ONCE = 3


class InputFolder:
    """The questions of a script's inputs, as the task asks them."""

    def __init__(self, folder: Path, asking: Asking) -> None:
        self._folder, self._window = folder, asking.window
        self.questions = [question_of(row, asking, files_of(row, asking)) for row in read_rows(folder)]

    def show(self, names: Sequence[str]) -> Pictures:
        return load_scans([self._folder / name for name in names], self._window)


class Endpoints(Place):
    def __init__(self, portal: Portal, machine: Machine) -> None:
        self._portal, self._machine = portal, machine

    def offer(self, taken: Collection[str]) -> Offer:
        return Offer(numbered_slots(_ENDPOINTS_AT_ONCE, taken))

    def executor(self, job: Job, slots: Sequence[str], inputs: FindInputs, report: Report) -> Executor:
        return _EndpointExecutor(self._portal, self._machine, job, inputs, report)


class _EndpointExecutor(Executor):
    def __init__(
        self, portal: Portal, machine: Machine, job: Job, inputs: FindInputs, report: Report
    ) -> None:
        super().__init__(job, portal.hub, inputs, report)
        self._portal, self._machine = portal, machine

    def team_folder(self) -> Path:
        return self._machine.folder / "endpoints" / self.job.team

    def is_prepared(self) -> bool:
        """A rehearsal that has been paid for costs nothing the second time."""
        return False

    def fetch(self) -> None:
        """There is nothing to fetch."""

    def install(self) -> None:
        """There is nothing to install."""

    def rehearse(self) -> Collected:
        with self._tools(self.job.sample) as rounds, self._model(rounds) as (model, asking):
            sample = InputFolder(self.inputs(self.job.sample.checksum), asking)
            questions = few_of(sample.questions)
            replies = _all_replies(model, questions, sample)
        self.report.log.say(f"The endpoint has answered {len(questions)} of the sample's questions.")
        return self._output(questions, replies)

    def answer(self) -> Collected:
        try:
            with self._tools(self.job.hidden) as rounds, self._model(rounds) as (model, asking):
                hidden = InputFolder(self.inputs(self.job.hidden.checksum), asking)
                replies = _all_replies(model, hidden.questions, hidden)
        except Failed as error:
            # After the status come the endpoint's own words, which may quote a hidden row.
            raise Failed(error.failure.reason, error.failure.detail.partition(": ")[0]) from None
        self.report.note(
            api_versions=tuple(sorted({reply.version for reply in replies} - {""})),
            refusals=sum(reply.is_refusal for reply in replies),
            api_tokens=tuple(map(sum, zip(*(reply.tokens for reply in replies), strict=True))),
            api_usd=sum(reply.usd for reply in replies),
        )
        return self._output(hidden.questions, replies)

    def _output(self, questions: Sequence[Question], replies: Sequence[Reply]) -> bytes:
        most, pairs = self.job.limits.answer_characters, zip(questions, replies, strict=True)
        return as_output([Answer(question.answer(reply.text)[:most]) for question, reply in pairs])

    @contextmanager
    def _tools(self, rows: Inputs) -> Iterator[Rounds | None]:
        job, report = self.job, self.report
        if job.tools is None:
            yield None
            return
        setup = ToolSetup(
            folder=self.inputs(job.tools.checksum),
            file=job.tools.file,
            environment=install_tools(self._machine, job.tools, job.allowed_hosts, report.stop),
            inputs=self.inputs(rows.checksum),
            image_ids=rows.image_ids,
            limits=job.limits,
        )
        companion = Companion(setup, range(rows.rows), job.tools.steps, self.team_folder() / uuid4().hex)
        try:
            with companion.rounds(sandbox_for_tools(self._machine), math.inf) as rounds:
                yield rounds
        finally:
            report.hidden_log.write(companion.log())
            if rows is job.sample:
                report.trajectory = companion.trajectory()
            else:
                report.hidden_trajectory = companion.trajectory()
            usage.remove(companion.folder)

    @contextmanager
    def _model(self, rounds: Rounds | None) -> Iterator[tuple[EndpointModel, Asking]]:
        own = select(Submission).filter_by(commit=self.job.commit, task=self.job.task).join(Team)
        with self._portal.database.reading() as session:
            submission = session.scalar(own.where(Team.cache_key == self.job.team))
        if submission is None:
            raise Failed(Reason.PLATFORM_ERROR, "Its submission is gone.")
        settings, asking = EndpointSettings(**submission.settings), Asking(**submission.settings["asking"])
        journal = _StoredJournal(self._portal, submission.id)
        spending = Spending(settings.price, settings.budget_usd, journal)
        with settings.endpoint().connected() as chat:
            yield EndpointModel(chat, asking, journal, spending, self.report.stop, rounds), asking


class _StoredJournal:
    def __init__(self, portal: Portal, submission: int) -> None:
        self._portal, self._submission = portal, submission
        with portal.database.reading() as session:
            paid = session.scalars(select(PaidCompletion).filter_by(submission_id=submission)).all()
        self.completions = {row.key: Completion(**row.completion) for row in paid}
        self.spent_usd = sum(row.usd for row in paid)

    def put(self, key: str, completion: Completion, usd: float) -> None:
        with self._portal.database.transaction() as session:
            # Two scans can look the same, and then be asked at the same moment.
            earlier = session.get(PaidCompletion, (self._submission, key))
            usd += earlier.usd if earlier else 0
            session.merge(
                PaidCompletion(
                    submission_id=self._submission, key=key, completion=asdict(completion), usd=usd
                )
            )
        self.completions[key] = completion


def _all_replies(model: EndpointModel, questions: Sequence[Question], folder: InputFolder) -> list[Reply]:
    replies: dict[int, Reply] = {}
    for batch in model.replies(questions, folder.show):
        replies |= batch
    return [replies[position] for position in range(len(questions))]
