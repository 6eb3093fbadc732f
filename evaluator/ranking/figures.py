"""Pictures of a ranking, as SVG that needs no script and takes its page's text colour."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import floor, log10
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evaluator.ranking.uncertainty import LEVEL, Interval

MOST_PICTURED = 30
HTML = Environment(
    loader=PackageLoader("evaluator.ranking", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# In Latin letters: beside a grid, and across a phone.
_NARROW, _WIDE = 22, 42
_PIXELS_A_LETTER = 7.2
_LABELS_HIGH = 17
# It wraps by how wide letters are, so Chinese names fit too.
_CONSOLE = Console()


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


def interval_plot(points: Sequence[Point], metric: str, note: str = "") -> Figure:
    ticks = ticks_for([end for point in points for end in point.interval or (point.score,)])
    caption = f"{metric}, with 95% intervals.{note}"
    if any(point.is_baseline for point in points):
        caption += " Hollow marks are baselines."
    labels = [name_lines(point.name, _WIDE) for point in points]
    return Figure(
        "intervals", caption, render_svg("intervals.html", caption, labels, points=points, ticks=ticks)
    )


def reliance_plot(points: Sequence[tuple[Point, float]], metric: str, note: str = "") -> Figure:
    """Each entry's reliance, with its score."""
    across = ticks_for([0, *(end for point, _ in points for end in point.interval or ())])
    up = ticks_for([score for _, score in points])
    named: dict[int, float] = {}
    for position, (_, score) in enumerate(points):
        if all(abs(score - other) >= (up[-1] - up[0]) / _LABELS_HIGH for other in named.values()):
            named[position] = score
    caption = f"{metric} against image reliance, with its 95% interval. At 0 the image makes no difference."
    caption += note
    if len(named) < len(points):
        caption += f" {len(named)} are named; the others' numbers would overlap."
    labels = [name_lines(f"{n}. {points[at][0].name}", _WIDE) for n, at in enumerate(named, start=1)]
    values = {"points": points, "across": across, "up": up, "named": list(named), "metric": metric}
    return Figure("reliance", caption, render_svg("scatter.html", caption, labels, **values))


def stability_plot(names: Sequence[str], shares: Sequence[Sequence[float]], note: str = "") -> Figure:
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
    caption = (
        "Rank stability: the percentage of resamples in which each takes each rank, with ties shared out."
    )
    caption += note
    return _grid("rank-stability", caption, names, [str(n + 1) for n in range(len(names))], cells)


def significance_map(names: Sequence[str], p_values: Sequence[Sequence[float]], note: str = "") -> Figure:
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
    ) + note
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
    ranked = [point.name for point in points if not point.is_baseline]
    count = min(len(ranked), len(shares), MOST_PICTURED)
    figures = []
    if any(point.interval for point in points):
        figures.append(interval_plot(points[:MOST_PICTURED], metric, only_some(MOST_PICTURED, len(points))))
    if count > 1:
        names, note = ranked[:count], only_some(count, len(ranked))
        figures.append(stability_plot(names, np.array(shares)[:count, :count].tolist(), note))
        figures.append(significance_map(names, np.array(p_values)[:count, :count].tolist(), note))
    return figures


def only_some(shown: int, total: int) -> str:
    """For a caption's end."""
    return f" Only the first {shown} of {total:,} are shown." if shown < total else ""


def shade(value: float, among: Sequence[float]) -> float:
    return (value - min(among)) / ((max(among) - min(among)) or 1)


def ticks_for(ends: Sequence[float]) -> list[float]:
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
    slant = round(_room(columns) * 0.71) if max(map(len, columns)) > 3 else 0
    labels = [name_lines(name, _NARROW) for name in rows]
    left = _room([line for lines in labels for line in lines])
    values = {"columns": columns, "cells": cells, "side": side, "slant": slant, "left": left}
    return Figure(name, caption, render_svg("grid.html", caption, labels, **values))


def render_svg(template: str, caption: str, labels: Sequence[Sequence[str]], **values: object) -> Markup:
    # How many lines of names stand above each, and above the end.
    above = [0, *accumulate(map(len, labels))]
    return Markup(HTML.get_template(template).render(values, labels=labels, above=above, caption=caption))


def name_lines(name: str, width: int) -> list[str]:
    """Never cut short, since names often differ only in their ends."""
    width = int(width * cell_len(name) / _letters(name)) if cell_len(name) else width
    return [line.plain.strip() for line in Text(name).wrap(_CONSOLE, width, overflow="fold")]


def _room(texts: Sequence[str]) -> int:
    return round(_PIXELS_A_LETTER * max(map(_letters, texts))) + 14


def _letters(text: str) -> float:
    """Its width, in small Latin letters."""
    return cell_len(text) + 0.6 * sum(map(str.isupper, text))
