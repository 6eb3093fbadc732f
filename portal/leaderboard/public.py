"""All that the public may know of a task, at one moment."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

from evaluator.errors import NotAllowed
from evaluator.ranking.uncertainty import Difference, difference
from portal.leaderboard.certainty import Certainty, outwards
from portal.leaderboard.entries import DECIMALS
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.releases import Released


@dataclass(frozen=True)
class PublicResults:
    board: Leaderboard
    entries: list[LeaderboardRow]
    releases: list[Released]
    certainty: Certainty
    # Pages and files that were made from it. They go when it goes.
    made: dict[object, Future[tuple[bytes, str]]] = field(default_factory=dict)

    @property
    def headline(self) -> Leaderboard:
        return self.releases[-1].board if self.releases else self.board

    def release(self, number: int) -> Released:
        if not 1 <= number <= len(self.releases):
            raise NotAllowed("There is no such release.")
        return self.releases[number - 1]

    @cached_property
    def by_submission(self) -> dict[int | None, LeaderboardRow]:
        return {row.submission: row for row in self.entries}

    def compare(self, first: LeaderboardRow, second: LeaderboardRow) -> Difference | None:
        one, other = self.certainty.draws(first), self.certainty.draws(second)
        if not (one and other):
            return None
        found, metric = difference(one, other), self.board.rank_by
        # No more digits than the scores have, since a script can write in them.
        return Difference(
            round(first.scores[metric] - second.scores[metric], DECIMALS),
            found.interval and outwards(found.interval),
            found.p_value and round(found.p_value, DECIMALS),
        )
