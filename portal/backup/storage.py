"""Where copies are kept: a private data set on the Hub, or a folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import httpx2
from filelock import FileLock
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_session, hf_hub_url

from evaluator.downloads import bearer, download
from evaluator.errors import MedVQAError, is_disk_full
from evaluator.hub import own_words

HUB_PREFIX = "hf://datasets/"
MANIFEST, SIGN = "manifest.json", "medvqa-storage"
_SECONDS = 120


class StorageError(MedVQAError):
    """The storage cannot be read or written."""


class Conflict(StorageError):
    """Somebody else has written since."""


class Head(NamedTuple):
    version: str
    names: frozenset[str]


class Storage(Protocol):
    location: str
    # Whether commits are rationed.
    is_limited: bool

    def head(self) -> Head: ...

    def fetch(self, name: str, version: str, target: Path) -> None: ...

    def commit(self, parent: str, add: Mapping[str, Path], delete: Collection[str]) -> str:
        """All or nothing, and only on top of `parent`. Returns the new version."""

    def forget_history(self) -> None: ...

    def require_writable(self) -> None: ...


def open_storage(location: str, *, token: str | None, endpoint: str) -> Storage:
    if location.startswith(HUB_PREFIX):
        return HubStorage(location.removeprefix(HUB_PREFIX), HfApi(endpoint=endpoint, token=token or False))
    return FolderStorage(Path(location))


class FolderStorage:
    is_limited = False

    def __init__(self, folder: Path) -> None:
        self._folder, self.location = folder, str(folder)

    def head(self) -> Head:
        # The mount point of a disk that is not mounted would look like a new challenge.
        sign = self._folder / SIGN
        if not sign.exists():
            raise StorageError(
                f"{sign} is missing. Mount the storage or, if it is a new one, make the folder and that "
                "empty file."
            )
        with self._failures():
            paths = sorted(self._folder.glob("*/[!.]*"))
            manifests = b"".join(path.read_bytes() for path in paths if path.name == MANIFEST)
        names = frozenset(path.relative_to(self._folder).as_posix() for path in paths)
        return Head(hashlib.sha256(manifests).hexdigest(), names)

    def fetch(self, name: str, version: str, target: Path) -> None:
        with self._failures():
            shutil.copyfile(self._folder / name, target)

    def commit(self, parent: str, add: Mapping[str, Path], delete: Collection[str]) -> str:
        self.head()
        with self._failures(), FileLock(self._folder / "lock"):
            if self.head().version != parent:
                raise Conflict(f"{self.location} has changed.")
            # A manifest comes last, since nothing counts until it is named there.
            for name in sorted(add, key=lambda name: name.endswith(MANIFEST)):
                target = self._folder / name
                target.parent.mkdir(mode=0o700, exist_ok=True)
                partial = target.with_name(".partial")
                shutil.copyfile(add[name], partial)
                _sync(partial)
                partial.replace(target)
                _sync(target.parent)
            for name in delete:
                (self._folder / name).unlink(missing_ok=True)
            return self.head().version

    def forget_history(self) -> None:
        """A folder has none."""

    def require_writable(self) -> None:
        with self._failures():
            tempfile.TemporaryFile(dir=self._folder).close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"The storage {self.location} failed: {error}.") from None


class HubStorage:
    is_limited = True

    def __init__(self, repo_id: str, api: HfApi) -> None:
        self._repo_id, self._api, self.location = repo_id, api, HUB_PREFIX + repo_id

    def head(self) -> Head:
        with self._failures():
            info = self._api.dataset_info(self._repo_id, timeout=_SECONDS)
        if not info.private:
            raise StorageError(f"{self._repo_id} is public, and would show the answers. Make it private.")
        return Head(str(info.sha), frozenset(file.rfilename for file in info.siblings or ()))

    def fetch(self, name: str, version: str, target: Path) -> None:
        url = hf_hub_url(
            self._repo_id, name, repo_type="dataset", revision=version, endpoint=self._api.endpoint
        )
        with (
            self._failures(),
            httpx2.Client(headers=bearer(self._api.token), follow_redirects=True) as http,
            target.open("wb") as file,
        ):
            file.writelines(download(http, url))

    def commit(self, parent: str, add: Mapping[str, Path], delete: Collection[str]) -> str:
        changes: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, add[name]) for name in add),
            *map(CommitOperationDelete, delete),
        ]
        with self._failures():
            return self._api.create_commit(
                self._repo_id, changes, repo_type="dataset", parent_commit=parent, commit_message="Copy"
            ).oid

    def forget_history(self) -> None:
        """Deleted files count against the account's storage until then."""
        with self._failures():
            self._api.super_squash_history(self._repo_id, repo_type="dataset")

    def require_writable(self) -> None:
        with self._failures():
            self._api.auth_check(self._repo_id, repo_type="dataset", write=True)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        # The library's calls would otherwise wait for ever.
        get_session().timeout = httpx2.Timeout(_SECONDS)
        try:
            yield
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            is_refused = status in (401, 403, 404)
            fix = (
                " Check its name, and that MEDVQA_STORAGE_TOKEN is valid and may write to it."
                if is_refused
                else ""
            )
            kind = Conflict if status in (409, 412) else StorageError
            raise kind(f"{self._repo_id}: {own_words(error)}{fix}") from None
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            if is_disk_full(error):
                raise
            raise StorageError(
                f"The Hub is not answering for {self._repo_id} ({type(error).__name__})."
            ) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
