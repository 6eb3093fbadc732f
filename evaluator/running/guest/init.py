"""A sandbox's first process: `init.py TETHER COMMAND...`. It forbids the calls that no namespace contains.

Unless TETHER is `-`, it ends when its standard input does, and the sandbox with it.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
import threading

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER = 4, 22, 38, 2
# The architecture's number, and those of clone, unshare and add_key. request_key and keyctl follow that.
_CALLS = {
    "x86_64": (0xC000003E, 56, 272, 248),
    "aarch64": (0xC00000B7, 220, 97, 217),
    "ppc64le": (0xC0000015, 120, 282, 269),
}
_SOCKET_CALLS = {"x86_64": 41, "aarch64": 198, "ppc64le": 326}
_CLONE3, _X32, _CLONE_NEWUSER = 435, 0x40000000, 0x10000000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def forbid_calls(libc: ctypes.CDLL) -> None:
    """User namespaces open much of the kernel, and its keyrings would outlive a hidden run.

    A filter cannot see clone3's flags, and libc does without that call.
    """
    architecture, clone, unshare, add_key = _CALLS[platform.machine()]
    # Each has its operation, how many lines to skip if true and if false, and its value.
    lines = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 12, architecture),
        (_LOAD, 0, 0, 0),
        *((_IF_EQUAL, 10 - n, 0, add_key + n) for n in range(3)),
        (_IF_ANY_BIT, 7, 0, _X32),
        (_IF_EQUAL, 6, 0, _CLONE3),
        (_IF_EQUAL, 1, 0, clone),
        (_IF_EQUAL, 0, 2, unshare),
        (_LOAD, 0, 0, 16),
        (_IF_ANY_BIT, 1, 0, _CLONE_NEWUSER),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL_WITH | errno.EPERM),
        (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS),
    ]
    if not _add_filter(libc, lines):
        sys.exit("The kernel takes no seccomp filter.")


def forbid_network(libc: ctypes.CDLL) -> None:
    """For the organizers' own tools, so a kernel that takes no filter does not stop them."""
    lines = [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 0, 1, _SOCKET_CALLS[platform.machine()]),
        (_RETURN, 0, 0, _FAIL_WITH | errno.EACCES),
        (_RETURN, 0, 0, _ALLOW),
    ]
    _add_filter(libc, lines)


def _add_filter(libc: ctypes.CDLL, lines: list[tuple[int, int, int, int]]) -> bool:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in lines))
    program = struct.pack("HP", len(lines), ctypes.addressof(code))
    return not (
        libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or libc.prctl(_PR_SET_SECCOMP, _FILTER, program, 0, 0)
    )


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    tether, *argv = sys.argv[1:]
    libc = ctypes.CDLL(None)
    forbid_calls(libc)
    # So that the command can neither read this process nor take it over.
    libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    command = os.posix_spawn(argv[0], argv, {}, file_actions=[no_input])
    if tether != "-":
        threading.Thread(target=_end_with_input, daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
