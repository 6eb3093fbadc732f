from datetime import datetime
from typing import Annotated

from typer import Option

from portal.cli.options import DataDir, Folder


def lock(
    folder: Folder,
    as_of: Annotated[
        datetime | None,
        Option(
            "--as_of", formats=["%Y-%m-%d"], help="Take the packages of this day, and set packages_as_of."
        ),
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Pin the base environment, so that every machine builds the same one."""
    import tomlkit

    from evaluator.challenge.config import FILE_NAME
    from evaluator.challenge.folder import Challenge
    from evaluator.challenge.lock import LOCK_NAME, write_lock
    from evaluator.hub import Hub
    from evaluator.locking import make_lock
    from evaluator.paths import home
    from evaluator.running.machine import Machine
    from portal.base_lock import next_lock
    from portal.opening import open_beside_portal
    from portal.store.folder import DATABASE, data_folder, existing_data_folder

    challenge = Challenge(folder)
    if as_of:
        challenge = challenge.with_config(
            challenge.config.model_copy(update={"packages_as_of": as_of.date()})
        )
    machine = Machine.examine(home() / "runner", Hub(), secret_folders=[challenge.folder])
    if not as_of and (data_dir or (data_folder(folder) / DATABASE).exists()):
        with open_beside_portal(challenge, existing_data_folder(folder, data_dir)) as portal:
            made = next_lock(portal, machine, is_trusted=True)
    else:
        made = make_lock(
            challenge.config.asked_base,
            machine,
            allowed_hosts=challenge.config.allowed_hosts,
            earlier=challenge.lock,
            records=[],
            is_trusted=True,
        )
    if as_of:
        document = tomlkit.parse((folder / FILE_NAME).read_text("utf-8-sig"))
        document["packages_as_of"] = as_of.date()
        (folder / FILE_NAME).write_text(tomlkit.dumps(document), "utf-8")
    versions = made.versions or {}
    for name, version in versions.items():
        print(f"{name}=={version}")
    if made == challenge.lock:
        print(f"{folder / LOCK_NAME} is as it was. To move its versions, give another date with --as_of.")
        return
    write_lock(folder, made)
    print(
        f"Wrote {folder / LOCK_NAME}: Python {made.python} and {len(versions):,} packages. A portal takes it "
        "up at its next start."
    )
