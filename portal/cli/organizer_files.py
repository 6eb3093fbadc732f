"""Files that an organizer gets from a challenge's own folder, or from its portal."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from typer import BadParameter

from evaluator.challenge.folder import Challenge
from evaluator.paths import home
from portal.accounts.actors import Actor
from portal.client.api import Client
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.opening import open_beside_portal
from portal.store.folder import data_folder, existing_data_folder


def fetch(
    folder: Path | None,
    data: Path | None,
    url: str,
    route: str,
    make: Callable[[Portal, LeaderboardCache, Actor], bytes],
) -> bytes:
    if folder is None:
        return Client.require(url).request("GET", f"/admin/{route}").content
    if url:
        raise BadParameter("give either a folder or --portal.")
    if str(folder) == "demo" and not folder.exists():
        demo = data or home() / "demo"
        folder, data = demo / "challenge", data_folder(demo)
    with open_beside_portal(Challenge(folder), existing_data_folder(folder, data)) as portal:
        return make(portal, LeaderboardCache(portal), Actor(name="the command line", is_organizer=True))


def unpack(content: bytes, out: Path, *, first: str = "") -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(out)
        names = archive.namelist()
    print(
        f"Wrote {len(names):,} files. Open {out / first}." if first else f"Wrote {', '.join(names)} in {out}."
    )
