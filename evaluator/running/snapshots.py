"""Downloads of a repo at one commit."""

import hashlib
import os
import shutil
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from evaluator.errors import Failed, Reason
from evaluator.hub import Damaged, Hub
from evaluator.repos import Repo, RepoFile, check_size

_PARALLEL_FILES = 4


def download(hub: Hub, repo: Repo, cache: Path, *, most_bytes: int, stop: threading.Event) -> Path:
    """The commit's files in a folder. `cache` keeps the last commit, whose unchanged files are reused."""
    blobs, snapshot = cache / "blobs", cache / "snapshot"
    blobs.mkdir(parents=True, exist_ok=True)
    names = {file: _blob_name(repo, file) for file in repo.files}
    distinct = {name: file for file, name in names.items()}
    for blob in blobs.iterdir():
        if blob.stem not in distinct:
            blob.unlink()
    sizes = {blob.stem: blob.stat().st_size for blob in blobs.iterdir()}
    lock = threading.Lock()
    abandoned = threading.Event()

    def fetch(name: str) -> None:
        partial = blobs / f"{name}.partial"
        with _dropped_if_damaged(partial), partial.open("ab") as target:
            for chunk in hub.read(repo, distinct[name], stop, begun=partial):
                if abandoned.is_set():
                    return
                if stop.is_set():
                    raise Failed(Reason.INTERRUPTED)
                # The listing's sizes may be missing, so the limit is enforced on what really arrives.
                with lock:
                    sizes[name] = sizes.get(name, 0) + len(chunk)
                    check_size(sum(sizes.values()), most_bytes)
                target.write(chunk)
        partial.rename(blobs / name)

    pool = ThreadPoolExecutor(_PARALLEL_FILES)
    try:
        list(pool.map(fetch, [name for name in distinct if not (blobs / name).exists()]))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
    shutil.rmtree(snapshot, ignore_errors=True)
    for file, name in names.items():
        (snapshot / file.path).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / file.path).hardlink_to(blobs / name)
    return snapshot


@contextmanager
def _dropped_if_damaged(partial: Path) -> Iterator[None]:
    try:
        yield
    except Damaged:
        partial.unlink()
        raise


def keep(snapshot: Path, kept: Path, commit: str, *, wanted: Collection[str]) -> None:
    """Links the snapshot into `kept` if its commit is wanted, and drops the commits that are not."""
    for folder in kept.glob("*"):
        if folder.name not in wanted:
            # Under another name first, so that half a commit is never taken for all of it.
            shutil.rmtree(folder.replace(kept / uuid4().hex))
    if commit in wanted and not (kept / commit).exists():
        partial = kept / uuid4().hex
        shutil.copytree(snapshot, partial, copy_function=os.link)
        partial.rename(kept / commit)


def bring_back(kept: Path, cache: Path) -> Path:
    """To where `download` would have put it."""
    snapshot = cache / "snapshot"
    shutil.rmtree(snapshot, ignore_errors=True)
    return shutil.copytree(kept, snapshot, copy_function=os.link)


def _blob_name(repo: Repo, file: RepoFile) -> str:
    return hashlib.sha256((file.content_id or f"{repo.commit}/{file.path}").encode()).hexdigest()
