"""Runs a sandbox's program, as an unprivileged user if one is named, and ends it with the runner. A script.

That user cannot walk through a private folder such as root's home. Instead of opening such a folder up,
what the sandbox needs from it is mounted elsewhere, in a mount namespace that no other process shares.
"""

import ctypes
import json
import os
import signal
import sys

STAGING = "/mnt"
_CLONE_NEWNS, _PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 0x20000, 1, 36
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_AWAITED = {signal.SIGTERM, signal.SIGCHLD}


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


def _wait(sandbox: int) -> int:
    """The exit status as a shell gives it. SIGTERM says that the runner has gone."""
    while signal.sigwait(_AWAITED) == signal.SIGCHLD:
        ended, status = os.waitpid(sandbox, os.WNOHANG)
        if ended:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return 128 + signal.SIGTERM


def _end_children() -> None:
    """`--die-with-parent` misses a sandbox that is still being set up, so its first process is adopted."""
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children") as listing:
            children = list(map(int, listing.read().split()))
        if not children:
            return
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def main() -> None:
    plan = json.loads(sys.argv[1])
    libc = ctypes.CDLL(None, use_errno=True)
    # If the machine does run out of memory, the kernel should end the job and not the portal.
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    if plan["cgroup"]:
        with open(f"{plan['cgroup']}/cgroup.procs", "w") as members:
            members.write(str(os.getpid()))
    if plan["staged"]:
        _stage(libc, plan["staged"])
    if os.geteuid() == 0 and plan["user"]:
        os.setgroups([])
        os.setgid(plan["user"])
        os.setuid(plan["user"])
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != plan["parent"]:
        sys.exit("The runner has gone.")
    # Bubblewrap's own environment stays readable inside, in /proc/1/environ.
    status = _wait(os.posix_spawn(sys.argv[2], sys.argv[2:], plan["env"], setsigmask=()))
    _end_children()
    sys.exit(status)


if __name__ == "__main__":
    main()
