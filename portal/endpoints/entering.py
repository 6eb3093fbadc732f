"""Adding an endpoint, and keeping its budget. Only organizers do."""

import hashlib
import tempfile
import threading
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import Field
from sqlalchemy import func, select

from evaluator.answering.settings import Asking
from evaluator.challenge.config import Task
from evaluator.challenge.inputs import plan_sample
from evaluator.challenge.tracks import NOTHING
from evaluator.errors import CostsMoney, InputError
from evaluator.inference.endpoint import EndpointModel
from evaluator.inference.spending import PassingJournal, Spending
from evaluator.items import Split
from evaluator.running.tools.rounds import Rounds
from evaluator.running.tools.trajectory import TrajectoryWriter
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line, organizing
from portal.api_types import Receipt
from portal.context import Portal
from portal.endpoints.asking import InputFolder
from portal.endpoints.settings import EndpointSettings
from portal.entrants.endpoint import ApiEndpoint
from portal.entrants.facts import ModelFacts, Training, with_asking
from portal.runs.steps import new_run, try_now
from portal.store.tables import PaidCompletion, StepKind, StepState, Submission
from portal.submissions.admission import Admission
from portal.submissions.choices import has_failed
from portal.submissions.intake import how_to_restore, same_commit

_ESTIMATE_SECONDS = 120


class NewEndpoint(EndpointSettings):
    name: str = Field(min_length=1, max_length=50, description="On the board")
    may_get_public: bool = Field(False, description="The public split's images and questions leave the site")
    training: Training = "zero-shot"
    accepts_cost: bool = Field(
        False, description="Without it the cost is estimated, and told with status 409 and the reason costs"
    )


@dataclass(frozen=True)
class EnteredEndpoint:
    submission: int
    name: str
    settings: EndpointSettings
    spent_usd: float
    refusals: int
    is_held: bool


def add_endpoint(portal: Portal, actor: Actor, number: int, new: NewEndpoint) -> Receipt:
    name = f"{new.name} (API)"
    admission = Admission(portal, actor, number, portal.now(), baseline=name)
    admission.check()
    task = portal.task(number)
    with portal.database.reading() as session:
        rows = _rows_to_send(portal, task, admission.phase(session), new)
    new.endpoint()
    if not new.accepts_cost:
        raise CostsMoney(_estimate(portal, task, new, rows))
    # What answers at an address changes over time, so each day's entry is another.
    address = f"{new.url} {new.model} {new.key_variable} {new.may_get_private} {admission.at.date()}"
    with portal.database.transaction() as session:
        submission = admission.submission(session, source=ApiEndpoint.source, repo_id=name)
        identity = with_asking(
            hashlib.sha256(f"{address} {submission.phase}".encode()).hexdigest()[:40], task
        )
        submission = same_commit(session, submission, identity) or submission
        is_new_run = has_failed(submission)
        if is_new_run:
            submission.commit, submission.model = (
                identity,
                asdict(ModelFacts(access="api", training=new.training)),
            )
            settings = new.model_dump(include=set(EndpointSettings.model_fields))
            submission.settings = settings | {"asking": task.asking.model_dump(mode="json")}
            admission.add_run(session, submission, new_run(StepKind.PREPARE))
            add_line(
                portal, session, actor, "rows sent to an endpoint", f"{' and '.join(rows)}, to {new.url}"
            )
        elif submission.is_withdrawn:
            raise InputError(how_to_restore(submission))
    portal.signals.run_queued.send()
    return Receipt(submission.id, name, None, is_new_run)


def entered_endpoints(portal: Portal, actor: Actor, task: int) -> list[EnteredEndpoint]:
    actor.require_organizer()
    spent = select(func.sum(PaidCompletion.usd)).where(PaidCompletion.submission_id == Submission.id)
    own = select(Submission, spent.scalar_subquery()).filter_by(task=task, source=ApiEndpoint.source)
    with portal.database.reading() as session:
        return [
            EnteredEndpoint(
                submission=submission.id,
                name=str(submission.repo_id),
                settings=EndpointSettings(**submission.settings),
                spent_usd=spent_usd or 0,
                refusals=submission.runs[-1].record.get("refusals", 0),
                is_held=any(step.state == StepState.HELD for step in submission.runs[-1].steps),
            )
            for submission, spent_usd in session.execute(own.order_by(Submission.id.desc()))
        ]


def set_budget(portal: Portal, actor: Actor, number: int, budget_usd: float) -> None:
    """A run that was held goes on. One that is at work keeps to the budget with which its step began."""
    with organizing(portal, actor, "budget set") as action:
        submission = action.session.get(Submission, number)
        if submission is None or submission.source != ApiEndpoint.source:
            raise InputError(f"Submission {number} is not an endpoint.")
        if any(EndpointSettings(**submission.settings).price) and not budget_usd:
            raise InputError("An endpoint with a price needs a budget. To stop it, cancel its run.")
        before = submission.settings["budget_usd"]
        action.detail = f"submission {number}: from ${before:,.2f} to ${budget_usd:,.2f}"
        submission.settings = submission.settings | {"budget_usd": budget_usd}
        for step in submission.runs[-1].steps:
            if step.state == StepState.HELD:
                try_now(step)
    portal.signals.run_queued.send()


def _rows_to_send(portal: Portal, task: Task, phase: str, new: NewEndpoint) -> dict[Split, int]:
    task.require_models()
    if not task.runs_jobs:
        raise InputError(f"Task {task.number} takes only files. Let it take repos too, under Set-up.")
    if not new.may_get_public:
        raise InputError(
            "An endpoint is scored on the public split, so you must allow that to be sent to it."
        )
    test_sets = {own.id.split: own for own in portal.challenge.test_sets(task.number, phase)}
    if not new.may_get_private:
        if Split.PRIVATE in test_sets and task.private_run == "with_public":
            raise InputError(
                "Every run of this task has the private rows too, so they must be allowed as well."
            )
        test_sets.pop(Split.PRIVATE, None)
    portal.challenge.require_media(
        (name for own in test_sets.values() for item in own.items for name in task.given(item).media),
        otherwise=". The portal asks an endpoint itself, so it needs the hidden images",
    )
    return {
        split: len(own.items) + len(own.reliance.control_items) + len(own.changed_rows)
        for split, own in test_sets.items()
    }


def _estimate(portal: Portal, task: Task, new: NewEndpoint, rows: dict[Split, int]) -> str:
    """From a few of the sample's questions, which are published."""
    asking, endpoint = Asking(**task.asking.model_dump()), replace(new.endpoint(), seconds=_ESTIMATE_SECONDS)
    with ExitStack() as stack:
        cache, chat = (
            stack.enter_context(tempfile.TemporaryDirectory()),
            stack.enter_context(endpoint.connected()),
        )
        sample = InputFolder(plan_sample(portal.challenge, task, Path(cache)).lay_out(), asking)
        journal = PassingJournal()
        spending = Spending(new.price, new.budget_usd, journal)
        rounds = None
        if tools := portal.sample_tools.get(task.number):
            unkept = stack.enter_context(closing(TrajectoryWriter(Path(cache, "trajectory.zip"))))
            rounds = Rounds(tools, range(len(sample.questions)), task.tool_steps, unkept)
        model = EndpointModel(chat, asking, journal, spending, threading.Event(), rounds)
        usd = sum(rows.values()) * model.usd_a_row(sample.questions, sample.show)
    sent = " and ".join(f"{count:,} {split}" for split, count in rows.items())
    parts = {"their images": task.gives != NOTHING, "what the tools return for them": bool(task.tools)}
    shown = " and ".join(part for part, is_sent in parts.items() if is_sent)
    message = f"The endpoint answers. It will be sent {sent} rows with {shown}."
    if any(new.price):
        message += f" That will cost about ${usd:,.2f}, and the budget is ${new.budget_usd:,.2f}."
    return message
