"""The challenge as static pages. They hold what the public could see, and need no server."""

import io
import zipfile
from collections.abc import Iterator

from evaluator.challenge.config import Task
from portal.accounts.actors import Actor
from portal.accounts.papers import papers
from portal.context import Portal
from portal.exports.leaderboard_csv import board_csv
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.figures import certainty_figures, cost_figures, reliance_figures
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.snapshots import BOARD, Snapshot
from portal.notices.announcements import announcements
from portal.web.rendering import render


def write_archive(portal: Portal, leaderboards: LeaderboardCache, actor: Actor) -> bytes:
    actor.require_organizer()
    leaderboards.refresh()
    challenge, boards = portal.challenge, []
    common = {"config": challenge.config, "papers": papers(portal), "is_static": True}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for task in challenge.ready_tasks:
            for name, title, board, release in _boards(leaderboards, task):
                boards.append((task, name, title))
                correcting = release and leaderboards.results(task.number).correcting(release)
                own = common | {"board": board, "release": release, "correcting": correcting}
                figures = [*certainty_figures(board), *reliance_figures(board), *cost_figures(board)]
                page = render("archive/board.html", **own, task=task, name=name, title=title, figures=figures)
                archive.writestr(f"{name}.html", page)
                archive.writestr(f"{name}.csv", board_csv(board))
                archive.writestr(f"{name}.json", BOARD.dump_json(board))
                for row in (row for row in board.all_rows if row.submission):
                    page = render(
                        "board/entry.html",
                        **own,
                        rows=[row],
                        difference=None,
                        cost_figures=cost_figures(board, row),
                    )
                    archive.writestr(
                        f"entry-{row.submission}{f'-release-{release.number}' if release else ''}.html", page
                    )
        for number, text in enumerate(challenge.config.pages, start=1):
            archive.writestr(f"page-{number}.html", render("page.html", **common, page=text))
        for name, path in challenge.pictures().items():
            archive.writestr(f"pictures/{name}", path.read_bytes())
        news, now = announcements(portal), portal.now()
        archive.writestr(
            "index.html", render("archive/index.html", **common, boards=boards, announcements=news, now=now)
        )
    return buffer.getvalue()


def _boards(
    leaderboards: LeaderboardCache, task: Task
) -> Iterator[tuple[str, str, Leaderboard, Snapshot | None]]:
    results = leaderboards.results(task.number)
    for release in reversed(results.releases):
        title = ", ".join(filter(None, (f"Final results, release {release.number}", release.board.phase)))
        title += "" if release in results.standing_releases else " (since corrected)"
        yield f"task-{task.number}-release-{release.number}", title, release.board, release
    for number, live in enumerate(results.distinct_boards.values(), start=1):
        title = ", ".join(filter(None, ("Public leaderboard", live.board.phase)))
        yield f"task-{task.number}-public-{number}", title, live.board, None
