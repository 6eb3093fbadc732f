"""A challenge's own folder in a storage, beside the portal's data."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.challenge.lock import LOCK_NAME
from evaluator.challenge.split_files import files_of_splits, split_path
from evaluator.items import HIDDEN_SPLITS, Split
from portal.backup.packs import Contents, Pack, read_contents, unpack, write_pack
from portal.backup.storage import MANIFEST, Conflict, Storage, StorageError

CHALLENGE, FOR_RUNNERS = "challenge", "data/for-runners"
_TRIES = 10


def challenge_files(challenge: Challenge, *, hidden_media: bool = True) -> dict[str, Path]:
    """What a portal needs. Without `hidden_media`, that is the sample's media and the real images."""
    media = {
        name
        for split_id in challenge.stored()
        for item in challenge.imported(split_id)
        for name in (
            item.files
            if split_id.split == Split.SAMPLE
            or (
                hidden_media
                and split_id.split in (*HIDDEN_SPLITS, *challenge.config.task(split_id.task).downloads)
            )
            else item.reference_media
        )
    }
    # A standing benchmark may borrow its sample from the public split.
    for task in challenge.config.tasks:
        media.update(name for item in challenge.items(task.number, Split.SAMPLE) for name in item.files)
    challenge.require_media(media)
    return _files_with(challenge, media)


def backup_files(challenge: Challenge, notes: list[str], *, hidden_media: bool = True) -> dict[str, Path]:
    """What a portal needs, and the media of every other split. `notes` gets what could not be included."""
    media = set()
    for split_id, items in challenge.all_splits().items():
        if hidden_media or split_id.split not in HIDDEN_SPLITS:
            names = {name for item in items for name in item.files}
            # A folder that was fetched from a Space has no train images that the Space did not offer.
            at_hand = {name for name in names if (challenge.media / name).exists()}
            if lacking := len(names - at_hand):
                notes.append(
                    f"{challenge.media} lacks {lacking:,} images of the {split_id} of task {split_id.task}."
                )
            media |= at_hand
    files = challenge_files(challenge, hidden_media=hidden_media) | _files_with(challenge, media)
    for task in challenge.config.tasks:
        named = [path for table in task.metric_tables for path in table.files(challenge.folder)]
        if task.encoder and (challenge.folder / task.encoder).is_dir():
            named.append((challenge.folder / task.encoder).resolve())
        notes += [
            f"{path} is outside the challenge's folder, so copy it yourself."
            for path in named
            if not path.is_relative_to(challenge.folder)
        ]
    return files


def _files_with(challenge: Challenge, media: Iterable[str]) -> dict[str, Path]:
    folder, tasks = challenge.folder, challenge.config.tasks
    paths = [
        folder / FILE_NAME,
        *folder.glob(LOCK_NAME),
        *files_of_splits(folder),
        *folder.glob("data/features/[!.]*"),
    ]
    paths += challenge.pictures().values()
    paths += [
        path
        for task in tasks
        for table in task.metric_tables
        for path in table.files(folder)
        if path.is_relative_to(folder)
    ]
    for box in (task.toolbox for task in tasks if task.toolbox):
        paths += map(box.folder.joinpath, box.listing)
    for encoder in (folder / task.encoder for task in tasks if task.encoder):
        if encoder.is_dir() and encoder.resolve().is_relative_to(folder):
            paths += filter(Path.is_file, encoder.resolve().rglob("*"))
    return {
        path.relative_to(folder).as_posix(): path for path in (*paths, *map(challenge.media.joinpath, media))
    }


def gather_for_runners(challenge: Challenge) -> None:
    """The hidden inputs alone, with a folder for each split, since a run sees its folders whole."""
    root = challenge.folder / FOR_RUNNERS
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    for task in (task for task in challenge.ready_tasks if task.runs_jobs):
        for test_set in challenge.test_sets(task.number):
            folder = root / f"task{task.number}-{split_path(root, test_set.id).stem}"
            given = {name for item in test_set.items for name in task.given(item).media}
            variants = (row.item for row in test_set.changed_rows if row.change in task.own_perturbations)
            changed = {name for item in variants for name in item.media} - given
            for own, names in ((folder, given), (folder.with_name(f"{folder.name}-variants"), changed)):
                for name in names:
                    own.mkdir(exist_ok=True)
                    (own / name).hardlink_to(challenge.media / name)


def put_challenge(storage: Storage, files: dict[str, Path], *, overwrite: bool = False) -> None:
    """Media are packed by the first letter of their names, so an edit of the rules uploads none of them."""
    groups: dict[str, dict[str, Path]] = {}
    for name, path in files.items():
        groups.setdefault(path.name[0] if name.startswith("data/media/") else "", {})[name] = path
    with tempfile.TemporaryDirectory(dir=files[FILE_NAME].parent, prefix=".packs-") as name:
        packed = dict(write_pack(CHALLENGE, groups[group], Path(name)) for group in sorted(groups))

        def contents(old: Contents) -> Contents:
            if old.is_edited and not overwrite:
                raise StorageError(
                    "The challenge has been changed in Admin since it was deployed. Fetch it with "
                    f"`medvqa restore NEW_DIR --source {storage.location}`, and deploy that with --overwrite."
                )
            return Contents(packs=list(packed))

        _commit(storage, packed, contents, Path(name))


def add_to_challenge(storage: Storage, files: dict[str, Path], scratch: Path) -> None:
    """What Admin has changed, as a further pack."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".packs-") as name:
        pack, path = write_pack(CHALLENGE, files, Path(name))

        def contents(old: Contents) -> Contents:
            return Contents(
                packs=[*(earlier for earlier in old.packs if earlier != pack), pack], is_edited=True
            )

        _commit(storage, {pack: path}, contents, Path(name))


def _commit(
    storage: Storage, packed: dict[Pack, Path], change: Callable[[Contents], Contents], scratch: Path
) -> None:
    for attempt in range(_TRIES):
        head = storage.head()
        contents = change(read_contents(storage, head, CHALLENGE) or Contents())
        add = {pack.name: path for pack, path in packed.items() if pack.name not in head.names}
        add[f"{CHALLENGE}/{MANIFEST}"] = contents.write(scratch)
        try:
            storage.commit(head.version, add, contents.unneeded(CHALLENGE, head.names))
            return
        except Conflict:
            # The portal is writing too.
            if attempt == _TRIES - 1:
                raise


def get_challenge(storage: Storage, folder: Path) -> None:
    head = storage.head()
    contents = read_contents(storage, head, CHALLENGE)
    if not contents:
        raise StorageError(f"{storage.location} holds no challenge. `medvqa deploy` puts one there.")
    incoming = folder.with_name(f".{folder.name}.incoming")
    shutil.rmtree(incoming, ignore_errors=True)
    (incoming / "data").mkdir(mode=0o700, parents=True)
    for pack in contents.packs:
        unpack(storage, head, pack, incoming)
    incoming.replace(folder)
