"""One import, from the source's rows to the splits on disk. No split changes unless all is well."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, product

from filelock import FileLock

from evaluator.challenge.config import Task
from evaluator.challenge.features import real_features
from evaluator.challenge.folder import Challenge
from evaluator.challenge.overlaps import find_overlaps, how_to_mend
from evaluator.challenge.split_files import finish_applying
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, counted, is_disk_full
from evaluator.importing.appending import appended, next_free_key
from evaluator.importing.assigning import describe_moves, known_splits
from evaluator.importing.exports import find_originals
from evaluator.importing.ledger import Ledger
from evaluator.importing.marks import marks_by_case
from evaluator.importing.prompts import read_prompt_source
from evaluator.importing.shared_rows import forget_rows, leave_out_shared_rows, remember_rows_taken_out
from evaluator.importing.sources import Source, SourceItems, in_folder, read_source
from evaluator.importing.splits import cut, linked
from evaluator.importing.track_tools import bring_tools, require_source_apart, require_tracks_stay_open
from evaluator.items import HIDDEN_SPLITS, VARIANTS, Item, Split
from evaluator.messages import Control, Fix, Message

PATIENT = re.compile(r"(patient|subject|case|study|encounter)(_?(id|no|number))?")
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
    recut: bool = False,
    keeps_sample: bool = False,
    on_image: Callable[[], None] = lambda: None,
) -> Imported:
    """With `phase`, the hidden splits are that phase's alone. The published ones serve all phases.

    With `keeps_sample`, rows of the sample's cases are left out, where they would otherwise be refused.
    """
    task = challenge.config.task(task.main_number)
    source = in_folder(source, task)
    require_source_apart(challenge, source)
    if phase and challenge.config.require_phase(phase) and not shares.keys() & HIDDEN_SPLITS:
        raise InputError(
            Control.PHASE, " is for the public and the private split. The others serve all phases."
        )
    if append:
        task.task_kind.check_append()
    if append and recut:
        raise InputError(
            Control.RECUT, " starts again from the whole source, so it cannot go with ", Control.APPEND, "."
        )
    targets = {
        split: SplitId(task.number, split, phase if split in HIDDEN_SPLITS else "") for split in shares
    }
    with _importing(challenge):
        notes: list[str] = []
        held = challenge.all_splits()
        stored = {split_id: items for split_id, items in held.items() if split_id.task == task.number}
        part = "test" if Split.TRAIN not in shares else "" if len(shares) > 1 else "train"
        source = replace(source, part=part)
        if append:
            source = replace(source, first_key=next_free_key(item for own in stored.values() for item in own))
        read = _READERS[task.task_kind.source](challenge, task, source, notes, on_image)
        read = replace(read, items=linked(read.items, challenge.media))
        if keeps_sample:
            read = _without_sample_cases(challenge, task, read, notes)
        new, ledger = _divide(challenge, task, read, shares, targets, notes, append=append, recut=recut)
        kept = {split_id: own for split_id, own in stored.items() if split_id not in new}
        _keep_hidden_ids_apart(new, stored if append else kept, notes)
        for split_id in new if append else ():
            new[split_id] = appended(split_id, stored.get(split_id, ()), new[split_id], overwrite=overwrite)
        _check_overlaps(challenge, new, notes)
        require_tracks_stay_open(challenge, task, new)
        unchanged = []
        for split_id in filter(challenge.imported, new):
            if note := _replacing(
                split_id, stored[split_id], new[split_id], overwrite=overwrite or append or recut
            ):
                notes.append(note)
            else:
                unchanged.append(split_id.split)
        notes += bring_tools(challenge, task, source, overwrite=overwrite or append)
        challenge.write_splits(new, ledger.as_file())
        _compute_features(challenge, task, notes, on_image)
    notes += _hint_at_patients(read.items, source)
    allowed = task.shown_columns
    present = {name for item in read.items for name in item.inputs}
    shown = [name for name in allowed if name in present]
    withheld = sorted(present - set(allowed) - {"image_id", "number", VARIANTS})
    return Imported({split_id.split: new[split_id] for split_id in new}, unchanged, shown, withheld, notes)


@contextmanager
def _importing(challenge: Challenge) -> Iterator[None]:
    """One import at a time."""
    try:
        (challenge.folder / "data").mkdir(mode=0o700, exist_ok=True)
        with FileLock(challenge.folder / "data" / "import.lock"):
            finish_applying(challenge.folder)
            yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise InputError(
            "The disk is full. The splits change all together or not at all, so none is damaged. Free some "
            "space and import again, which resumes."
        ) from None


def _without_sample_cases(
    challenge: Challenge, task: Task, read: SourceItems, notes: list[str]
) -> SourceItems:
    ledger = Ledger.read(challenge, challenge.all_splits())
    cases = marks_by_case(task.number, read.items, read.checksums, {})
    published = {case for case, marks in cases.items() if ledger.splits_of(marks) == {Split.SAMPLE}}
    items = [item for item in read.items if item.case not in published]
    notes.append("The sample serves all phases, and stays as it is.")
    if published:
        notes.append(
            f"Left out, since the sample has the same cases: {counted(len(read.items) - len(items), 'row')}."
        )
    return replace(read, items=items)


def _divide(
    challenge: Challenge,
    task: Task,
    read: SourceItems,
    shares: Mapping[Split, float],
    targets: Mapping[Split, SplitId],
    notes: list[str],
    *,
    append: bool,
    recut: bool,
) -> tuple[dict[SplitId, list[Item]], Ledger]:
    """The source's rows by split, and the ledger with their cases in it."""
    held = challenge.all_splits()
    ledger = Ledger.read(challenge, held)
    originals = find_originals(challenge, task.number, read.items, chain.from_iterable(held.values()))
    cases = marks_by_case(task.number, read.items, read.checksums, originals)
    past = {case: ledger.past_splits_of(marks) for case, marks in cases.items()}
    if recut:
        ledger.forget(cases.values())
        served = (split_id for split_id in challenge.stored() if split_id not in targets.values())
        ledger.record_splits({split_id: held[split_id] for split_id in served})
    known = known_splits(cases, ledger, shares, notes, is_recut=recut)
    filled = [split for split, split_id in targets.items() if append and held.get(split_id)]
    splits = cut(read.items, shares, seed=challenge.config.seed, known=known, filled=filled)
    new = {targets[split]: task.task_kind.fit(items, split) for split, items in splits.items()}
    if not recut:
        leave_out_shared_rows(new, held, ledger, originals, notes)
    if not append:
        remember_rows_taken_out(new, held, ledger)
    if recut:
        forget_rows(new, ledger, originals)
    now = {item.case: split_id.split for split_id, items in new.items() for item in items}
    for case, split in now.items():
        ledger.record(cases[case], split)
    if known and len(shares) > 1:
        kept = f"{len(known):,} of {len(cases):,} cases were known, and were not drawn again"
        if recut:
            notes.append(f"{kept}, since another task or phase has them.")
        else:
            notes.append(Message(f"{kept}. ", Control.RECUT, " draws the cut anew."))
    notes += describe_moves(past, now)
    return new, ledger


def _check_overlaps(challenge: Challenge, new: Mapping[SplitId, Sequence[Item]], notes: list[str]) -> None:
    before = {split_id: challenge.imported(split_id) for split_id in challenge.stored()}
    for overlap in find_overlaps({**before, **new}, challenge.media):
        if overlap.is_allowed:
            if overlap.exposed in new or overlap.hidden in new:
                notes.append(str(overlap))
        elif all(old.is_allowed for old in find_overlaps(before, challenge.media)):
            raise InputError(f"{overlap} No split was changed. Remove them from one.")
        else:
            # Splits that overlapped already may need several imports to be mended.
            notes.append(Message(f"Warning: {overlap} ", how_to_mend(overlap, challenge.folder)))


def _hint_at_patients(items: Sequence[Item], source: Source) -> list[str]:
    for column in () if source.cluster_by else filter(PATIENT.fullmatch, items[0].inputs):
        if len({str(item.inputs.get(column)) for item in items}) < len({item.case for item in items}):
            fix = Fix.KEEP_TOGETHER.of(column=column)
            return [Message(f"Several images have the same {column}. To keep them together, ", fix, ".")]
    return []


def _compute_features(
    challenge: Challenge, task: Task, notes: list[str], on_image: Callable[[], None]
) -> None:
    items = (item for split_id in challenge.stored(task.number) for item in challenge.imported(split_id))
    media = [name for item in items for name in item.reference_media]
    for reads in (
        sorted({metric.reads for metric in task.scorers} & {"encoder", "inception"}) if media else ()
    ):
        try:
            real_features(challenge, task, reads, media, on_image)
        except InputError as error:
            notes.append(
                Message("Warning: no submission can be scored yet. ", str(error), " Then import again.")
            )


def _keep_hidden_ids_apart(
    new: dict[SplitId, list[Item]], kept: Mapping[SplitId, Sequence[Item]], notes: list[str]
) -> None:
    """A run file answers both hidden splits, so two sources that each count from 0 must not clash."""
    for split_id, other in product(list(new), kept):
        is_partner = {split_id.split, other.split} == set(HIDDEN_SPLITS)
        if (
            is_partner
            and len({split_id.phase, other.phase} - {""}) < 2
            and _keys(new[split_id]) & _keys(kept[other])
        ):
            new[split_id] = [item._replace(key=f"{split_id.split}/{item.key}") for item in new[split_id]]
            notes.append(f"The {other} has the same ids, so in run files these start with {split_id.split}/.")


def _keys(items: Sequence[Item]) -> set[str]:
    return {item.key for item in items}


def _replacing(split_id: SplitId, old: Sequence[Item], new: Sequence[Item], *, overwrite: bool) -> str:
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
        raise InputError(f"The {split_id} exists and differs: {difference}. ", Fix.REPLACE, f" {consequence}")
    return Message(f"Changed the {split_id}: {difference}. ", Fix.RESTART, consequence)
