"""A runner's copies of the inputs, by checksum, and the media that they link to."""

import hashlib
import logging
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from evaluator.challenge.toolbox import TOOLS_PREFIX, lay_out_tools
from evaluator.errors import Failed, InputError, MedVQAError, Reason, first_few
from evaluator.kinds.manifest import Manifest
from evaluator.media.images import is_intact
from evaluator.paths import write_whole
from evaluator.running.sandboxes.base import private_folder
from portal.client.api import Client

_logger = logging.getLogger(__name__)


class InputCache:
    """With `media`, the hidden files are the runner's own, and are only checked."""

    def __init__(self, client: Client, root: Path, media: Path | None) -> None:
        self._client, self._own = client, media and media.resolve()
        # A folder holds links, so it is of no use with another portal or other media.
        self._root = private_folder(root / hashlib.sha256(f"{client.url} {media}".encode()).hexdigest()[:16])
        self._downloads = self._root / "media"
        self._downloads.mkdir(exist_ok=True)
        self._paths_of_run: dict[str, dict[str, Path]] = {}

    def prepare(self, hidden: Collection[str]) -> None:
        """Before the first job, so that a missing file stops the runner and costs no run its tries."""
        for checksum in hidden:
            self._lay_out(checksum, check_again=True)

    def folder(self, checksum: str) -> Path:
        try:
            return self._tools(checksum) if checksum.startswith(TOOLS_PREFIX) else self._lay_out(checksum)
        except MedVQAError as error:
            _logger.error("%s", error)
            raise Failed(Reason.NETWORK_UNAVAILABLE, "The runner could not get the inputs.") from None

    def _lay_out(self, checksum: str, *, check_again: bool = False) -> Path:
        folder = self._root / checksum
        with FileLock(self._root / "lock"):
            if folder.exists() and not check_again:
                return folder
            manifest = self._manifest(checksum)
            # In the order of their names, so that the files' times tell nothing.
            names, own = sorted(set(manifest.files.values())), self._own if manifest.is_hidden else None
            paths = (
                self._own_paths(own, manifest) if own else {name: self._downloads / name for name in names}
            )
            with ThreadPoolExecutor(4) as pool:
                ready = pool.map(self._is_ready if own else self._download, map(paths.__getitem__, names))
                if lacking := [name for name, is_ready in zip(names, ready, strict=True) if not is_ready]:
                    raise InputError(
                        f"{len(lacking):,} files in {own or self._downloads} are missing, damaged or not "
                        f"readable by all: {first_few(lacking)}. Copy the challenge's data/for-runners there "
                        "again."
                    )
            # The downloads are of all splits, so no run may see their folder.
            link = os.symlink if own else os.link
            return manifest.lay_out(folder, lambda name, target: link(paths[name], target))

    def _tools(self, checksum: str) -> Path:
        folder, route = self._root / checksum, f"/runner/tools/{checksum}"

        def download(name: str, target: Path) -> None:
            target.write_bytes(self._client.request("GET", f"{route}/file", params={"name": name}).content)

        return folder if folder.exists() else lay_out_tools(self._client.get(route), folder, download)

    def _manifest(self, checksum: str) -> Manifest:
        return Manifest.model_validate(self._client.get(f"/runner/inputs/{checksum}"))

    def _own_paths(self, media: Path, manifest: Manifest) -> dict[str, Path]:
        """A shard's folder is that of its whole split, which is searched once for all of its shards."""
        if not manifest.shard_of:
            return _own_files(media, manifest.files.values())
        if manifest.shard_of not in self._paths_of_run:
            whole = self._manifest(manifest.shard_of)
            self._paths_of_run[manifest.shard_of] = _own_files(media, whole.files.values())
        return self._paths_of_run[manifest.shard_of]

    def _download(self, path: Path) -> bool:
        if not self._is_ready(path):
            write_whole(path, self._client.request("GET", f"/runner/media/{path.name}").content)
        return self._is_ready(path)

    def _is_ready(self, path: Path) -> bool:
        """Checking 70 GB takes long, so a file is checked again only once it has changed."""
        if not path.is_file() or not (status := path.stat()).st_mode & 0o004:
            return False
        stamp = f"{path} {status.st_size} {status.st_mtime_ns}".encode()
        mark = self._root / "checked" / path.name
        if mark.exists() and mark.read_bytes() == stamp:
            return True
        if is_good := is_intact(path):
            write_whole(mark, stamp)
        return is_good


def _own_files(media: Path, names: Collection[str]) -> dict[str, Path]:
    """A run sees the whole folder of each file that it is given, so that must hold nothing else."""
    wanted, found, crowded = set(names), {}, ""
    for folder in (media, *filter(Path.is_dir, media.iterdir())):
        inside = {path.name for path in folder.iterdir()}
        if inside <= wanted:
            found.update({name: folder / name for name in inside})
        elif inside & wanted:
            others = first_few(sorted(inside - wanted))
            crowded = f"{folder} holds more than the hidden inputs of one split: {others}."
    if crowded and wanted - found.keys():
        raise InputError(f"{crowded} Use a copy of the challenge's data/for-runners.")
    return {name: found.get(name, media / name) for name in names}
