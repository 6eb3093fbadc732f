"""One import, from the source's rows to the splits on disk. No split changes unless all is well."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from filelock import FileLock

from evaluator.challenge.config import Task
from evaluator.challenge.features import real_features
from evaluator.challenge.folder import Challenge, checksum
from evaluator.errors import InputError, first_few
from evaluator.importing.prompts import fit_to_split, read_prompt_source
from evaluator.importing.sources import Source, read_source
from evaluator.importing.splits import check_apart, cut
from evaluator.items import HIDDEN_SPLITS, Item, Split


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
    overwrite: bool = False,
    on_image: Callable[[], None] = lambda: None,
) -> Imported:
    (challenge.folder / "data").mkdir(mode=0o700, exist_ok=True)
    with FileLock(challenge.folder / "data" / "import.lock"):
        notes: list[str] = []
        items = (read_prompt_source if task.is_generation else read_source)(
            challenge, task, source, notes, on_image
        )
        others = [other.number for other in challenge.config.tasks if other is not task]
        taken = {
            media: split
            for n in others
            for split in Split
            for i in challenge.items(n, split)
            for media in i.files
        }
        new = cut(items, shares, seed=challenge.config.seed, taken=taken)
        if task.is_generation:
            new = {split: fit_to_split(new[split], split) for split in new}
            _refuse_known_references(new, taken)
        kept = {split: challenge.items(task.number, split) for split in Split if split not in new}
        check_apart({**kept, **new})
        _keep_hidden_ids_apart(new, kept, notes)
        if leaked := {
            media
            for split in new
            for item in new[split]
            for media in item.files
            if (taken.get(media, split) in HIDDEN_SPLITS) != (split in HIDDEN_SPLITS)
        }:
            notes.append(
                f"Warning: {len(leaked):,} of these images are hidden in one task and published in another."
            )
        unchanged = [
            split
            for split in new
            if challenge.checksum(task.number, split) == checksum(new[split], task.encoder)
        ]
        for split in new.keys() - unchanged:
            if old := challenge.items(task.number, split):
                notes.append(_replacing(split, old, new[split], overwrite=overwrite))
        for split in new:
            challenge.write_split(task.number, split, new[split])
        _compute_features(challenge, task, notes, on_image)
    allowed = task.shown_columns
    present = {name for item in items for name in item.inputs}
    shown = [name for name in allowed if name in present]
    return Imported(new, unchanged, shown, sorted(present - set(allowed) - {"image_id", "number"}), notes)


def _refuse_known_references(new: Mapping[Split, Sequence[Item]], taken: Mapping[str, Split]) -> None:
    """A script could hand in the images that another task publishes."""
    for split in (split for split in HIDDEN_SPLITS if split in new):
        files = {media: name for item in new[split] for media, name in item.files.items()}
        if known := [name for media, name in files.items() if taken.get(media, split) not in HIDDEN_SPLITS]:
            raise InputError(
                f"Another task publishes {first_few(known)}, so the {split} split cannot use them as real "
                "images. Leave them out of one of the two."
            )


def _compute_features(
    challenge: Challenge, task: Task, notes: list[str], on_image: Callable[[], None]
) -> None:
    media = [name for split in Split for item in challenge.items(task.number, split) for name in item.files]
    for reads in (
        sorted({metric.reads for metric in task.scorers} & {"encoder", "inception"}) if media else ()
    ):
        try:
            real_features(challenge, task, reads, media, on_image)
        except InputError as error:
            notes.append(f"Warning: no entry can be scored yet. {error} Then import again.")


def _keep_hidden_ids_apart(
    new: dict[Split, list[Item]], kept: Mapping[Split, Sequence[Item]], notes: list[str]
) -> None:
    """One run answers both hidden splits, so two sources that each count from 0 must not clash."""
    for split, other in (HIDDEN_SPLITS, HIDDEN_SPLITS[::-1]):
        if {item.key for item in new.get(split, ())} & {item.key for item in kept.get(other, ())}:
            new[split] = [item._replace(key=f"{split}/{item.key}") for item in new[split]]
            notes.append(f"The {other} split has the same ids, so in run files these start with {split}/.")


def _replacing(split: Split, old: Sequence[Item], new: Sequence[Item], *, overwrite: bool) -> str:
    before, after = ({item.key: item for item in items} for items in (old, new))
    changed = sum(checksum([before[key]]) != checksum([after[key]]) for key in before.keys() & after.keys())
    difference = (
        f"{len(after.keys() - before.keys()):,} rows added, {len(before.keys() - after.keys()):,} removed, "
        f"{changed:,} changed"
    )
    consequence = (
        "Existing scores stay as they are, marked as outdated, until an organizer scores them again."
    )
    if not overwrite:
        raise InputError(
            f"The {split} split exists and differs: {difference}. Pass --replace to replace it. {consequence}"
        )
    return f"Replaced the {split} split: {difference}. Restart the portal to use it. {consequence}"
