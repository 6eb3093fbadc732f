"""The overview paper's tables and figures. Of private scores it holds only what has been released."""

import io
import zipfile
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import func, select

from evaluator.challenge.config import Task
from evaluator.items import Split
from evaluator.ranking.paper import (
    STATISTICS,
    Placing,
    Section,
    Table,
    paper_files,
    ranking_table,
    scheme_tables,
    score_text,
)
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.accounts.registration import registrants
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.columns import all_rows, breakdowns, titles
from portal.leaderboard.figures import certainty_figures, heat_maps
from portal.leaderboard.model import LeaderboardRow
from portal.leaderboard.public import PublicResults
from portal.store.tables import Origin, Submission, Team

# More groups than this would not fit across a page, so they become the rows.
_MOST_COLUMNS = 8


def write_report(portal: Portal, leaderboards: LeaderboardCache, actor: Actor) -> bytes:
    note_reading(portal, actor, "report", "")
    tasks = [(task, leaderboards.standings(task.number)) for task in portal.challenge.ready_tasks]
    sections = [
        _participation(portal, actor, tasks),
        *(_results(portal, task, standings) for task, standings in tasks),
    ]
    if leaderboards.over_tasks:
        sections.append(
            Section(
                "All tasks",
                ["A team that skipped a task comes last in it."],
                scheme_tables(leaderboards.over_tasks),
            )
        )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in paper_files(portal.challenge.config.name, sections).items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _participation(portal: Portal, actor: Actor, tasks: Sequence[tuple[Task, PublicResults]]) -> Section:
    people = registrants(portal, actor)
    entering = select(func.count(Submission.team_id.distinct())).join(Team).where(~Team.is_baseline)
    with portal.database.reading() as session:
        entered = session.execute(entering).scalar_one()
    valid = [Counter(row.team for row in standings.entries if not row.is_baseline) for _, standings in tasks]
    teams = sorted({team for own in valid for team in own}, key=str.casefold)
    counts = {
        "Registered": len(people),
        "Signed the agreement": sum(bool(one.signed) for one in people),
        "Teams that submitted": entered,
        "Teams with a valid run": len(teams),
        "Valid runs": sum(own.total() for own in valid),
    }
    return Section(
        "Participation",
        ["A run is valid if it was scored, and neither withdrawn nor disqualified."],
        [
            Table(
                "People, teams and runs.",
                ["", "Number"],
                [[name, str(count)] for name, count in counts.items()],
            ),
            Table(
                "Valid runs of each team.",
                ["Team", *(f"Task {task.number}" for task, _ in tasks)],
                [[team, *(str(own[team]) for own in valid)] for team in teams],
            ),
        ],
    )


def _results(portal: Portal, task: Task, standings: PublicResults) -> Section:
    board, title = standings.headline, f"Task {task.number}: {task.title}"
    if not (rows := [row for row in all_rows(board) if not row.is_outdated]):
        return Section(title, ["No entry has been scored."])
    metrics, where = titles(task, board), f"Task {task.number}, {board.split} split"
    placings = [
        Placing(
            *(_name(row), row.rank, row.scores[board.rank_by], row.intervals.get(board.rank_by)),
            *(row.rank_interval, row.p_first, row.separable_from_first),
        )
        for row in rows
    ]
    tables = [ranking_table(f"{where}: the ranking.", metrics[board.rank_by], placings)]
    if standings.releases:
        scores = [[_name(row), *(score_text(row.scores.get(name)) for name in metrics)] for row in rows]
        tables.append(Table(f"{where}: the final entries.", ["Team", *metrics.values()], scores))
    tables.append(_best_scores(task, standings))
    for dimension, groups in breakdowns(rows).items():
        grid = [["", *groups]]
        grid += [
            [_name(row), *(score_text(row.by_group.get(dimension, {}).get(g)) for g in groups)]
            for row in rows
        ]
        header, *body = zip(*grid, strict=True) if len(groups) > max(_MOST_COLUMNS, len(rows)) else grid
        tables.append(
            Table(f"{where}: {metrics[board.rank_by]} by {dimension.replace('_', ' ')}.", header, body)
        )
    figures = [*certainty_figures(task, board), *heat_maps(task, board)]
    return Section(
        title, [_methods(portal, task, standings)], [*tables, *scheme_tables(board.schemes)], figures
    )


def _best_scores(task: Task, standings: PublicResults) -> Table:
    own: dict[object, list[LeaderboardRow]] = {}
    for position, row in enumerate(row for row in standings.entries if not row.is_outdated):
        own.setdefault(row.team if row.submission else position, []).append(row)
    rows = [
        [
            _name(entries[0]),
            *(
                score_text(
                    (max if m.direction == "higher" else min)(
                        (r.scores[m.name] for r in entries if m.name in r.scores), default=None
                    )
                )
                for m in task.scorers
            ),
        ]
        for entries in own.values()
    ]
    caption = (
        f"Task {task.number}, public split: each team's best score in each metric, from any of its runs."
    )
    return Table(caption, ["Team", *(metric.title for metric in task.scorers)], rows)


def _methods(portal: Portal, task: Task, standings: PublicResults) -> str:
    board, quota = standings.headline, task.quota
    size = len(portal.challenge.items(task.number, Split(board.split)))
    ways = {
        "repo": "as code, which was run offline in a sandbox at a pinned commit, without the answers",
        "file": "as files of predictions",
    }
    chosen = "one final entry" if task.final_entries == 1 else f"up to {task.final_entries} final entries"
    sentences = [
        f"Entries were submitted {', or '.join(ways[way] for way in task.accepts)}.",
        f"A team had {quota.total} runs in a phase, and {quota.daily} in 24 hours.",
        f"They were scored on the {size:,} {'prompts' if task.is_generation else 'rows'} ({board.units:,} "
        f"{board.unit}) of the {board.split} split by {', '.join(titles(task, board).values())}, "
        f"and ranked by {titles(task, board)[board.rank_by]} ({board.direction} is better).",
        f"Each team chose {chosen}, by default its best public one; this is release "
        f"{len(standings.releases)}."
        if standings.releases
        else "These results are not final: each team is shown with its best public entry.",
        f"Image features were taken from {board.encoder}." if board.encoder else "",
        "This split's answers are published elsewhere." if board.answers_published else "",
        "The benchmark defines no official score for this task." if task.unofficial else "",
        board.caveat or STATISTICS.format(unit=board.unit, bounded="metrics of text"),
    ]
    return " ".join(filter(None, sentences))


def _name(row: LeaderboardRow) -> str:
    mark = " (reported)" if row.source == Origin.REPORTED else " (baseline)" if row.is_baseline else ""
    return row.team + mark
