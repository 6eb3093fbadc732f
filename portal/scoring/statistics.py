"""Reading back an edition's cases, and each run's statistics on them."""

import json

import numpy as np

from evaluator.metrics import METRICS
from evaluator.metrics.base import Floats, Metric, Rows, mean_of
from evaluator.metrics.composed import Summary, averaged
from evaluator.scoring.assessment import unpack_statistics
from portal.store.files import Files, cases_key, statistics_key
from portal.store.tables import Edition

_BLOCK = 1000


def keys_and_cases(files: Files, edition: Edition) -> list[tuple[str, str]]:
    """In the order of its statistics. Empty for rows that were replaced under format 1."""
    return list(json.loads(files.text(cases_key(edition.fingerprint)) or "[]"))


def run_statistics(files: Files, edition: Edition, run: int) -> list[tuple[Summary, Rows]]:
    if not (path := files.path(statistics_key(run, edition.tag))).exists():
        return []
    found = {}
    for name, rows in unpack_statistics(path).items():
        facts = edition.metrics.get(name, {"id": ""})
        if isinstance(metric := METRICS.get(facts["id"]), Metric):
            found[name] = Summary(name, metric.range, metric.value_as_of(facts["version"])), rows
        # The others are the challenge's own, and are means.
        elif facts["id"]:
            found[name] = Summary(name, (0, 1) if facts["is_share"] else (-np.inf, np.inf), mean_of), rows
    for name, facts in edition.metrics.items():
        if facts.get("mean"):
            found[name] = averaged(name, facts["mean"], found)
    return list(found.values())


def item_values(files: Files, edition: Edition, run: int, name: str = "") -> Floats:
    """A metric, by default the ranking one, on each item, or NaN. Only a mean is the mean of these."""
    values = np.full(edition.size, np.nan)
    for metric, rows in run_statistics(files, edition, run):
        for start in range(0, edition.size if metric.name == (name or edition.rank_by) else 0, _BLOCK):
            block = rows[start : start + _BLOCK].toarray()
            values[start : start + _BLOCK] = np.where(block.any(axis=1), metric.value(block), np.nan)
    return values
