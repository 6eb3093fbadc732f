"""A Unix socket that a sandbox can connect to."""

import socket
from pathlib import Path

from evaluator.running.guest.site.medvqa_sockets import address_of


def listen_at(path: Path, *, backlog: int) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with address_of(str(path)) as address:
        listener.bind(address)
    path.chmod(0o666)
    listener.listen(backlog)
    return listener
