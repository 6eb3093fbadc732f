"""Pictures of a score against size or cost, and of the best score over time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil, floor, log10

from evaluator.ranking.figures import Figure, Point, name_lines, render_svg, ticks_for

_MOST_NAMED = 12
_NAME_LETTERS = 50


def size_plot(models: Sequence[tuple[Point, int]], metric: str) -> Figure:
    """Each model with its parameters, best first. Those are named that no smaller one beats."""
    marks = [(log10(parameters), point) for point, parameters in models]
    lowest, highest = min(x for x, _ in marks), max(x for x, _ in marks)
    powers = range(floor(lowest), max(ceil(highest), floor(lowest) + 1) + 1)
    front = [at for at, (x, _) in enumerate(marks) if all(x < other for other, _ in marks[:at])]
    caption = f"{metric} against size. Those are named that no smaller model beats."
    if any(point.is_baseline for _, point in marks):
        caption += " Hollow marks are reported."
    across = [(float(power), parameters_text(10**power)) for power in powers]
    return _plot("size", caption, marks, across, front, metric, title="Parameters", is_stepped=False)


def cost_plot(
    entries: Sequence[tuple[Point, float]], metric: str, *, name: str, title: str, note: str = ""
) -> Figure:
    """Each entry with its cost, best first. The hollow are named, and those that no cheaper one beats."""
    marks = [(log10(cost), point) for point, cost in entries]
    lowest, highest = floor(min(x for x, _ in marks)), ceil(max(x for x, _ in marks))
    across = [(float(power), f"{10.0**power:g}") for power in range(lowest, max(highest, lowest + 1) + 1)]
    front = [at for at, (x, _) in enumerate(marks) if all(x < other for other, _ in marks[:at])]
    hollow = [at for at, (_, point) in enumerate(marks) if point.is_baseline]
    caption = f"{metric} against cost. Those are named that nothing cheaper beats.{note}"
    named = sorted(list(dict.fromkeys([*hollow, *front]))[:_MOST_NAMED])
    return _plot(name, caption, marks, across, named, metric, title=title, is_stepped=False)


def progress_plot(records: Sequence[tuple[Point, datetime]], metric: str) -> Figure:
    """Each model that has led, with when it was entered, in that order."""
    first = records[0][1].replace(hour=0, minute=0, second=0, microsecond=0)
    last = first + timedelta(days=(records[-1][1] - first).days + 1)
    across = [(day.timestamp(), f"{day:%Y-%m-%d}") for day in (first, last)]
    marks = [(entered.timestamp(), point) for point, entered in records]
    caption = f"The best {metric} over time, among the models that were run here."
    latest_first = list(reversed(range(len(marks))))
    return _plot("progress", caption, marks, across, latest_first, metric, title="Entered", is_stepped=True)


def parameters_text(count: int) -> str:
    unit, letter = next(
        pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (0, "")) if count >= pair[0]
    )
    value = count / (unit or 1)
    return f"{round(value, 1 if value < 10 else None):g}{letter}"


def _plot(
    name: str,
    caption: str,
    marks: Sequence[tuple[float, Point]],
    across: Sequence[tuple[float, str]],
    named: Sequence[int],
    metric: str,
    *,
    title: str,
    is_stepped: bool,
) -> Figure:
    named = named[:_MOST_NAMED]
    labels = [
        name_lines(f"{number}. {marks[at][1].name}", _NAME_LETTERS)
        for number, at in enumerate(named, start=1)
    ]
    svg = render_svg(
        "trend.html",
        caption,
        labels,
        marks=marks,
        across=across,
        up=ticks_for([point.score for _, point in marks]),
        named=named,
        metric=metric,
        title=title,
        is_stepped=is_stepped,
    )
    return Figure(name, caption, svg)
