from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from portal.cli.options import ColumnNames, Folder, RealMapping, TaskNumber, named_columns


def import_(
    folder: Folder,
    task: TaskNumber,
    source: Annotated[str, Option(help="A benchmark's own file, a table, or a Hub data set.")],
    split: Annotated[
        Literal["sample", "train", "public", "private"] | None, Option(help="The split to fill.")
    ] = None,
    cut: Annotated[str, Option(help="Fill several splits instead: sample=2,public=49,private=49.")] = "",
    phase: Annotated[str, Option(help="Make the hidden splits this phase's alone.")] = "",
    by: Annotated[str, Option(help="A column, such as the patient, to cut by and to cluster on.")] = "",
    data_root: Annotated[
        Path | None, Option("--data_root", help="The images' folder; else the source's.")
    ] = None,
    column: ColumnNames = None,
    where: Annotated[
        list[str] | None, Option(help="Take only the rows with COLUMN=VALUE, or COLUMN!=VALUE.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add the rows to those that the split has.")] = False,
    questions: Annotated[
        Path | None, Option(help="The questions, where they have a file of their own.")
    ] = None,
    real_mapping: RealMapping = None,
    source_split: Annotated[str | None, Option(help="The Hub data set's split.")] = None,
    source_config: Annotated[str | None, Option(help="The Hub data set's configuration.")] = None,
    skip_missing: Annotated[
        bool, Option("--skip_missing", help="Leave out rows without an image or an answer.")
    ] = False,
    replace: Annotated[bool, Option("--replace", help="Replace a split that exists and differs.")] = False,
    recut: Annotated[
        bool, Option("--recut", help="Draw the cut anew. Without it, known cases keep their splits.")
    ] = False,
) -> None:
    """Load questions, answers and images into a challenge."""
    if bool(split) == bool(cut):
        raise BadParameter("give either --split or --cut.")
    columns = dict(named_columns(column))
    by = columns.pop("case", by)

    from evaluator.audit.findings import audit, auditable_splits
    from evaluator.challenge.folder import Challenge
    from evaluator.errors import InputError
    from evaluator.importing.importer import import_source
    from evaluator.importing.sources import Source
    from evaluator.importing.splits import parse_shares
    from evaluator.ranking.resampling import LEAST_CLUSTERS
    from evaluator.scoring.readiness import judge_costs
    from evaluator.tables.rows import LacksColumns
    from portal.cli.progress import counting
    from portal.cli.score_tables import printable

    challenge = Challenge(folder)
    described = Source(
        source,
        data_root,
        columns,
        questions,
        by,
        source_split,
        source_config,
        skip_missing,
        real_mapping,
        where or (),
    )
    shares = parse_shares(cut or f"{split}=1")
    try:
        with counting("images") as advance:
            done = import_source(
                challenge,
                challenge.config.task(task),
                described,
                shares,
                phase=phase,
                overwrite=replace,
                append=append,
                recut=recut,
                on_image=advance,
            )
    except LacksColumns as error:
        raise InputError(f"{error} Name yours like this: --column {error.first}=NAME.") from None
    kind = challenge.config.task(task).task_kind
    for name, items in done.splits.items():
        images = len({picture for item in items for picture in kind.pictures_of(item)})
        state = " (unchanged)" if name in done.unchanged else ""
        units = len({item.case for item in items})
        print(
            f"{name}: {len(items):,} rows on {images:,} images{f', {units:,} by {by}' if by else ''}{state}"
        )
        if name in ("public", "private") and units < LEAST_CLUSTERS:
            print(
                f"  Its ranking will have no intervals: they need {LEAST_CLUSTERS} independent units, not "
                f"{units}."
            )
    shown = [*kind.shown_beside_columns, *done.shown]
    withheld = [kind.prediction_noun, "ids", "paths", "embedded metadata", *done.withheld]
    print(f"Scripts will see: {', '.join(shown)}; shuffled, under opaque names.")
    print(f"They will not see: {', '.join(withheld)}.")
    for note in (*done.notes, *judge_costs(challenge, challenge.config.task(task))):
        print(note)
    if hidden := auditable_splits(challenge, task, phase or challenge.config.final_phase):
        found = audit(challenge, hidden)
        for sentence in (
            *(found.warnings() or ["No shortcut and no near copy was found."]),
            found.gaps()[-1],
        ):
            print(printable(sentence))
        print(f"The whole audit: medvqa audit {folder} --task {task}")
    print(challenge.lacks(task) or f"Task {task} is ready: medvqa serve {folder}")
