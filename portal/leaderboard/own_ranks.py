"""Where each of a team's submissions stands on the public board."""

from dataclasses import dataclass

from portal.leaderboard.entries import ranks_of
from portal.leaderboard.public import PublicResults


@dataclass(frozen=True)
class OwnRank:
    rank: int
    # The board shows a team's best. Any other has the rank that it would take in that one's place.
    is_on_board: bool


def own_rank(results: PublicResults, phase: str, submission: int) -> OwnRank | None:
    """None for a submission that is not ranked, such as a withdrawn one."""
    live = results.boards.get(phase)
    row = live.contenders.rows.get(submission) if live else None
    if live is None or row is None or row.is_baseline:
        return None
    board = live.board
    ranked = [*board.rows, *board.ranked_reports]
    for shown in ranked:
        if shown.submission == submission and shown.rank:
            return OwnRank(shown.rank, is_on_board=True)
    value = row.scores[board.rank_by]
    rivals = [other.scores[board.rank_by] for other in ranked if other.team != row.team]
    return OwnRank(ranks_of([value, *rivals], board.direction)[value], is_on_board=False)
