"""What a model's own page on the Hub can show of its score: a badge, and a file for `.eval_results`."""

from urllib.parse import urlencode

import yaml
from fastapi import APIRouter, Request, Response

from evaluator.challenge.config import Config
from evaluator.errors import NotAllowed
from portal.leaderboard.model import LeaderboardRow
from portal.submissions.visibility import DECIMALS
from portal.web.api.calls import Id, Leaderboards, ThisPortal, cacheable
from portal.web.panes import Address
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


def offers_eval_results(config: Config, row: LeaderboardRow) -> bool:
    """The Hub shows a score only on a repo's page, and only of a benchmark that it knows."""
    return bool(config.models.dataset and row.commit)


@router.get("/entries/{entry}/eval_results.yaml")
def get_eval_results(
    portal: ThisPortal, leaderboards: Leaderboards, address: Address, entry: Id, release: int = 0
) -> Response:
    config = portal.challenge.config
    board, row = leaderboards.holder_of(entry, release).entry(entry)
    if not offers_eval_results(config, row) or row.accepted_at is None:
        raise NotAllowed("This submission has no such file.")
    query = f"?{urlencode({'release': board.release})}" if board.release else ""
    result = {
        "dataset": {"id": config.models.dataset, "task_id": f"task{board.task}"},
        "value": row.scores[board.rank_by],
        "date": row.accepted_at.date().isoformat(),
        "source": {"url": f"{address}/entries/{entry}{query}", "name": config.name},
        "notes": f"{board.titles[board.rank_by]} on {board.size:,} questions, at commit {row.commit}",
    }
    name = f"{config.models.dataset.partition('/')[2].lower()}-task{board.task}.yaml"
    return Response(
        yaml.safe_dump([result], sort_keys=False, allow_unicode=True),
        media_type="application/yaml",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


@router.get("/entries/{entry}/badge.svg")
def get_badge(
    portal: ThisPortal, leaderboards: Leaderboards, request: Request, entry: Id, release: int = 0
) -> Response:
    board, row = leaderboards.holder_of(entry, release).entry(entry)
    config = portal.challenge.config
    label = f"{config.name}, task {board.task}" if config.tasks[1:] else config.name
    value = f"{board.titles[board.rank_by]} {row.scores[board.rank_by]:.{DECIMALS}f}"
    return cacheable(request, render("board/badge.html", label=label, value=value).encode(), "image/svg+xml")
