"""How much memory and disk a running stage holds."""

import os
import re
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# An empty file takes no blocks, but millions of them fill a disk's inodes.
_LEAST_KB_A_FILE = 4


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def listed_descendants(pid: int) -> list[psutil.Process]:
    """From the kernel's lists of children, which spares reading every process of the machine.

    A list can skip a child while another ends. So this is for measuring again and again, and not for killing.
    """
    if not os.path.exists("/proc/thread-self/children"):
        return descendants(pid)
    found: dict[int, psutil.Process] = {}
    parents = [pid]
    while parents:
        for child in _children(parents.pop()) - found.keys():
            with suppress(psutil.Error):
                found[child] = psutil.Process(child)
                parents.append(child)
    return list(found.values())


def _children(pid: int) -> set[int]:
    """Each thread has a list of its own."""
    children: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as listing:
                children.update(map(int, listing.read().split()))
    return children


def exceeds_memory(processes: Sequence[psutil.Process], most_bytes: int) -> bool:
    resident = {}
    for process in processes:
        with suppress(psutil.Error):
            resident[process.pid] = process.memory_info().rss
    if sum(resident.values()) <= most_bytes:
        return False
    # That quick sum counts mapped weights, and counts pages again for each forked data loader.
    return sum(_own_memory(pid, fallback) for pid, fallback in resident.items()) > most_bytes


def _own_memory(pid: int, resident: int) -> int:
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    except PermissionError:
        return resident
    except OSError:
        return 0
    return 1024 * sum(map(int, re.findall(r"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+)", rollup, re.MULTILINE)))


def nameless_bytes(processes: Sequence[psutil.Process]) -> tuple[int, int]:
    """Bytes in memory and on disk of files that are open but in no folder, where no walk finds them."""
    memory: dict[int, int] = {}
    disk: dict[int, int] = {}
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    status = descriptor.stat()
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                        in_memory = os.readlink(descriptor).startswith(("/memfd:", "/dev/shm/"))
                        (memory if in_memory else disk)[status.st_ino] = status.st_blocks * 512
    return sum(memory.values()), sum(disk.values())


def disk_bytes(folders: Sequence[Path]) -> float:
    """Infinite if a folder has been made unreadable, since anything could be hidden in it."""
    listing = subprocess.run(
        ["find", *folders, "-printf", r"%k\n"], capture_output=True, env={"PATH": os.defpath, "LC_ALL": "C"}
    )
    if b"Permission denied" in listing.stderr:
        return float("inf")
    return 1024 * sum(max(int(size), _LEAST_KB_A_FILE) for size in listing.stdout.split())


def remove(folder: Path) -> None:
    """Remove a tree that participant code may have made unreadable, or too deep for `shutil`."""
    if folder.exists() and subprocess.run(["rm", "-rf", folder], capture_output=True).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        subprocess.run(["rm", "-rf", folder], check=True)
