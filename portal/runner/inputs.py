"""A runner's copies of the inputs, by checksum, and the media that they link to."""

import hashlib
import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from evaluator.errors import Failed, InputError, MedVQAError, Reason, first_few
from evaluator.kinds.manifest import Manifest
from evaluator.media.images import is_intact
from evaluator.paths import write_whole
from evaluator.running.sandboxes.bubblewrap import private_folder
from portal.client.api import Client

_logger = logging.getLogger(__name__)


class InputCache:
    """With `media`, the hidden files are the runner's own, and are only checked."""

    def __init__(self, client: Client, root: Path, media: Path | None) -> None:
        self._client, self._has_own_media = client, media is not None
        # A folder holds links, so it is of no use with another portal or other media.
        self._root = private_folder(root / hashlib.sha256(f"{client.url} {media}".encode()).hexdigest()[:16])
        self._downloads = self._root / "media"
        self._downloads.mkdir(exist_ok=True)
        self.media = media.resolve() if media else self._downloads
        self._hidden: Collection[str] = ()

    def prepare(self, hidden: Collection[str]) -> None:
        """Before the first job, so that a missing file stops the runner and costs no run its tries."""
        self._hidden = hidden
        wanted = {name for checksum in hidden for name in self._manifest(checksum).files.values()}
        # A hidden run sees the whole folder.
        if self._has_own_media and (others := sorted({path.name for path in self.media.iterdir()} - wanted)):
            raise InputError(
                f"{self.media} holds more than the hidden inputs: {first_few(others)}. Use a copy of the "
                "challenge's data/for-runners."
            )
        for checksum in hidden:
            self._lay_out(checksum, check_again=True)

    def folder(self, checksum: str) -> Path:
        try:
            if checksum not in self._hidden and not (self._root / checksum).exists():
                self._hidden = self._client.get("/runner/hello")["hidden_inputs"]
            return self._lay_out(checksum)
        except MedVQAError as error:
            _logger.error("%s", error)
            raise Failed(Reason.NETWORK_UNAVAILABLE, "The runner could not get the inputs.") from None

    def _lay_out(self, checksum: str, *, check_again: bool = False) -> Path:
        folder, is_hidden = self._root / checksum, checksum in self._hidden
        with FileLock(self._root / "lock"):
            if folder.exists() and not check_again:
                return folder
            manifest = self._manifest(checksum)
            # In the order of their names, so that the files' times tell nothing.
            names = sorted(set(manifest.files.values()))
            media = self.media if is_hidden else self._downloads
            with ThreadPoolExecutor(4) as pool:
                ready = pool.map(
                    self._is_ready if media != self._downloads else self._download, [media / n for n in names]
                )
                if lacking := [name for name, is_ready in zip(names, ready, strict=True) if not is_ready]:
                    raise InputError(
                        f"{len(lacking):,} files in {media} are missing, damaged or not readable by all: "
                        f"{first_few(lacking)}. Copy the challenge's data/for-runners there again."
                    )
            return manifest.lay_out(folder, media, as_links=is_hidden)

    def _manifest(self, checksum: str) -> Manifest:
        return Manifest.model_validate(self._client.get(f"/runner/inputs/{checksum}"))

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
