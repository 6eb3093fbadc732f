"""The ranking of a long table: each task by its mean value, and several tasks by mean rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from evaluator.errors import first_few
from evaluator.metrics.base import mean_of
from evaluator.ranking.figures import Figure, Point, ranking_figures
from evaluator.ranking.paper import STATISTICS, Placing, Section, ranking_table, scheme_tables
from evaluator.ranking.resampling import LEAST_CLUSTERS, Draws, Resampler
from evaluator.ranking.schemes import MEAN_RANK, Schemes, compare_schemes
from evaluator.ranking.uncertainty import LEVEL, Interval, contest, ranks_of, score_interval


@dataclass(frozen=True)
class Ranking:
    metric: str
    placings: list[Placing]
    figures: list[Figure]


@dataclass(frozen=True)
class Rankings:
    # With one task, that task's.
    overall: Ranking
    tasks: dict[str, Ranking]
    schemes: Schemes | None
    # By task, then algorithm.
    missing: dict[str, dict[str, list[str]]]
    notes: list[str]

    def sections(self) -> list[Section]:
        rankings = self.tasks | ({"All tasks": self.overall} if len(self.tasks) > 1 else {})
        return [
            *(
                Section(
                    name,
                    (),
                    [ranking_table(f"{name}: the ranking.", ranking.metric, ranking.placings)],
                    ranking.figures,
                )
                for name, ranking in rankings.items()
            ),
            Section(
                "Methods",
                [STATISTICS.format(unit="clusters", bounded="values from 0 to 1"), *self.notes],
                scheme_tables(self.schemes),
            ),
        ]


def rank_cases(
    tasks: Mapping[str, pd.DataFrame], *, sign: int, worst: float | None = None, seed: int = 0
) -> Rankings:
    """A missing case counts as `worst`, or else as the worst value in its task."""
    rankings, draws, missing, notes = {}, {}, {}, []
    names = list(next(iter(tasks.values())))
    for task, own in tasks.items():
        filler = sign * np.nanmax(sign * own) if worst is None else worst
        values = own.fillna(filler).to_numpy().T
        resampler = Resampler(own.index.get_level_values("cluster").tolist(), seed=seed)
        gaps = own.droplevel("cluster").isna()
        missing[task] = {name: gaps.index[lacks].tolist() for name, lacks in gaps.items() if lacks.any()}
        notes += [
            f"{task}: {name} lacks {len(cases):,} of {len(own):,} cases, "
            f"which count as {filler:g}: {first_few(cases)}."
            for name, cases in missing[task].items()
        ]
        if resampler.clusters < LEAST_CLUSTERS:
            notes.append(
                f"{task}: too little data for intervals. It has {resampler.clusters} clusters, "
                f"and they need {LEAST_CLUSTERS}."
            )
        draws[task] = [resampler.draw(np.column_stack([row, np.ones(len(row))]), mean_of) for row in values]
        is_share = bool(values.min() >= 0 and values.max() <= 1)
        intervals = [score_interval(drawn, is_share=is_share) for drawn in draws[task]]
        rankings[task] = _ranking("Mean", names, draws[task], intervals, sign)
    losses = {
        task: {n: sign * drawn.score for n, drawn in zip(names, own, strict=True)}
        for task, own in draws.items()
    }
    overall = (
        _by_mean_rank(names, list(draws.values()), sign) if len(tasks) > 1 else next(iter(rankings.values()))
    )
    return Rankings(overall, rankings, compare_schemes(names, losses), missing, notes)


def _by_mean_rank(names: Sequence[str], tasks: Sequence[Sequence[Draws]], sign: int) -> Ranking:
    scores = np.array([[[drawn.score, *drawn.values] for drawn in own] for own in tasks])
    means = rankdata(sign * scores.round(10), axis=1).mean(axis=0)
    clusters = min(own[0].clusters for own in tasks)
    # A mean rank moves in steps, so it has percentiles where a mean has a standard error.
    ends = np.quantile(means[:, 1:], [LEVEL / 2, 1 - LEVEL / 2], axis=1).T.tolist()
    intervals = [(low, high) if low < high and clusters >= LEAST_CLUSTERS else None for low, high in ends]
    return _ranking(
        MEAN_RANK,
        names,
        [Draws(float(own[0]), own[1:], clusters) for own in means],
        intervals,
        1,
        tests=False,
    )


def _ranking(
    metric: str,
    names: Sequence[str],
    draws: Sequence[Draws],
    intervals: Sequence[Interval | None],
    sign: int,
    *,
    tests: bool = True,
) -> Ranking:
    ranks = ranks_of(np.array([drawn.score for drawn in draws]), sign=sign).tolist()
    order = sorted(range(len(names)), key=ranks.__getitem__)
    placings = [Placing(names[at], ranks[at], draws[at].score, intervals[at]) for at in order]
    points = [Point(placing.name, placing.score, placing.interval) for placing in placings]
    found = contest([draws[at] for at in order], sign=sign)
    if not found:
        return Ranking(metric, placings, [])
    placings = [
        placing._replace(
            rank_interval=found.rank_intervals[at],
            p_first=round(float(found.p_first[at]), 3),
            separable_from_first=bool(found.p_values[0, at] < LEVEL) if tests and placing.rank != 1 else None,
        )
        for at, placing in enumerate(placings)
    ]
    figures = ranking_figures(points, metric, found.rank_shares.tolist(), found.p_values.tolist())
    return Ranking(metric, placings, [figure for figure in figures if tests or figure.name != "significance"])
