import gc
import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import AsJson, ColumnNames, Competition, RealMapping, TaskNumber, named_columns


def score(
    competition: Competition,
    task: TaskNumber,
    references: Annotated[Path, Option(help="The answers, in the benchmark's own format or as a table.")],
    predictions: Annotated[Path, Option(help="The run, likewise.")],
    real_mapping: RealMapping = None,
    column: ColumnNames = None,
    rows: Annotated[
        Path | None, Option(help="Write each row's reply, reading, reference and scores to this CSV file.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write the groups and the mistakes to this HTML file.")
    ] = None,
    data_root: Annotated[Path | None, Option("--data_root", help="The images' folder, for --report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run file against references."""
    from evaluator.benchmarks import find_config
    from evaluator.benchmarks.gi_images import read_features
    from evaluator.benchmarks.runs import read_both
    from evaluator.metrics import cautions
    from evaluator.metrics.judging.judge import Judge
    from evaluator.scoring import scores
    from evaluator.scoring.outputs import measure_rows
    from evaluator.scoring.readiness import idle_metrics
    from evaluator.scoring.rows import read_rows, rows_file
    from portal.cli.score_tables import print_scores

    # Nothing here makes a cycle, and looking for them among a million rows takes a third of the time.
    gc.disable()
    chosen = find_config(competition).task(task)
    if (chosen.scored_by.reads == "text") == bool(real_mapping):
        raise BadParameter("--real_mapping is needed for generated images, and for no other task.")
    if (rows or report) and real_mapping:
        raise BadParameter("--rows is for replies, and not for generated images. So is --report.")
    if (
        rows
        and rows.exists()
        and any(rows.samefile(path) for path in (references, predictions) if path.exists())
    ):
        raise BadParameter(f"--rows would overwrite {rows}. Name another file.")
    if real_mapping:
        items, sets = read_features(references, predictions, real_mapping)
        result = scores.measure(chosen, items, {"encoder": sets}).result
    else:
        items, answers = read_both(chosen, references, predictions, named_columns(column))
        for name in idle_metrics(chosen, items):
            print(f"Warning: no row meets the `only` of {name}, so it has no value.", file=sys.stderr)
        for variant, judge in chosen.variants(Judge):
            print(
                f"The judge {variant.name}: {judge.cost(list(filter(variant.applies_to, items)))}.",
                file=sys.stderr,
            )
        in_order = [answers[item.key] for item in items]
        measured = measure_rows(chosen, items, in_order, with_card=bool(report))
        result = measured.result
        if rows:
            rows.write_bytes(rows_file(read_rows(chosen, items, in_order), measured))
        if report:
            from evaluator.importing.finder import Finder
            from evaluator.inference.reports import write_run_report
            from portal.cli.mistakes import tell_of

            finder, title = data_root and Finder(data_root), f"{predictions.name}: {chosen.title}"
            mistakes = write_run_report(
                report,
                title,
                chosen,
                items,
                in_order,
                measured,
                lambda item: [finder.find(name) for name in item.image_key.split("+")] if finder else [],
            )
            tell_of(mistakes, report)
        for caution in cautions(chosen.metric_ids, list(answers.values())):
            print(f"Warning: {caution}", file=sys.stderr)
    if chosen.unofficial:
        print("These scores are unofficial: the benchmark defines none for this task.", file=sys.stderr)
    if as_json:
        print(result.model_dump_json())
    else:
        print_scores("all", result, by_group=True)
