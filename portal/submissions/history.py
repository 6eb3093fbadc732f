"""Submissions as their team, or an organizer, may see them."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session, joinedload, selectinload

from evaluator.errors import Failure, NotAllowed, Reason
from evaluator.items import Split
from evaluator.running.job import Record, Stage
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.api_types import RunView, SubmissionView
from portal.context import Portal
from portal.entrants import entrant_of
from portal.runs.summary import costs, steps_of
from portal.runs.turns import in_turn
from portal.store.editions import LIVE
from portal.store.files import hidden_log_key, log_key
from portal.store.tables import Purpose, Run, State, Step, StepKind, StepState, Submission, Team, User
from portal.submissions.blanks import blanks_of_files
from portal.submissions.changes import NO_SUCH_SUBMISSION, accessible
from portal.submissions.choices import CHOICE_FAILED, CHOICE_WAITS, has_failed, is_scored
from portal.submissions.final_pause import PAUSE, is_paused_for_final_runs
from portal.submissions.flags import flags_of, is_flagged
from portal.submissions.quotas import is_failed_rehearsal
from portal.submissions.visibility import DECIMALS, rounded_run_time, visible_runs, visible_scores

MOST_LISTED = 100
MOST_FOUND = 50
_RECENT = timedelta(hours=1)


def own_submissions(portal: Portal, actor: Actor, *, before: int | None = None) -> list[SubmissionView]:
    actor.require_user()
    own = select(Submission).where(Submission.team_id == actor.team_id)
    return _views(portal, actor, own.where(Submission.id < before) if before else own)


def recent_submission(portal: Portal, actor: Actor) -> SubmissionView | None:
    """The team's submission whose run came last, until an hour after that run has ended."""
    actor.require_user()
    runs = (
        select(Run)
        .join(Submission)
        .where(Submission.team_id == actor.team_id, Run.purpose != Purpose.PRIVATE)
    )
    with portal.database.reading() as session:
        run = session.scalar(runs.order_by(Run.id.desc()).limit(1))
    if run is None or (run.finished_at and run.finished_at < portal.now() - _RECENT):
        return None
    return one_submission(portal, actor, run.submission_id)


def all_submissions(portal: Portal, actor: Actor, search: str = "") -> list[SubmissionView]:
    """Each word of `search` is a number, a state or reason, `flagged`, `held`, or in a name or commit."""
    actor.require_organizer()
    query = select(Submission).join(Team)
    for word in search.lower().split()[:10]:
        runs = select(Run.submission_id).where(or_(Run.state == word, Run.reason == word))
        if word == "flagged":
            query = query.where(is_flagged())
        elif word == "held":
            query = query.where(Submission.runs.any(Run.steps.any(Step.state == StepState.HELD)))
        elif word.isdecimal() and len(word) < 7:
            query = query.where(Submission.id == int(word))
        else:
            texts = (Team.name, Submission.repo_id, Submission.file_name, Submission.commit, Submission.phase)
            query = query.where(
                or_(Submission.id.in_(runs), *(t.icontains(word, autoescape=True) for t in texts))
            )
    return _views(portal, actor, query, MOST_FOUND)


def one_submission(portal: Portal, actor: Actor, submission: int) -> SubmissionView:
    with portal.database.reading() as session:
        accessible(session, actor, submission)
    return _views(portal, actor, select(Submission).where(Submission.id == submission))[0]


def visible_run(session: Session, actor: Actor, run_id: int) -> Run:
    run = session.get(Run, run_id)
    submission = accessible(session, actor, run.submission_id if run else 0)
    if run is None or run not in visible_runs(actor, submission):
        raise NotAllowed(NO_SUCH_SUBMISSION)
    return run


def run_log(portal: Portal, actor: Actor, run_id: int, *, hidden: bool = False) -> str:
    with portal.database.reading() as session:
        shards = len(steps_of(visible_run(session, actor, run_id), StepKind.ANSWER))
    if not hidden:
        return portal.files.text(log_key(run_id))
    note_reading(portal, actor, "hidden log read", f"run {run_id}")
    if shards < 2:
        return portal.files.text(hidden_log_key(run_id, 0))
    logs = {shard: portal.files.text(hidden_log_key(run_id, shard)) for shard in range(shards)}
    return "".join(
        f"[medvqa] --- shard {shard + 1} of {shards} ---\n{log}" for shard, log in logs.items() if log
    )


def _views(
    portal: Portal, actor: Actor, query: Select[Submission], most: int = MOST_LISTED
) -> list[SubmissionView]:
    query = query.options(joinedload(Submission.team), selectinload(Submission.runs))
    with portal.database.reading() as session:
        entries = session.scalars(query.order_by(Submission.id.desc()).limit(most)).all()
        scores = visible_scores(portal, session, actor, [submission.id for submission in entries])
        flags = flags_of(session, entries) if actor.is_organizer else {}
        positions = _queue_positions(session, actor, entries)
        warnings = _warnings(portal, session, entries)
        senders = select(User).where(User.id.in_({submission.user_id for submission in entries}))
        names: dict[int | None, str] = {user.id: user.name for user in session.scalars(senders)}
    return [
        SubmissionView(
            id=submission.id,
            team=submission.team.name,
            task=submission.task,
            phase=submission.phase,
            source=submission.source,
            name=entrant_of(submission.source).name(submission),
            repo_id=submission.repo_id,
            file_name=submission.file_name,
            commit=entrant_of(submission.source).public_commit(submission.commit)
            if submission.repo_id
            else submission.commit,
            training=submission.model.get("training"),
            accepted_at=submission.accepted_at,
            submitted_by=names.get(submission.user_id, ""),
            method=submission.method,
            label=submission.label,
            is_final=submission.is_final and not has_failed(submission),
            is_withdrawn=submission.is_withdrawn,
            scores={
                split: {metric: round(value, DECIMALS) for metric, value in score.score.by_metric.items()}
                for split, score in scores.get(submission.id, {}).items()
            },
            is_outdated=any(
                score.is_outdated
                for split, score in scores.get(submission.id, {}).items()
                if split == Split.PUBLIC
            ),
            runs=tuple(
                _run_view(actor, run, positions.get(run.id), warnings.get(run.id, []))
                for run in visible_runs(actor, submission)
            ),
            flags=tuple(flags.get(submission.id, ())),
        )
        for submission in entries
    ]


def _queue_positions(session: Session, actor: Actor, entries: Sequence[Submission]) -> dict[int, int]:
    """By run. A team that saw the final runs leave the queue could time them."""
    if not any(run.state == State.QUEUED for submission in entries for run in submission.runs):
        return {}
    is_queued = Run.state == State.QUEUED
    waiting = in_turn(
        session, is_queued if actor.is_organizer else is_queued & (Run.purpose != Purpose.PRIVATE)
    )
    return {turn.run: position for position, turn in enumerate(waiting, start=1)}


def _warnings(portal: Portal, session: Session, entries: Sequence[Submission]) -> dict[int, list[str]]:
    """Warnings that can change, and so are not stored. By the last run that each submission's team sees."""
    challenge, is_listed = portal.challenge, Submission.id.in_([submission.id for submission in entries])
    blanks = blanks_of_files(challenge, session, is_listed, states=LIVE)
    queued = select(Submission.id).join(Run).where(is_listed, Run.state == State.QUEUED)
    paused = set(session.scalars(queued.where(is_paused_for_final_runs(portal, session))))
    private_ranks = {task.number for task in challenge.config.tasks if task.final_split == "private"}
    warnings = {}
    for submission in entries:
        texts = []
        if submission.id in blanks:
            texts.append(blanks[submission.id].warning(private_ranks=submission.task in private_ranks))
        if submission.is_final and not is_scored(submission):
            texts.append(CHOICE_FAILED if has_failed(submission) else CHOICE_WAITS)
        if submission.id in paused:
            texts.append(PAUSE)
        for run in [run for run in submission.runs if run.purpose != Purpose.PRIVATE][-1:]:
            warnings[run.id] = texts
    return warnings


def _run_view(actor: Actor, run: Run, position: int | None, warnings: Sequence[str]) -> RunView:
    record, detail = Record.model_validate(run.record), run.detail
    if actor.is_organizer:
        detail = run.hidden_detail or detail
    else:
        seconds = {
            stage: rounded_run_time(time) if stage == Stage.RUN else time
            for stage, time in record.seconds.items()
            if stage != Stage.SCORE
        }
        record = record.model_copy(
            update={"seconds": seconds, "cost_usd": None, "api_tokens": (0, 0), "api_usd": 0.0}
        )
    return RunView(
        id=run.id,
        purpose=Purpose(run.purpose),
        state=State(run.state),
        stage=Stage(run.stage),
        queue_position=position,
        reason=run.reason,
        fault=run.fault,
        message=Failure(reason=Reason(run.reason), detail=detail).message if run.reason else "",
        warnings=(*run.warnings, *warnings),
        record=record,
        uses_quota=costs(run),
        is_failed_rehearsal=is_failed_rehearsal(run),
        percent_answered=run.percent_answered,
    )
