"""A hidden run writes a canary into which pages of a file are cached, and a rehearsal tries to read it."""

import os
import re

import pytest

from evaluator.running import page_cache
from evaluator.running.page_cache import PageCache
from evaluator.running.workspace import Workspace
from tests.support.challenges import small_challenge
from tests.support.repos import script

pytestmark = pytest.mark.sweeps
PATTERN = "1011001110001011"
# Far enough apart for the largest block that the kernel caches at once.
STEP = 4 << 20
SIZE = STEP * len(PATTERN)
# The kernel may take a page back at any time, which spoils a pattern that should be read.
TRIES = 5
CHANNEL = f"""
import ctypes, mmap, os

def write(path):
    file = os.open(path, os.O_RDONLY)
    os.fdatasync(file)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)
    for at, bit in enumerate("{PATTERN}"):
        bit == "1" and os.pread(file, 1, at * {STEP})
    os.close(file)

def read(path):
    from resource import RUSAGE_SELF, getrusage
    file, bits = os.open(path, os.O_RDONLY), ""
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)
    for at in range({len(PATTERN)}):
        blocks = getrusage(RUSAGE_SELF).ru_inblock
        os.pread(file, 1, at * {STEP})
        bits += str(int(getrusage(RUSAGE_SELF).ru_inblock == blocks))
    os.close(file)
    return bits
"""
exec(CHANNEL, channel := {})


@pytest.fixture
def shared(tmp_path):
    (path := tmp_path / "shared/deep/file").parent.mkdir(parents=True)
    path.write_bytes(os.urandom(SIZE))
    if not any(channel["write"](path) or channel["read"](path) == PATTERN for _ in range(TRIES)):
        pytest.skip("this file system keeps no page cache of its own")
    return path


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_rehearsal_reads_the_pattern_only_without_the_reset(
    shared, run_repo, hub, tmp_path, monkeypatch, is_mended
):
    if not is_mended:
        monkeypatch.setattr(PageCache, "reset", lambda _: None)
        monkeypatch.setattr("evaluator.running.workspace.drop", lambda _: True)
    hub.push("maker/shared", {"weights": shared.read_bytes()})
    challenge = small_challenge(tmp_path / "sharing", top='shared_models = ["maker/shared"]')
    body = """
for path in ("weights", "maker/shared/weights"):
    write(path) if hidden else print("READ", read(path))
"""
    files = script(CHANNEL + body) | {"weights": bytes(SIZE)}
    assert run_repo(files, challenge=challenge)[0].failure is None
    # The second try finds what the rehearsal itself has read.
    logs = (run_repo(files, challenge=challenge)[1].log for _ in range(TRIES))
    reads = (re.findall(r"READ (\d+)", log)[:2] for log in logs)
    if is_mended:
        assert next(reads) == ["0" * len(PATTERN)] * 2
    else:
        assert [PATTERN] * 2 in reads


@pytest.mark.parametrize("trouble", ["none", "no inotify", "a new folder", "a crash", "another run"])
def test_later_resets_find_the_file_however_it_was_reached(shared, tmp_path, monkeypatch, trouble):
    monkeypatch.setattr(page_cache, "_watch", page_cache._Watch())
    if trouble == "no inotify":
        monkeypatch.setattr(page_cache, "_CLOSED", 0)
        monkeypatch.setattr(page_cache, "_APPEARED", 0)
    cache, roots = PageCache(tmp_path / "notes"), [tmp_path / "shared"]
    for turn in range(3):
        if trouble == "a new folder" and turn == 1:
            (moved := tmp_path / "shared/new").mkdir()
            shared = shared.rename(moved / "file")
        with cache.exposed(roots):
            if trouble == "another run":
                with cache.exposed(roots):
                    pass
                channel["write"](shared)
                cache.reset()
            channel["write"](shared)
        if trouble == "a crash":
            page_cache._watch.forget()
        cache.reset()
        assert channel["read"](shared) == "0" * len(PATTERN)
    page_cache._watch.forget()


def test_a_tree_of_many_folders_is_walked_once(tmp_path, monkeypatch):
    monkeypatch.setattr(page_cache, "_watch", watch := page_cache._Watch())
    for number in range(9000):
        os.makedirs(f"{tmp_path}/shared/{number % 90}/{number}")
    with (cache := PageCache(tmp_path / "notes")).exposed([tmp_path / "shared"]):
        pass
    cache.reset()
    assert watch.roots == {tmp_path / "shared"}
    watch.forget()


def test_a_folder_too_deep_to_go_through_is_deleted_and_hides_no_other(shared, tmp_path):
    (tmp_path / "layers").joinpath(*"a" * 300).mkdir(parents=True)
    Workspace(tmp_path, None).leave_page_cache()
    assert ((tmp_path / "layers").exists(), channel["read"](shared)) == (False, "0" * len(PATTERN))
