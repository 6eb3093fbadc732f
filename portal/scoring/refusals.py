"""Answers on which a judge gives no verdict. An organizer rates them in its place."""

from dataclasses import dataclass
from typing import Any

from evaluator.errors import InputError, Reason
from evaluator.metrics.judging.judge import Judge
from evaluator.metrics.judging.verdicts import Scale
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.runs.steps import stop_waiting
from portal.scoring.folders import keep_verdicts

_MOST_LISTED = 50


@dataclass(frozen=True)
class RefusedAnswer:
    task: int
    metric: str
    # Names the answer, whichever teams have given it.
    id: str
    row: str
    # What the judge was sent.
    entry: dict[str, Any]
    cause: str
    scale: Scale


def refused_answers(portal: Portal, actor: Actor) -> list[RefusedAnswer]:
    actor.require_organizer()
    refused = [
        RefusedAnswer(
            task=task.number,
            metric=variant.name,
            id=key,
            row=refusal["row"],
            entry=refusal["entry"],
            cause=refusal["cause"],
            scale=judge.scale,
        )
        for task in portal.challenge.ready_tasks
        for variant, judge in task.variants(Judge)
        for key, refusal in judge.unrated(portal.files.folder).items()
    ]
    return refused[:_MOST_LISTED]


def rate_answer(portal: Portal, actor: Actor, task: int, *, metric: str, answer: str, score: int) -> None:
    """The rating counts as the judge's verdict, for every team that gives this answer."""
    with organizing(portal, actor, "answer rated for a judge") as action:
        judges = {variant.name: judge for variant, judge in portal.task(task).variants(Judge)}
        if metric not in judges:
            raise InputError(f"Task {task} has no judge named {metric[:60]!r}.")
        row = judges[metric].rate(portal.files.folder, answer, score)
        action.detail = f"task {task}, {metric}, row {row}: {score}"
        stop_waiting(action.session, [Reason.METRIC_FAILED])
    keep_verdicts(portal)
    portal.signals.output_stored.send()
