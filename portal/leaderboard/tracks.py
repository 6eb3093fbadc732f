"""One board of all the tracks that ask a task's rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from evaluator.challenge.folder import Challenge
from portal.entrants import entrant_of
from portal.leaderboard.entries import ranks_of
from portal.leaderboard.model import Leaderboard, LeaderboardRow


class AllTracks(NamedTuple):
    board: Leaderboard
    # The names of the tracks whose scores do not compare with the others' just now.
    left_out: list[str]


def all_tracks(challenge: Challenge, boards: Mapping[int, Leaderboard]) -> AllTracks:
    """`boards` are the tracks' public ones, by task. Each row is labelled with its track."""
    first = next((board for board in boards.values() if not _is_outdated(board)), next(iter(boards.values())))
    rows: list[LeaderboardRow] = []
    left_out, blind_teams = [], set()
    for task, board in boards.items():
        name = challenge.track_name(task)
        if board is not first and not _compares(challenge, board, first):
            left_out.append(name)
            continue
        for row in board.all_rows:
            if not entrant_of(row.source).is_automatic:
                rows.append(replace(row, label=name or row.label))
            elif row.team not in blind_teams:
                # It is given nothing of a case, so it is the same in every track.
                blind_teams.add(row.team)
                rows.append(row)
    ranks = ranks_of([row.scores[first.rank_by] for row in rows if row.rank], first.direction)
    # What was tested against a track's own leader says nothing of this board's.
    ranked = [
        replace(
            row,
            rank=row.rank and ranks[row.scores[first.rank_by]],
            rank_interval=None,
            p_first=None,
            separable_from_first=None,
        )
        for row in rows
    ]
    return AllTracks(replace(first, rows=tuple(first.in_order(ranked)), baselines=()), left_out)


def _is_outdated(board: Leaderboard) -> bool:
    return any(row.is_outdated for row in board.all_rows)


def _compares(challenge: Challenge, board: Leaderboard, first: Leaderboard) -> bool:
    """Tracks share their rows and metrics, but a reference is corrected in one task at a time."""
    ours, theirs = (set(challenge.corrections.get(own.task, ())) for own in (board, first))
    return ours == theirs and board.phase == first.phase and not (_is_outdated(board) or _is_outdated(first))
