from pathlib import Path
from typing import Annotated

from typer import Option

from portal.cli.options import DataDir, Folder


def backup(
    folder: Folder,
    to: Annotated[Path, Option(help="A new folder for the backup.")],
    media_on_runners: Annotated[
        bool, Option("--media_on_runners", help="Leave the hidden media out.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Copy a challenge and its portal's data. The portal may be running."""
    from evaluator.challenge.folder import Challenge
    from evaluator.errors import InputError
    from portal.backup.challenge import backup_files, put_challenge
    from portal.backup.state import StateBackup
    from portal.backup.storage import SIGN, FolderStorage
    from portal.store.folder import existing_data_folder

    notes: list[str] = []
    files = backup_files(Challenge(folder), notes, hidden_media=not media_on_runners)
    data = existing_data_folder(folder, data_dir)
    if any(to.glob("*")):
        raise InputError(f"{to} is not empty. Each backup needs a folder of its own.")
    to.mkdir(mode=0o700, parents=True, exist_ok=True)
    (to / SIGN).touch()
    storage = FolderStorage(to)
    StateBackup(storage, data, is_one_off=True).save_once()
    put_challenge(storage, files)
    for note in notes:
        print(f"Not in the backup: {note}")
    print(f"Backed up to {to}, which now holds the answers. Restore with: medvqa restore DIR --source {to}")


def restore(
    folder: Folder,
    source: Annotated[str, Option(help="A backup, a storage folder or hf://datasets/owner/name.")],
    earlier: Annotated[int, Option(min=0, help="Go back this many copies of the database.")] = 0,
    data_dir: DataDir = None,
) -> None:
    """Bring a portal's data back, and its challenge too if DIR has none. It overwrites nothing."""
    from huggingface_hub import get_token

    from evaluator.challenge.config import FILE_NAME
    from evaluator.errors import InputError
    from portal.backup.challenge import get_challenge
    from portal.backup.state import StateBackup
    from portal.backup.storage import open_storage
    from portal.settings import Settings
    from portal.store.folder import DATABASE, data_folder

    settings, data = Settings.from_environment(), data_folder(folder, data_dir)
    if (data / DATABASE).exists():
        raise InputError(f"{data} holds a portal's data already. Move it away, or choose another --data-dir.")
    token = settings.token_for_storage or get_token()
    storage = open_storage(source, token=token, endpoint=settings.hf_endpoint)
    if not (folder / FILE_NAME).exists():
        if any(folder.glob("*")):
            raise InputError(f"{folder} is neither empty nor a challenge's folder.")
        get_challenge(storage, folder.resolve())
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    StateBackup(storage, data).restore(earlier=earlier, is_own=source == settings.storage)
    print(f"Restored. Start it with: medvqa serve {folder}{f' --data-dir {data}' if data_dir else ''}")
    if settings.storage:
        print("Name a new, empty MEDVQA_STORAGE first, unless this is to take the running portal's place.")
