"""One import, from the source's rows to the splits on disk. No split changes unless all is well."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from filelock import FileLock

from evaluator.challenge.config import Task
from evaluator.challenge.features import real_features
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.importing.appending import appended, next_free_key
from evaluator.importing.prompts import read_prompt_source
from evaluator.importing.sources import Source, read_source
from evaluator.importing.splits import check_apart, cut, linked
from evaluator.items import HIDDEN_SPLITS, Item, Split

RESTART = "Restart the portal to use it. "
_PATIENT = re.compile(r"(patient|subject|case|study|encounter)(_?(id|no|number))?")
_READERS = {"questions": read_source, "prompts": read_prompt_source}


@dataclass(frozen=True)
class Imported:
    splits: dict[Split, list[Item]]
    unchanged: list[Split]
    shown: list[str]
    withheld: list[str]
    notes: list[str]


def import_source(
    challenge: Challenge,
    task: Task,
    source: Source,
    shares: Mapping[Split, float],
    *,
    phase: str = "",
    overwrite: bool = False,
    append: bool = False,
    on_image: Callable[[], None] = lambda: None,
) -> Imported:
    """With `phase`, the hidden splits are that phase's alone. The published ones serve all phases."""
    if phase and challenge.config.require_phase(phase) and not shares.keys() & HIDDEN_SPLITS:
        raise InputError("--phase is for the public and the private split. The others serve all phases.")
    if append and task.task_kind.writes_images:
        raise InputError("Prompts are paired by their order, so import them all at once, without --append.")
    (challenge.folder / "data").mkdir(mode=0o700, exist_ok=True)
    with FileLock(challenge.folder / "data" / "import.lock"):
        notes: list[str] = []
        stored = {place: challenge.imported(place) for place in challenge.stored(task.number)}
        part = "test" if Split.TRAIN not in shares else "" if len(shares) > 1 else "train"
        source = replace(source, part=part)
        if append:
            source = replace(source, first_key=next_free_key(item for own in stored.values() for item in own))
        items = linked(
            _READERS[task.task_kind.source](challenge, task, source, notes, on_image), challenge.media
        )
        taken = {
            media: place.split
            for place in challenge.stored()
            if place.task != task.number
            for item in challenge.imported(place)
            for media in item.files
        }
        own_cases = {i.case: place.split for place, own in stored.items() for i in own} if append else {}
        new = {
            SplitId(task.number, split, phase if split in HIDDEN_SPLITS else ""): task.task_kind.fit(
                own, split
            )
            for split, own in cut(items, shares, seed=challenge.config.seed, taken=taken | own_cases).items()
        }
        _check_other_tasks(new, taken, notes)
        kept = {place: own for place, own in stored.items() if place not in new}
        _keep_hidden_ids_apart(new, stored if append else kept, notes)
        for place in new if append else ():
            new[place] = appended(place, stored.get(place, ()), new[place], overwrite=overwrite)
        notes += check_apart({**kept, **new}, challenge.media)
        unchanged = []
        for place in filter(challenge.imported, new):
            if note := _replacing(place, stored[place], new[place], overwrite=overwrite or append):
                notes.append(note)
            else:
                unchanged.append(place.split)
        for place in new:
            challenge.write_split(task.number, place.split, new[place], place.phase)
        _compute_features(challenge, task, notes, on_image)
    notes += _hint_at_patients(items, source)
    allowed = task.shown_columns
    present = {name for item in items for name in item.inputs}
    shown = [name for name in allowed if name in present]
    withheld = sorted(present - set(allowed) - {"image_id", "number"})
    return Imported({place.split: new[place] for place in new}, unchanged, shown, withheld, notes)


def _hint_at_patients(items: Sequence[Item], source: Source) -> list[str]:
    for column in () if source.cluster_by else filter(_PATIENT.fullmatch, items[0].inputs):
        if len({str(item.inputs.get(column)) for item in items}) < len({item.case for item in items}):
            return [
                f"Several images have the same {column}. To keep them together, pass --column case={column}."
            ]
    return []


def _check_other_tasks(
    new: Mapping[SplitId, Sequence[Item]], taken: Mapping[str, Split], notes: list[str]
) -> None:
    leaked: set[str] = set()
    for place, items in new.items():
        is_hidden = place.split in HIDDEN_SPLITS
        files = {media: name for item in items for media, name in item.files.items()}
        leaked |= (own := {m for m in files if (taken.get(m, place.split) in HIDDEN_SPLITS) != is_hidden})
        # A script could hand in the images that another task publishes.
        if is_hidden and (known := own.intersection(m for item in items for m in item.reference_media)):
            raise InputError(
                f"Another task publishes {first_few([files[m] for m in files if m in known])}, so the "
                f"{place} cannot use them as real images. Leave them out of one of the two."
            )
    if leaked:
        notes.append(
            f"Warning: {len(leaked):,} of these images are hidden in one task and published in another."
        )


def _compute_features(
    challenge: Challenge, task: Task, notes: list[str], on_image: Callable[[], None]
) -> None:
    items = (item for place in challenge.stored(task.number) for item in challenge.imported(place))
    media = [name for item in items for name in item.reference_media]
    for reads in (
        sorted({metric.reads for metric in task.scorers} & {"encoder", "inception"}) if media else ()
    ):
        try:
            real_features(challenge, task, reads, media, on_image)
        except InputError as error:
            notes.append(f"Warning: no submission can be scored yet. {error} Then import again.")


def _keep_hidden_ids_apart(
    new: dict[SplitId, list[Item]], kept: Mapping[SplitId, Sequence[Item]], notes: list[str]
) -> None:
    """A run file answers both hidden splits, so two sources that each count from 0 must not clash."""
    for place, other in product(list(new), kept):
        is_partner = {place.split, other.split} == set(HIDDEN_SPLITS)
        if (
            is_partner
            and len({place.phase, other.phase} - {""}) < 2
            and _keys(new[place]) & _keys(kept[other])
        ):
            new[place] = [item._replace(key=f"{place.split}/{item.key}") for item in new[place]]
            notes.append(f"The {other} has the same ids, so in run files these start with {place.split}/.")


def _keys(items: Sequence[Item]) -> set[str]:
    return {item.key for item in items}


def _replacing(place: SplitId, old: Sequence[Item], new: Sequence[Item], *, overwrite: bool) -> str:
    """What to tell the organizer, or nothing if the rows are the same."""
    # Where the image is stored, its name in the source makes no difference.
    before, after = ({i.key: i._replace(image_key=i.picture) for i in items} for items in (old, new))
    if before == after:
        return ""
    changed = sum(before[key] != after[key] for key in before.keys() & after.keys())
    difference = (
        f"{len(after.keys() - before.keys()):,} rows added, {len(before.keys() - after.keys()):,} removed, "
        f"{changed:,} changed"
    )
    consequence = "Its board stays, marked as outdated, until you apply the new scores in Admin → Results."
    if not overwrite:
        raise InputError(
            f"The {place} exists and differs: {difference}. Pass --replace to replace it, or --append to "
            f"add to it. {consequence}"
        )
    return f"Changed the {place}: {difference}. {RESTART}{consequence}"
