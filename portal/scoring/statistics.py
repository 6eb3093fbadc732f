"""Reading back an edition's cases, and each run's statistics on them."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evaluator.metrics import METRICS
from evaluator.metrics.base import Floats, Metric, Rows
from evaluator.scoring.assessment import unpack_statistics
from portal.store.files import Files, cases_key, statistics_key
from portal.store.tables import Edition

_BLOCK = 1000


class Summary(NamedTuple):
    """What it takes to resample a metric's stored statistics."""

    name: str
    range: tuple[float, float]
    value: Callable[[Floats], Floats]


def keys_and_cases(files: Files, edition: Edition) -> list[tuple[str, str]]:
    """In the order of its statistics. Empty for rows that were replaced under format 1."""
    return list(json.loads(files.text(cases_key(edition.fingerprint)) or "[]"))


def run_statistics(files: Files, edition: Edition, run: int) -> list[tuple[Summary, Rows]]:
    if not (path := files.path(statistics_key(run, edition.tag))).exists():
        return []
    stored, found = unpack_statistics(path), []
    for name, facts in edition.metrics.items():
        if isinstance(metric := METRICS.get(facts["id"]), Metric) and name in stored:
            found.append((Summary(name, metric.range, metric.value_as_of(facts["version"])), stored[name]))
    return found


def item_values(files: Files, edition: Edition, run: int) -> Floats:
    """The ranking metric on each item, or NaN. Only a metric that is a mean is the mean of these."""
    values = np.full(edition.size, np.nan)
    for metric, rows in run_statistics(files, edition, run):
        for start in range(0, edition.size if metric.name == edition.rank_by else 0, _BLOCK):
            block = rows[start : start + _BLOCK].toarray()
            values[start : start + _BLOCK] = np.where(block.any(axis=1), metric.value(block), np.nan)
    return values
