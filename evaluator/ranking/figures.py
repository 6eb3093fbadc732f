"""Pictures of a ranking, as SVG that needs no script and takes its page's text colour."""

from collections.abc import Mapping, Sequence
from math import floor, log10
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evaluator.ranking.uncertainty import LEVEL, Interval

MOST_PICTURED = 30
HTML = Environment(
    loader=PackageLoader("evaluator.ranking", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_LONGEST_LABEL = 22
_PIXELS_A_LETTER = 7.2
_LABELS_HIGH = 17


class Figure(NamedTuple):
    name: str
    caption: str
    svg: Markup


class Point(NamedTuple):
    name: str
    score: float
    interval: Interval | None
    is_baseline: bool = False


class _Cell(NamedTuple):
    shade: float
    text: str
    tip: str


def interval_plot(points: Sequence[Point], metric: str) -> Figure:
    ticks = _ticks([end for point in points for end in point.interval or (point.score,)])
    names = [point.name for point in points]
    caption = f"{metric}, with 95% intervals."
    if any(point.is_baseline for point in points):
        caption += " Hollow marks are baselines."
    return Figure("intervals", caption, _svg("intervals.html", names, caption, points=points, ticks=ticks))


def reliance_plot(points: Sequence[tuple[Point, float]], metric: str) -> Figure:
    """Each entry's reliance, with its score."""
    across = _ticks([0, *(end for point, _ in points for end in point.interval or ())])
    up = _ticks([score for _, score in points])
    named: dict[int, float] = {}
    for position, (_, score) in enumerate(points):
        if all(abs(score - other) >= (up[-1] - up[0]) / _LABELS_HIGH for other in named.values()):
            named[position] = score
    caption = f"{metric} against image reliance, with its 95% interval. At 0 the image makes no difference."
    if len(named) < len(points):
        caption += " Names are left out where they would overlap."
    values = {"points": points, "across": across, "up": up, "named": named, "metric": _label(metric)}
    return Figure("reliance", caption, _svg("scatter.html", [p.name for p, _ in points], caption, **values))


def stability_plot(names: Sequence[str], shares: Sequence[Sequence[float]]) -> Figure:
    cells = [
        [
            _Cell(
                share, f"{share * 100:.0f}" if share >= 0.05 else "", f"{name} has rank {rank} in {share:.1%}"
            )
            if share
            else None
            for rank, share in enumerate(own, start=1)
        ]
        for name, own in zip(names, shares, strict=True)
    ]
    caption = "Rank stability: the percentage of resamples in which each takes each rank."
    return _grid("rank-stability", caption, names, [str(n + 1) for n in range(len(names))], cells)


def significance_map(names: Sequence[str], p_values: Sequence[Sequence[float]]) -> Figure:
    """The rows come best first."""
    cells = [
        [
            _Cell(0.8 * (p < LEVEL), "\N{CHECK MARK}" * (p < LEVEL), f"{name} against {other}: p = {p:.4f}")
            if column > row
            else None
            for column, (other, p) in enumerate(zip(names, own, strict=True))
        ]
        for row, (name, own) in enumerate(zip(names, p_values, strict=True))
    ]
    caption = (
        "A tick: the row is better than the column, by a paired test with Holm's correction over all pairs."
    )
    numbers = [str(n + 1) for n in range(len(names))]
    return _grid(
        "significance", caption, list(map(". ".join, zip(numbers, names, strict=True))), numbers, cells
    )


def heat_map(
    names: Sequence[str], scores: Sequence[Mapping[str, float]], caption: str, *, name: str
) -> Figure:
    groups = list(dict.fromkeys(group for own in scores for group in own))
    values = [value for own in scores for value in own.values()]
    cells = [
        [
            _Cell(shade(own[g], values), f"{own[g]:.2f}", f"{team}, {g}: {own[g]:.4f}") if g in own else None
            for g in groups
        ]
        for team, own in zip(names, scores, strict=True)
    ]
    return _grid(name, caption, names, groups, cells, side=44)


def ranking_figures(
    points: Sequence[Point],
    metric: str,
    shares: Sequence[Sequence[float]],
    p_values: Sequence[Sequence[float]],
) -> list[Figure]:
    """`points` come best first, and the two tables have a row for each leading one that is no baseline."""
    names = [point.name for point in points if not point.is_baseline][: min(len(shares), MOST_PICTURED)]
    count = len(names)
    figures = [interval_plot(points[:MOST_PICTURED], metric)] if any(p.interval for p in points) else []
    if count > 1:
        figures.append(stability_plot(names, np.array(shares)[:count, :count].tolist()))
        figures.append(significance_map(names, np.array(p_values)[:count, :count].tolist()))
    return figures


def shade(value: float, among: Sequence[float]) -> float:
    return (value - min(among)) / ((max(among) - min(among)) or 1)


def _ticks(ends: Sequence[float]) -> list[float]:
    span = (max(ends) - min(ends)) or abs(ends[0]) or 1
    power = 10.0 ** floor(log10(span / 4))
    step = next(size * power for size in (1, 2, 5, 10) if span / (size * power) <= 5)
    first = floor(min(ends) / step)
    return [step * n for n in range(first, max(first + 1, -floor(-max(ends) / step)) + 1)]


def _grid(
    name: str,
    caption: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[_Cell | None]],
    side: int = 26,
) -> Figure:
    slant = _room(columns) * 0.71 if max(map(len, columns)) > 3 else 0
    svg = _svg(
        "grid.html", rows, caption, columns=list(map(_label, columns)), cells=cells, side=side, slant=slant
    )
    return Figure(name, caption, svg)


def _svg(template: str, names: Sequence[str], caption: str, **values: object) -> Markup:
    labels = list(map(_label, names))
    return Markup(
        HTML.get_template(template).render(values, labels=labels, left=_room(names), caption=caption)
    )


def _label(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _room(names: Sequence[str]) -> int:
    return round(_PIXELS_A_LETTER * max(len(_label(name)) for name in names)) + 14
