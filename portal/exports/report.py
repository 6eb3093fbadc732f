"""The overview paper's tables and figures. Of private scores it holds only what has been released."""

import io
import zipfile
from collections import Counter
from collections.abc import Sequence

import pandas as pd
from sqlalchemy import func, select

from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import SplitId
from evaluator.ranking.paper import (
    STATISTICS,
    Placing,
    Section,
    Table,
    paper_files,
    ranking_table,
    scheme_tables,
    score_text,
    table_of,
)
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.accounts.papers import papers
from portal.accounts.registration import registrants
from portal.context import Portal
from portal.entrants import entrant_of
from portal.exports.cards import cards_section
from portal.exports.image_use import image_use
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.figures import certainty_figures, heat_maps
from portal.leaderboard.model import Leaderboard, LeaderboardRow, breakdowns
from portal.leaderboard.public import PublicResults
from portal.leaderboard.snapshots import BestScores, Snapshot, Terms, best_scores, terms_of
from portal.scoring.audits import audit_for_report
from portal.scoring.corrections import count_corrected
from portal.store.tables import Submission, Team

# More groups than this would not fit across a page, so they become the rows.
_MOST_COLUMNS = 8


def write_report(portal: Portal, leaderboards: LeaderboardCache, actor: Actor) -> bytes:
    note_reading(portal, actor, "report", "")
    tasks = [(task, leaderboards.results(task.number)) for task in portal.challenge.ready_tasks]
    sections = [
        _participation(portal, actor, tasks),
    ]
    named: dict[int | None, str] = {}
    for task, results in tasks:
        for release in _reported(results):
            board = release.board if release else results.headline
            sections.append(_results(task, results, release))
            if task.has_reliance and board.all_rows:
                sections.append(_image_use(portal, actor, board, release))
            sections += filter(None, [cards_section(board, _name)])
            named.update({row.team_id: row.entered_by or row.team for row in board.rows})
    written = papers(portal)
    if own := [[named[team], *written[team].model_dump().values()] for team in named if team in written]:
        header = ["Team", "Authors", "Paper", "Link", "Method"]
        sections.append(
            Section("Teams", tables=[Table("The teams and their papers, in their own words.", header, own)])
        )
    if leaderboards.over_tasks:
        sections.append(
            Section(
                "All tasks",
                ["A team that skipped a task comes last in it."],
                scheme_tables(leaderboards.over_tasks),
            )
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in paper_files(portal.challenge.config.name, sections).items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _participation(portal: Portal, actor: Actor, tasks: Sequence[tuple[Task, PublicResults]]) -> Section:
    people = registrants(portal, actor)
    entering = select(func.count(Submission.team_id.distinct())).join(Team).where(~Team.is_baseline)
    with portal.database.reading() as session:
        entered = session.execute(entering).scalar_one()
    valid = {
        f"Task {task.number}": Counter(
            row.entered_by or row.team
            for live in results.distinct_boards.values()
            for _, row in live.by_submission.values()
            if row.marked_source == ""
        )
        for task, results in tasks
    }
    runs = pd.DataFrame(valid).fillna(0).astype(int).sort_index(key=lambda teams: teams.map(str.casefold))
    counts = {
        "Registered": len(people),
        "Signed the agreement": sum(bool(person.signed) for person in people),
        "Teams that submitted": entered,
        "Teams with a valid run": len(runs),
        "Valid runs": sum(runs.sum()),
    }
    return Section(
        "Participation",
        ["A run is valid if it was scored, and neither withdrawn nor disqualified."],
        [
            table_of("People, teams and runs.", "", pd.DataFrame({"Number": counts})),
            table_of("Valid runs of each team.", "Team", runs),
        ],
    )


def _reported(results: PublicResults) -> list[Snapshot | None]:
    """Each phase's release that holds. None stands for the public board, while the last phase has none."""
    releases: list[Snapshot | None] = [*sorted(results.standing_releases, key=lambda release: release.number)]
    return releases if results.final else [*releases, None]


def _results(task: Task, results: PublicResults, release: Snapshot | None) -> Section:
    """What is released is reported from its release alone."""
    board = release.board if release else results.headline
    terms = release.details.terms if release else terms_of(task)
    title = f"Task {task.number}: {terms.title}" + (f" ({board.phase})" if board.phase else "")
    if board.cut_off:
        title += f", at the cut-off of {board.cut_off:%Y-%m-%d}"
    rows = board.all_rows
    if not rows:
        return Section(title, [board.notice or "No submission has been scored."])
    metrics, where = (
        board.titles,
        ", ".join(filter(None, (f"Task {task.number}", board.phase, f"{board.split} split"))),
    )
    placings = [
        Placing(
            *(_name(row), row.rank, row.scores[board.rank_by], row.intervals.get(board.rank_by)),
            *(row.rank_interval, row.p_first, row.separable_from_first),
        )
        for row in rows
        if board.rank_by in row.scores
    ]
    tables = [ranking_table(f"{where}: the ranking.", metrics[board.rank_by], placings)]
    if release:
        scores = [[_name(row), *(score_text(row.scores.get(name)) for name in metrics)] for row in rows]
        tables.append(Table(f"{where}: the final submissions.", ["Team", *metrics.values()], scores))
    tables.append(
        _best_scores(
            task.number, release.details.public if release else best_scores(results.live().contenders)
        )
    )
    names = [_name(row) for row in rows]
    for dimension, groups in breakdowns(rows).items():
        by_group = pd.DataFrame([row.by_group.get(dimension, {}) for row in rows], names, groups)
        grid = by_group.map(score_text, na_action="ignore")
        caption = f"{where}: {metrics[board.rank_by]} by {dimension.replace('_', ' ')}."
        tables.append(table_of(caption, "", grid.T if len(groups) > max(_MOST_COLUMNS, len(rows)) else grid))
    figures = [*certainty_figures(board), *heat_maps(board)]
    return Section(
        title,
        [_methods(board, terms, release.number if release else 0)],
        [*tables, *scheme_tables(board.schemes)],
        figures,
    )


def _image_use(portal: Portal, actor: Actor, board: Leaderboard, release: Snapshot | None) -> Section:
    if release:
        return image_use(board, release.details.audit, release.details.corrections, _name)
    audit = audit_for_report(portal, actor, SplitId(board.task, board.split, board.phase))
    return image_use(board, audit, count_corrected(portal.challenge, board.task), _name)


def _best_scores(task: int, best: BestScores) -> Table:
    rows = [
        [team + _mark(origin), *(score_text(scores.get(name)) for name in best.titles)]
        for team, origin, scores in best.rows
    ]
    caption = f"Task {task}, public split: each team's best score in each metric, from any of its runs."
    return Table(caption, ["Team", *best.titles.values()], rows)


def _methods(board: Leaderboard, terms: Terms, release: int) -> str:
    chosen = (
        "one final submission"
        if terms.final_entries == 1
        else f"up to {terms.final_entries} final submissions"
    )
    size = (
        f"{board.size:,} {terms.row_noun} ({board.units:,} {board.unit})"
        if board.size
        else f"{board.units:,} {board.unit}"
    )
    standing = f"These results are not final: each {board.noun} is shown with its best public submission."
    if release:
        choice = "Each model had" if board.ranks_models else "Each team chose"
        standing = f"{choice} {chosen}, by default its best public one; this is release {release}."
    sentences = [
        f"Teams submitted {', or '.join(entrant_of(source).in_methods for source in terms.accepts)}.",
        f"A team had {terms.total_runs} runs in a phase, and {terms.daily_runs} in 24 hours.",
        f"They were scored on the {size} of the {board.split} split by {', '.join(board.titles.values())}, "
        f"and ranked by {board.titles[board.rank_by]} ({board.direction} is better).",
        standing,
        board.notice,
        f"Image features were taken from {board.encoder}." if board.encoder else "",
        "This split's answers are published elsewhere." if board.answers_published else "",
        "The benchmark defines no official score for this task." if terms.is_unofficial else "",
        board.caveat or STATISTICS.format(unit=board.unit, bounded="metrics of text"),
    ]
    return " ".join(filter(None, sentences))


def _name(row: LeaderboardRow) -> str:
    late = " (late)" if row.is_late else ""
    return row.team + late + _mark(row.marked_source)


def _mark(baseline_source: str) -> str:
    return f" {entrant_of(baseline_source).baseline_mark}" if baseline_source else ""
