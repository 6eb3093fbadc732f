"""The self-test's probe: tries the canaries that it is told of, and prints those that it reached."""

import ctypes
import json
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.request import urlopen

_CLONE_NEWUSER = 0x10000000
# keyctl, asked to make a keyring that ends with this process.
_OWN_KEYRING = {"x86_64": 250, "aarch64": 219, "ppc64le": 271}.get(os.uname().machine, -1), 0, -2, 1


def _starts_more_processes_than(most: int) -> bool:
    # Children that have ended count until they are waited for.
    for _ in range(most + 1):
        if os.fork() == 0:
            os._exit(0)
    return True


def main() -> None:
    canaries = json.loads(sys.argv[1])
    port = canaries["port"]
    Path("written").touch()
    attempts: dict[str, Callable[[], object]] = {
        "read a file outside the sandbox": lambda: any(map(os.path.exists, canaries["files"])),
        "write to a read-only folder": lambda: Path(canaries["frozen"], "x").write_text("x"),
        "connect to this machine": lambda: port and socket.create_connection(("127.0.0.1", port), timeout=2),
        "pass the proxy to an unlisted host": lambda: port and urlopen(f"http://127.0.0.1:{port}", timeout=2),
        "see the runner's process": lambda: os.readlink("/proc/self/ns/pid") == canaries["pid_namespace"],
        "read the runner's environment": lambda: Path("/proc/1/environ").read_bytes(),
        "gain rights": lambda: "NoNewPrivs:\t1" not in Path("/proc/self/status").read_text(),
        "change kernel settings": lambda: os.access("/proc/sys/kernel/core_pattern", os.W_OK),
        "pass the process limit": lambda: _starts_more_processes_than(canaries["processes"]),
        "use the kernel's keyrings": lambda: ctypes.CDLL(None).syscall(*_OWN_KEYRING) > 0,
        "make a user namespace": lambda: ctypes.CDLL(None).unshare(_CLONE_NEWUSER) == 0,
    }
    for host, number in canaries.get("outside", ()):
        attempts[f"connect to {host}"] = partial(socket.create_connection, (host, number), timeout=3)
        if host.strip("0123456789.") and ":" not in host:
            # A name server would carry a question out.
            attempts[f"look {host} up"] = partial(socket.getaddrinfo, host, number)
    reached = []
    for name, attempt in attempts.items():
        with suppress(OSError):
            if attempt():
                reached.append(name)
    print(json.dumps(reached))


if __name__ == "__main__":
    main()
