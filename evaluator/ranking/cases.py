"""Reading a long table of values, in challengeR's format."""

from pathlib import Path

import pandas as pd

from evaluator.errors import InputError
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


def read_cases(path: Path) -> dict[str, pd.DataFrame]:
    """For each task, a row for each case and its cluster, and a column for each algorithm. A gap is NaN."""
    values: dict[tuple[str, str, str, str], float | None] = {}
    clusters: dict[tuple[str, str], str] = {}
    for row in read_table(path, _COLUMNS):
        task, algorithm, case = _name(row, "task") or "all", _name(row, "algorithm"), _name(row, "case")
        cluster = _name(row, "cluster") or case
        known = clusters.setdefault((task, case), cluster)
        key = (task, case, known, algorithm)
        if key in values:
            raise row.error(f"{algorithm} has a second value for the case {case}")
        if known != cluster:
            raise row.error(f"the case {case} is in the cluster {cluster} here, and in {known} above")
        values[key] = row.decimal("value")
    algorithms = len({key[-1] for key in values})
    if not algorithms:
        raise InputError(f"{path.name} has no rows.")
    if algorithms > 2000 or algorithms * len(clusters) > _MOST_VALUES:
        raise InputError(
            f"{path.name} has {algorithms:,} algorithms, too many for its cases. Check its columns."
        )
    table = pd.Series(values, dtype=float).rename_axis(["task", "case", "cluster", "algorithm"]).unstack()
    tasks = {task: own.droplevel("task") for task, own in table.groupby(level="task")}
    if empty := [task for task, own in tasks.items() if not own.count().any()]:
        raise InputError(f"{path.name} has no value at all for the task {empty[0]}.")
    return tasks


def _name(row: Row, column: str) -> str:
    # JSON can hold half a character, which pandas cannot.
    return " ".join(row.text(column, required=column in row.cells).split()).encode(errors="replace").decode()
