"""Reading a long table of values, in challengeR's format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evaluator.errors import InputError
from evaluator.metrics.base import Floats
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row

_COLUMNS = Columns(
    {
        "task": "task",
        "case": "case case_id",
        "algorithm": "algorithm alg_name team model",
        "value": "value score",
        "cluster": "cluster",
    },
    ["case", "algorithm", "value"],
)
_MOST_VALUES = 100_000_000


@dataclass(frozen=True)
class Cases:
    """One task."""

    algorithms: list[str]
    cases: list[str]
    clusters: list[str]
    # Algorithm by case, with NaN where there is none.
    values: Floats


def read_cases(path: Path) -> dict[str, Cases]:
    values: dict[str, dict[tuple[str, str], float | None]] = {}
    clusters: dict[str, dict[str, str]] = {}
    for row in read_table(path, _COLUMNS):
        task, algorithm, case = _name(row, "task") or "all", _name(row, "algorithm"), _name(row, "case")
        cluster = _name(row, "cluster") or case
        if (algorithm, case) in values.setdefault(task, {}):
            raise row.error(f"{algorithm} has a second value for the case {case}")
        if (known := clusters.setdefault(task, {}).setdefault(case, cluster)) != cluster:
            raise row.error(f"the case {case} is in the cluster {cluster} here, and in {known} above")
        values[task][algorithm, case] = row.decimal("value")
    algorithms = sorted({algorithm for own in values.values() for algorithm, _ in own})
    if not algorithms:
        raise InputError(f"{path.name} has no rows.")
    if len(algorithms) > 2000 or len(algorithms) * sum(map(len, clusters.values())) > _MOST_VALUES:
        raise InputError(
            f"{path.name} has {len(algorithms):,} algorithms, too many for its cases. Check its columns."
        )
    tasks = {}
    for task, own in sorted(values.items()):
        cases = sorted(clusters[task])
        table = np.array([[own.get((algorithm, case)) for case in cases] for algorithm in algorithms], float)
        if np.isnan(table).all():
            raise InputError(f"{path.name} has no value at all for the task {task}.")
        tasks[task] = Cases(algorithms, cases, [clusters[task][case] for case in cases], table)
    return tasks


def _name(row: Row, column: str) -> str:
    return " ".join(row.text(column, required=column in row.cells).split())
