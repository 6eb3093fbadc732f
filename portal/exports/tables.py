"""The whole challenge as tables, in one zip file."""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields, replace
from datetime import datetime
from math import isnan

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.reliance.measure import Reliance
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import AuditLine, audit_log, note_reading
from portal.accounts.registration import Registrant, registrants
from portal.context import Portal
from portal.exports.cards import card_tables
from portal.exports.leaderboard_csv import RELIANCE_COLUMNS, reliance_cells
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.ratings import published_ratings
from portal.leaderboard.snapshots import Snapshot
from portal.scoring.statistics import item_values, keys_and_cases
from portal.store.tables import Agreement, Run, Submission, Team
from portal.submissions.rounds import rounds_of
from portal.submissions.team_decisions import TeamView, all_teams
from portal.submissions.visibility import visible_scores

_Cells = Sequence[object]
_SCORES = (
    "team task submission_id split metric run_id value by_group references_checksum phase is_outdated release"
)
_RELIANCE = "team task submission_id split phase release"
_RESULTS = "task release phase rank team submission metric value low high"


def export(portal: Portal, leaderboards: LeaderboardCache, actor: Actor, *, sealed: bool = False) -> bytes:
    """An export gets passed around, so its private scores are a release's unless the others are asked for."""
    note_reading(portal, actor, "export", "with sealed scores" if sealed else "")
    leaderboards.refresh()
    tasks = portal.challenge.ready_tasks
    releases = [
        standing_release
        for task in tasks
        for standing_release in leaderboards.results(task.number).standing_releases
    ]
    tables: dict[str, tuple[list[str], Sequence[_Cells]]] = {
        name: ([field.name for field in fields(kind)], [astuple(view) for view in views])
        for name, kind, views in (
            ("teams", TeamView, all_teams(portal, actor)),
            ("registrations", Registrant, registrants(portal, actor)),
            ("audit_log", AuditLine, audit_log(portal, actor)[::-1]),
        )
    }
    with portal.database.reading() as session:
        for name, query in _queries().items():
            result = session.execute(query)
            tables[name] = list(result.keys()), result.all()
        viewer = replace(actor, is_organizer=sealed)
        scores, reliance = (
            list(_live_scores(portal, session, viewer)),
            list(_live_reliance(portal, session, viewer)),
        )
    for stored in releases if not sealed else ():
        reliance += _released_reliance(stored) if stored.board.split != "public" else ()
    tables["image_reliance"] = [*_RELIANCE.split(), *RELIANCE_COLUMNS, "method", "rows", "by_group"], reliance
    released = (
        row
        for release in releases
        if not sealed and release.board.split != "public"
        for row in _released_scores(release)
    )
    tables["scores"] = _SCORES.split(), [*scores, *released]
    tables["final_results"] = (
        _RESULTS.split(),
        [row for release in releases for row in _final_results(release)],
    )
    public = [
        live.board for task in tasks for live in leaderboards.results(task.number).distinct_boards.values()
    ]
    tables |= card_tables([*public, *(release.board for release in releases)])
    cases = (row for task in tasks for row in _cases(portal, leaderboards, actor, task, sealed=sealed))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (header, rows) in tables.items():
            records = [dict(zip(header, row, strict=True)) for row in rows]
            archive.writestr(f"{name}.json", json.dumps(records, default=datetime.isoformat, indent=1))
            archive.writestr(f"{name}.csv", as_csv(header, (map(_cell, row) for row in rows)))
        archive.writestr("cases.csv", as_csv(["task", "case", "algorithm", "value", "cluster"], cases))
    return buffer.getvalue()


def _queries() -> dict[str, Select[*tuple[object, ...]]]:
    return {
        "submissions": select(Team.name.label("team"), *Submission.__table__.c)
        .join_from(Submission, Team)
        .order_by(Submission.id),
        "papers": select(Team.name.label("team"), Team.paper).where(Team.paper != {}),
        "agreements": select(Agreement.version, Agreement.text),
        "runs": select(
            *(Run.id, Run.submission_id, Run.created_at, Run.finished_at, Run.state, Run.stage, Run.reason),
            *(Run.fault, Run.paid_by, Run.runner, Run.flags, Run.record, Run.purpose),
        ).order_by(Run.id),
    }


def _live_scores(portal: Portal, session: Session, viewer: Actor) -> Iterator[_Cells]:
    teams = {row[0]: row[1] for row in session.execute(select(Submission.id, Team.name).join(Team))}
    ratings = {
        n: own
        for t in portal.challenge.ready_tasks
        for n, own in published_ratings(session, t.number).items()
    }
    for submission, splits in sorted(visible_scores(portal, session, viewer).items()):
        for split, (score, edition, is_outdated) in splits.items():
            for metric, value in (score.by_metric | ratings.get(submission, {})).items():
                facts = score.by_group.get(metric, {}), edition.fingerprint, edition.phase, is_outdated, None
                yield teams[submission], edition.task, submission, split, metric, score.run_id, value, *facts


def _live_reliance(portal: Portal, session: Session, viewer: Actor) -> Iterator[_Cells]:
    teams = {row[0]: row[1] for row in session.execute(select(Submission.id, Team.name).join(Team))}
    for submission, splits in sorted(visible_scores(portal, session, viewer).items()):
        for split, (score, edition, _) in splits.items():
            if score.reliance:
                whose = teams[submission], edition.task, submission, split, edition.phase, None
                yield *whose, *_reliance(Reliance(**score.reliance))


def _released_reliance(release: Snapshot) -> Iterator[_Cells]:
    board = release.board
    for row in board.all_rows:
        if row.image_reliance:
            whose = row.team, board.task, row.submission, board.split, board.phase, release.number
            yield *whose, *_reliance(row.image_reliance)


def _reliance(found: Reliance) -> _Cells:
    return *reliance_cells(found), found.method, found.rows, found.by_group


def _released_scores(release: Snapshot) -> Iterator[_Cells]:
    board, details = release.board, release.details
    for row in board.all_rows:
        exact = details.scores.get(row.submission or 0)
        by_group = exact.by_group if exact else {board.rank_by: row.by_group}
        for metric, value in (row.scores | (exact.by_metric if exact else {})).items():
            facts = by_group.get(metric, {}), details.fingerprint, board.phase, False, release.number
            yield row.team, board.task, row.submission, board.split, metric, row.run, value, *facts


def _final_results(release: Snapshot) -> Iterator[_Cells]:
    for row in release.board.all_rows:
        for metric, value in row.scores.items():
            whose = (
                release.board.task,
                release.number,
                release.board.phase,
                row.rank,
                row.team,
                row.submission,
            )
            yield *whose, metric, value, *row.intervals.get(metric, (None, None))


def _cases(
    portal: Portal, leaderboards: LeaderboardCache, actor: Actor, task: Task, *, sealed: bool
) -> Iterator[_Cells]:
    """Of the final ranking as it would be, or else of the final release, or else of the public board."""
    results, rounds = leaderboards.results(task.number), rounds_of(portal.challenge, task)
    if sealed and rounds and portal.challenge.imported(rounds[-1].split_id):
        board, resampled = (
            leaderboards.preview(actor, task.number).board,
            leaderboards.resampled(rounds[-1].split_id),
        )
    elif release := results.final:
        yield from (
            (_title(release.board), key, row.team, value, case)
            for row, key, case, value in release.item_values()
        )
        return
    else:
        board, resampled = results.live().board, results.live().resampled
    items = keys_and_cases(portal.files, resampled.edition)
    for row in board.rows:
        values = zip(items, item_values(portal.files, resampled.edition, row.run or 0).tolist(), strict=False)
        yield from (
            (_title(board), key, row.team, value, case) for (key, case), value in values if not isnan(value)
        )


def _title(board: Leaderboard) -> str:
    return ", ".join(filter(None, (f"Task {board.task}", board.phase, board.split)))


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return value.isoformat() if isinstance(value, datetime) else value
