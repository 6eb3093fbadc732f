"""A ranking, as pages, files and releases have it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from evaluator.card.model import Card
from evaluator.challenge.groups import group_order
from evaluator.items import Split
from evaluator.metrics.base import sign_of
from evaluator.ranking.schemes import Schemes
from evaluator.ranking.uncertainty import LEVEL, Interval
from evaluator.reliance.measure import RELIANCE, Reliance
from portal.entrants.facts import ModelFacts

RATING_PREFIX = "expert_"


@dataclass(frozen=True)
class LeaderboardRow:
    # None for a baseline, and for an entry that stands apart.
    rank: int | None
    # Where models are ranked, the model's name.
    team: str
    # None for a reported result.
    submission: int | None
    source: str
    commit: str | None
    accepted_at: datetime | None
    scores: dict[str, float]
    # By dimension and group, in the metric that `Leaderboard.metric_of` names.
    by_group: dict[str, dict[str, float]]
    # Names can change, and pass to another team.
    team_id: int | None = None
    method: str = ""
    label: str = ""
    run: int | None = None
    run_seconds: int | None = None
    is_baseline: bool = False
    # Measured on rows, references or metrics that have changed since.
    is_outdated: bool = False
    # From a phase after the last one that counts.
    is_late: bool = False
    # 95%, by metric.
    intervals: dict[str, Interval] = field(default_factory=dict)
    rank_interval: tuple[int, int] | None = None
    p_first: float | None = None
    separable_from_first: bool | None = None
    image_reliance: Reliance | None = None
    # Where models are ranked.
    model: ModelFacts | None = None
    entered_by: str = ""
    # Of an endpoint: the model as it named itself, and the rows that it refused.
    api_version: str = ""
    refusals: int = 0
    # Whether the task has changed its prompt since this model was entered.
    has_earlier_prompt: bool = False
    # By the organizers, from another phase.
    is_carried_over: bool = False
    # Only the rows of a ranking have theirs, and not those in the list of all submissions.
    card: Card | None = None
    # Where experts have rated another submission of its team: which, and their ratings.
    rated_submission: int | None = None
    other_ratings: dict[str, float] = field(default_factory=dict)

    @property
    def figures(self) -> dict[str, float]:
        """What stands in its columns."""
        return self.scores | self.other_ratings if self.other_ratings else self.scores

    @property
    def marked_source(self) -> str:
        """Its source where no team has entered it, which a paper's table must then say."""
        is_the_organizers = self.is_baseline or (self.model is not None and not self.entered_by)
        return self.source if is_the_organizers else ""


@dataclass(frozen=True)
class ScoreColumn:
    title: str
    direction: str


@dataclass(frozen=True)
class Leaderboard:
    """All its scores were measured on one edition of one test set."""

    task: int
    split: Split
    rank_by: str
    direction: str
    answers_published: bool
    rows: tuple[LeaderboardRow, ...]
    # With the reported results. Only those can have a rank, and only where models are ranked.
    baselines: tuple[LeaderboardRow, ...] = ()
    # Empty unless the split is one phase's own.
    phase: str = ""
    # The number of the release that it is. None for a board that still changes.
    release: int | None = None
    # The ranking metric comes first.
    columns: dict[str, ScoreColumn] = field(default_factory=dict)
    size: int = 0
    # The cases of each group that is shown, by dimension.
    group_sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    # Why it is outdated, stands apart, or has no rows.
    notice: str = ""
    # Teams that have scores only on other editions.
    apart: tuple["Leaderboard", ...] = ()
    # Whose features the image metrics were computed from.
    encoder: str = ""
    # What was resampled, and how many of them there are.
    unit: str = ""
    units: int = 0
    # Why there are no intervals.
    caveat: str = ""
    # For the leading rows: the share of resamples at each rank, and Holm's p against each other.
    rank_shares: list[list[float]] = field(default_factory=list)
    p_values: list[list[float]] = field(default_factory=list)
    schemes: Schemes | None = None
    ranks_models: bool = False
    # Of results that hold the submissions up to a recurring cut-off.
    cut_off: datetime | None = None

    @property
    def occasion(self) -> tuple[str, datetime | None]:
        """Of two releases on one occasion, the later corrects the earlier."""
        return self.phase, self.cut_off

    @property
    def noun(self) -> str:
        return "model" if self.ranks_models else "team"

    @property
    def ranked_reports(self) -> list[LeaderboardRow]:
        return [row for row in self.baselines if row.rank]

    @property
    def all_rows(self) -> list[LeaderboardRow]:
        """Teams and baselines together, best first."""
        return self.in_order([*self.rows, *self.baselines])

    @property
    def titles(self) -> dict[str, str]:
        return {name: column.title for name, column in self.columns.items()}

    @property
    def scored_by(self) -> str:
        """The metric that image reliance is taken of."""
        return next((name for name in self.columns if name != RELIANCE), self.rank_by)

    @property
    def rating_columns(self) -> list[str]:
        return [name for name in self.columns if name.startswith(RATING_PREFIX)]

    def main_columns(self, room: int, chosen: str = "") -> list[str]:
        """The ranking metric, and as many others as there is room for. Experts' ratings go first."""
        wanted = dict.fromkeys([self.rank_by, chosen, *self.rating_columns, *self.columns])
        kept = [name for name in wanted if name in self.columns][: 1 + room]
        return [name for name in self.columns if name in kept]

    def has_real_gap(self, row: LeaderboardRow, dimension: str, group: str) -> bool:
        """Whether the row does worse in that group, after correcting for all the board's rows too."""
        own = row.card.subgroups.get(dimension) if row.card else None
        rows = len(self.rows) + sum(bool(baseline.card) for baseline in self.baselines)
        return bool(own and own.gap and own.gap.worse == group and own.gap.level <= LEVEL / max(rows, 1))

    def uneven_dimensions(self, row: LeaderboardRow) -> list[str]:
        """Those in which the row has a real gap. One between types of question is no news."""
        subgroups = row.card.subgroups if row.card else {}
        gaps = {dimension: own.gap for dimension, own in subgroups.items() if dimension != "question_type"}
        return [name for name, gap in gaps.items() if gap and self.has_real_gap(row, name, gap.worse)]

    def in_order(self, rows: Sequence[LeaderboardRow]) -> list[LeaderboardRow]:
        """Reported results that lack the ranking metric come last, in the order of their own."""

        def place(row: LeaderboardRow) -> tuple[bool, str, float]:
            metric = self.metric_of(row)
            direction = self.direction if metric == self.rank_by else self.columns[metric].direction
            return metric != self.rank_by, metric, sign_of(direction) * row.scores[metric]

        return sorted(rows, key=place)

    def metric_of(self, row: LeaderboardRow) -> str:
        """What its groups are in: the ranking metric, or else the first that a reported result gives."""
        if self.rank_by in row.scores:
            return self.rank_by
        return next(name for name in self.columns if name in row.scores)


def breakdowns(rows: Sequence[LeaderboardRow]) -> dict[str, list[str]]:
    """The groups of each dimension."""
    found: dict[str, set[str]] = {}
    for row in rows:
        for dimension, groups in row.by_group.items():
            found.setdefault(dimension, set()).update(groups)
    return {dimension: sorted(groups, key=group_order) for dimension, groups in found.items() if groups}
