"""Submissions as their team, or an organizer, may see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, joinedload, selectinload

from evaluator.errors import Failure, NotAllowed, Reason
from evaluator.running.job import Record, Stage
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.queue.order import waiting_in_turn
from portal.results.visibility import DECIMALS, rounded_run_time, visible_scores
from portal.store.files import log_key
from portal.store.tables import Run, Score, State, Submission

_MOST_LISTED = 100


@dataclass(frozen=True)
class RunView:
    id: int
    state: State
    stage: Stage
    queue_position: int | None
    reason: str | None
    fault: str | None
    message: str
    warnings: tuple[str, ...]
    record: Record

    @property
    def is_open(self) -> bool:
        return self.state not in (State.SCORED, State.FAILED)


@dataclass(frozen=True)
class SubmissionView:
    id: int
    team: str
    task: int
    source: str
    repo_id: str | None
    file_name: str | None
    commit: str | None
    accepted_at: datetime
    # Split, then metric.
    scores: dict[str, dict[str, float]]
    # The latest comes last.
    runs: tuple[RunView, ...]


def own_submissions(portal: Portal, actor: Actor) -> list[SubmissionView]:
    actor.require_user()
    return _views(portal, actor, select(Submission).where(Submission.team_id == actor.team_id))


def all_submissions(portal: Portal, actor: Actor) -> list[SubmissionView]:
    actor.require_organizer()
    return _views(portal, actor, select(Submission))


def one_submission(portal: Portal, actor: Actor, submission: int) -> SubmissionView:
    with portal.database.reading() as session:
        _require_access(actor, session.get(Submission, submission))
    return _views(portal, actor, select(Submission).where(Submission.id == submission))[0]


def run_log(portal: Portal, actor: Actor, run: int, *, hidden: bool = False) -> str:
    if hidden:
        actor.require_organizer()
    with portal.database.reading() as session:
        found = session.get(Run, run)
        _require_access(actor, found.submission if found else None)
    return portal.files.text(log_key(run, hidden=hidden))


def _require_access(actor: Actor, entry: Submission | None) -> None:
    actor.require_user()
    if entry is None or not (actor.is_organizer or entry.team_id == actor.team_id):
        raise NotAllowed("Your team has no such submission.")


def _views(portal: Portal, actor: Actor, query: Select[Submission]) -> list[SubmissionView]:
    query = query.options(joinedload(Submission.team), selectinload(Submission.runs))
    with portal.database.reading() as session:
        entries = session.scalars(query.order_by(Submission.id.desc()).limit(_MOST_LISTED)).all()
        scores = _scores(session, actor, entries)
        is_waiting = any(run.state == State.QUEUED for entry in entries for run in entry.runs)
        waiting = waiting_in_turn(session) if is_waiting else []
    positions = {entry.run: position for position, entry in enumerate(waiting, start=1)}
    return [
        SubmissionView(
            id=entry.id,
            team=entry.team.name,
            task=entry.task,
            source=entry.source,
            repo_id=entry.repo_id,
            file_name=entry.file_name,
            commit=entry.commit,
            accepted_at=entry.accepted_at,
            scores=scores.get(entry.id, {}),
            runs=tuple(_run_view(actor, run, positions.get(run.id)) for run in entry.runs),
        )
        for entry in entries
    ]


def _scores(
    session: Session, actor: Actor, entries: Sequence[Submission]
) -> dict[int, dict[str, dict[str, float]]]:
    query = select(Score.submission_id, Score.split, Score.metric, Score.value).where(
        visible_scores(actor), Score.submission_id.in_([entry.id for entry in entries])
    )
    scores: dict[int, dict[str, dict[str, float]]] = {}
    for submission, split, metric, value in session.execute(query):
        scores.setdefault(submission, {}).setdefault(split, {})[metric] = round(value, DECIMALS)
    return scores


def _run_view(actor: Actor, run: Run, position: int | None) -> RunView:
    record, detail = Record.model_validate(run.record), run.detail
    if actor.is_organizer:
        detail = detail or run.hidden_detail
    else:
        seconds = {
            stage: rounded_run_time(time) if stage == Stage.RUN else time
            for stage, time in record.seconds.items()
            if stage != Stage.SCORE
        }
        record = record.model_copy(update={"seconds": seconds})
    return RunView(
        id=run.id,
        state=State(run.state),
        stage=Stage(run.stage),
        queue_position=position,
        reason=run.reason,
        fault=run.fault,
        message=Failure(reason=Reason(run.reason), detail=detail).message if run.reason else "",
        warnings=tuple(run.warnings),
        record=record,
    )
