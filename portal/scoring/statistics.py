"""An edition's cases, and each run's statistics and intervals on them."""

import json
from collections.abc import Mapping

import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from evaluator.metrics import METRICS
from evaluator.metrics.base import Floats, Metric, Rows, mean_of
from evaluator.metrics.composed import Summary, averaged, in_worst_group
from evaluator.ranking.uncertainty import Interval
from evaluator.scoring.assessment import unpack_statistics
from evaluator.scoring.rows import row_values
from portal.store.files import Files, cases_key, statistics_key
from portal.store.tables import Edition, Score

# By metric.
IntervalsByMetric = dict[str, Interval]


def keys_and_cases(files: Files, edition: Edition) -> list[tuple[str, str]]:
    """In the order of its statistics. Empty for rows that were replaced under format 1."""
    return list(json.loads(files.text(cases_key(edition.fingerprint)) or "[]"))


def run_statistics(files: Files, edition: Edition, run: int, only: str = "") -> list[tuple[Summary, Rows]]:
    path = files.path(statistics_key(run, edition.tag))
    if not path.exists():
        return []
    found = {}
    is_whole = not only or edition.metrics[only].get("mean") or edition.metrics[only].get("of")
    for name, rows in unpack_statistics(path, "" if is_whole else only).items():
        facts = edition.metrics.get(name, {"id": ""})
        metric = METRICS.get(facts["id"])
        if isinstance(metric, Metric):
            found[name] = Summary(name, metric.range, metric.value_as_of(facts["version"])), rows
        # The others are the challenge's own, and are means.
        elif facts["id"]:
            found[name] = Summary(name, (0, 1) if facts["is_share"] else (-np.inf, np.inf), mean_of), rows
    for name, facts in edition.metrics.items():
        if facts.get("of") and name in found:
            inner, rows = found[facts["of"]]
            found[name] = in_worst_group(name, inner, rows.shape[1], facts["direction"]), found[name][1]
    for name, facts in edition.metrics.items():
        if facts.get("mean") and is_whole:
            found[name] = averaged(name, facts["mean"], found)
    return [statistic for name, statistic in found.items() if only in ("", name)]


def item_values(files: Files, edition: Edition, run: int, name: str = "") -> Floats:
    """A metric, by default the ranking one, on each item, or NaN."""
    for metric, rows in run_statistics(files, edition, run):
        if metric.name == (name or edition.rank_by):
            return row_values(metric, rows)
    return np.full(edition.size, np.nan)


def stored_intervals(session: Session, edition: Edition) -> dict[int, IntervalsByMetric]:
    own = select(Score.run_id, Score.intervals).filter_by(edition_id=edition.id)
    return {
        run: {name: (low, high) for name, (low, high) in found.items()}
        for run, found in session.execute(own)
        if found is not None
    }


def store_intervals(session: Session, edition: Edition, by_run: Mapping[int, IntervalsByMetric]) -> None:
    for run, found in by_run.items():
        session.execute(update(Score).filter_by(edition_id=edition.id, run_id=run).values(intervals=found))
