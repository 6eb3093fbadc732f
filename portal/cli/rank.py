import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from portal.cli.options import AsJson


def rank(
    cases: Annotated[Path, Argument(metavar="CASES", help="A table: task, case, algorithm, value, cluster.")],
    direction: Annotated[Literal["higher", "lower"], Option(help="Which values are better.")] = "higher",
    worst: Annotated[
        float | None, Option(help="What a missing case counts as; else the task's worst.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    out: Annotated[Path | None, Option(help="A folder for the figures and the paper's tables.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank any table of per-case values, with intervals and tests."""
    from dataclasses import asdict

    from evaluator.metrics.base import sign_of
    from evaluator.paths import write_whole
    from evaluator.ranking.cases import read_cases
    from evaluator.ranking.of_cases import Ranking, rank_cases
    from evaluator.ranking.paper import paper_files
    from portal.cli.score_tables import print_columns

    def plain(ranking: Ranking) -> list[dict[str, object]]:
        names = {"name": "algorithm", "interval": "score_interval"}
        return [
            {names.get(k, k): value for k, value in placing._asdict().items()} for placing in ranking.placings
        ]

    found = rank_cases(read_cases(cases), sign=sign_of(direction), worst=worst, seed=seed)
    for note in found.notes:
        print(note, file=sys.stderr)
    if out:
        for name, text in paper_files(cases.stem, found.sections()).items():
            write_whole(out / name, text.encode(errors="replace"))
    if as_json:
        tasks = {task: plain(ranking) for task, ranking in found.tasks.items()}
        schemes = found.schemes and asdict(found.schemes)
        print(
            json.dumps(
                {
                    "ranking": plain(found.overall),
                    "tasks": tasks,
                    "schemes": schemes,
                    "missing": found.missing,
                }
            )
        )
        return
    for table in (table for section in found.sections() for table in section.tables):
        print(table.caption)
        print_columns([table.header, *table.rows])
        print()
