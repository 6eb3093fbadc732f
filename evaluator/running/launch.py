"""Becomes bubblewrap, as an unprivileged user that dies with the runner. Run as a script.

That user cannot walk through a private folder such as root's home. Instead of opening such a folder up,
what the sandbox needs from it is mounted elsewhere, in a mount namespace that no other process shares.
"""

import ctypes
import json
import os
import signal
import sys

STAGING = "/mnt"
_CLONE_NEWNS, _PR_SET_PDEATHSIG = 0x20000, 1
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000


def _check(result: int, action: str) -> None:
    if result:
        sys.exit(f"Could not {action}: {os.strerror(ctypes.get_errno())}")


def _stage(libc: ctypes.CDLL, paths: list[str]) -> None:
    _check(libc.unshare(_CLONE_NEWNS), f"bring {paths[0]} within reach of the sandbox's user")
    _check(libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None), "make mounts private")
    # Opened first, since a path may itself lie under the staging folder.
    sources = [f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in paths]
    _check(libc.mount(b"tmpfs", STAGING.encode(), b"tmpfs", 0, b"mode=755"), f"mount on {STAGING}")
    for number, source in enumerate(sources):
        target = f"{STAGING}/{number}"
        if os.path.isdir(source):
            os.mkdir(target)
        else:
            os.mknod(target)
        _check(libc.mount(source.encode(), target.encode(), None, _MS_BIND | _MS_REC, None), "bind a folder")


def main() -> None:
    plan = json.loads(sys.argv[1])
    libc = ctypes.CDLL(None, use_errno=True)
    # If the machine does run out of memory, the kernel should end the job and not the portal.
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    if plan["staged"]:
        _stage(libc, plan["staged"])
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(plan["user"])
        os.setuid(plan["user"])
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != plan["parent"]:
        sys.exit("The runner has gone.")
    # Bubblewrap's own environment stays readable inside, in /proc/1/environ.
    os.execve(sys.argv[2], sys.argv[2:], {})


if __name__ == "__main__":
    main()
