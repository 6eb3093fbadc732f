"""The whole challenge as tables, in one zip file."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import astuple, fields
from datetime import datetime

from sqlalchemy import ColumnElement, Select, or_, select, true
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.items import Split
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import AuditLine, audit_log, note_reading
from portal.accounts.registration import Registrant, registrants
from portal.context import Portal
from portal.exports.predictions import item_values
from portal.leaderboard.columns import all_rows
from portal.leaderboard.entries import final_entries
from portal.leaderboard.model import Leaderboard, board_of, scored_entries
from portal.leaderboard.releases import stored_releases
from portal.store.tables import Run, Score, Submission, Team
from portal.submissions.team_decisions import TeamView, all_teams

_Table = tuple[list[str], Sequence[Sequence[object]]]


def export(portal: Portal, actor: Actor, *, sealed: bool = False) -> bytes:
    """An export gets passed around, so it has unreleased private scores only when they are asked for."""
    note_reading(portal, actor, "export", "with sealed scores" if sealed else "")
    tables: dict[str, _Table] = {
        name: ([field.name for field in fields(kind)], [astuple(view) for view in views])
        for name, kind, views in (
            ("teams", TeamView, all_teams(portal, actor)),
            ("registrations", Registrant, registrants(portal, actor)),
            ("audit_log", AuditLine, audit_log(portal, actor)[::-1]),
        )
    }
    with portal.database.reading() as session:
        leaderboards = [
            _board(portal, session, actor, task, sealed=sealed) for task in portal.challenge.ready_tasks
        ]
        released = [r.run for board in leaderboards if board.split == Split.PRIVATE for r in all_rows(board)]
        for name, query in _queries(true() if sealed else Score.run_id.in_(released)).items():
            result = session.execute(query)
            tables[name] = list(result.keys()), result.all()
    cases = (
        (f"Task {board.task}, {board.split}", item.key, row.team, value, item.unit)
        for board in leaderboards
        for row in board.rows
        for item, value in item_values(portal, portal.task(board.task), board.split, row.run or 0)
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (header, rows) in tables.items():
            records = [dict(zip(header, row, strict=True)) for row in rows]
            archive.writestr(f"{name}.json", json.dumps(records, default=datetime.isoformat, indent=1))
            archive.writestr(f"{name}.csv", as_csv(header, (map(_cell, row) for row in rows)))
        archive.writestr("cases.csv", as_csv(["task", "case", "algorithm", "value", "cluster"], cases))
    return buffer.getvalue()


def _queries(is_unsealed: ColumnElement[bool]) -> dict[str, Select[*tuple[object, ...]]]:
    team = Team.name.label("team")
    return {
        "submissions": select(team, *Submission.__table__.c)
        .join_from(Submission, Team)
        .order_by(Submission.id),
        "runs": select(
            *(Run.id, Run.submission_id, Run.created_at, Run.finished_at, Run.state, Run.stage, Run.reason),
            *(Run.fault, Run.paid_by, Run.runner, Run.flags, Run.record),
        ).order_by(Run.id),
        "scores": select(team, Submission.task, *Score.__table__.c)
        .join_from(Score, Submission)
        .join(Team)
        .where(or_(Score.split == Split.PUBLIC, is_unsealed))
        .order_by(Score.submission_id),
    }


def _board(portal: Portal, session: Session, actor: Actor, task: Task, *, sealed: bool) -> Leaderboard:
    """The final ranking as it would be, or else the latest release, or else the public board."""
    split, only = Split.PUBLIC, None
    if sealed and portal.challenge.items(task.number, Split(task.final_split)):
        split, only = Split(task.final_split), final_entries(portal, session, task)
    elif releases := stored_releases(session, task.number):
        return releases[-1].board
    return board_of(portal, task, split, scored_entries(portal, session, actor, task, split, only=only))


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return value.isoformat() if isinstance(value, datetime) else value
