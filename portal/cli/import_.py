from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

from portal.cli.options import ColumnNames, Folder, RealMapping, named_columns

if TYPE_CHECKING:
    from evaluator.challenge.folder import Challenge
    from evaluator.importing.importer import Imported


def import_(
    folder: Folder,
    source: Annotated[str, Option(help="A benchmark's own file or folder, a table, or a Hub data set.")],
    task: Annotated[
        int | None, Option("--task", help="The task's number. A benchmark's own folder fills all tasks.")
    ] = None,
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

    from evaluator.challenge.folder import Challenge
    from evaluator.errors import InputError
    from evaluator.importing.importer import import_source
    from evaluator.importing.sources import Source
    from evaluator.importing.splits import parse_shares
    from evaluator.messages import Fix
    from evaluator.tables.rows import LacksColumns
    from portal.cli.progress import counting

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
    shares, numbers = parse_shares(cut or f"{split}=1"), _tasks_to_fill(challenge, task)
    for number in numbers:
        if len(numbers) > 1:
            print(f"--- Task {number} ---")
        try:
            with counting("images") as advance:
                done = import_source(
                    challenge,
                    challenge.config.task(number),
                    described,
                    shares,
                    phase=phase,
                    overwrite=replace,
                    append=append,
                    recut=recut,
                    on_image=advance,
                )
        except LacksColumns as error:
            raise InputError(str(error), " ", Fix.NAME_COLUMN.of(role=error.first)) from None
        _tell_of_splits(challenge, number, done, by)
        _tell_of_audit(challenge, number, phase, folder)
        _tell_what_is_ready(challenge, number, folder)


def _tasks_to_fill(challenge: "Challenge", task: int | None) -> list[int]:
    from evaluator.benchmarks import format_of

    if task is not None:
        return [challenge.config.task(task).main_number]
    mains = [listed for listed in challenge.config.tasks if not listed.track_of]
    if len(mains) > 1 and not all(format_of(main).file_name for main in mains):
        raise BadParameter("give --task, since this challenge has several.")
    return [main.number for main in mains]


def _tell_of_splits(challenge: "Challenge", number: int, done: "Imported", by: str) -> None:
    from evaluator.challenge.tracks import NOTHING
    from evaluator.ranking.resampling import LEAST_CLUSTERS
    from evaluator.scoring.readiness import judge_costs

    task = challenge.config.task(number)
    kind = task.task_kind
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
    shown = [*(() if task.gives == NOTHING else kind.shown_beside_columns), *done.shown]
    withheld = [kind.prediction_noun, "ids", "paths", "embedded metadata", *done.withheld]
    print(f"Scripts will see: {', '.join(shown)}; shuffled, under opaque names.")
    print(f"They will not see: {', '.join(withheld)}.")
    if task.tools:
        example = next(item for items in done.splits.values() for item in items).image_key
        print(f"Tools see the same, and each row's image_id, such as {example!r}.")
    for note in (*done.notes, *judge_costs(challenge, task)):
        print(note)


def _tell_of_audit(challenge: "Challenge", task: int, phase: str, folder: Path) -> None:
    from evaluator.audit.findings import audit, auditable_splits
    from portal.cli.score_tables import printable

    if hidden := auditable_splits(challenge, task, phase or challenge.config.final_phase):
        found = audit(challenge, hidden)
        for sentence in (
            *(found.warnings() or ["No shortcut and no near copy was found."]),
            found.gaps()[-1],
        ):
            print(printable(sentence))
        print(f"The whole audit: medvqa audit {folder} --task {task}")


def _tell_what_is_ready(challenge: "Challenge", task: int, folder: Path) -> None:
    tracks = [track.number for track in challenge.config.tracks_of(task)]
    if len(tracks) > 1 and not challenge.lacks(task):
        ready = [number for number in tracks if not challenge.lacks(number)]
        named = (f"{challenge.track_name(number) or 'images'} (task {number})" for number in ready)
        print(f"Tracks: {', '.join(named)}.")
        for problem in filter(None, map(challenge.lacks, tracks)):
            print(f"Left out: {problem}")
    print(challenge.lacks(task) or f"Task {task} is ready: medvqa serve {folder}")
