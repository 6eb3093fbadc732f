"""Carries connections from the sandbox's own loopback to the proxy's Unix socket."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

SOCKET = "/run/medvqa-proxy"
_IDLE_SECONDS = 600


def splice(one: socket.socket, other: socket.socket, moved: Callable[[], None] = lambda: None) -> None:
    """Copy both ways until either side closes, or both fall silent."""
    ends = {one.fileno(): (one, other), other.fileno(): (other, one)}
    poller = select.poll()
    for end in (one, other):
        end.settimeout(_IDLE_SECONDS)
        poller.register(end, select.POLLIN)
    while events := poller.poll(_IDLE_SECONDS * 1000):
        for descriptor, _ in events:
            source, target = ends[descriptor]
            chunk = source.recv(1 << 18)
            if not chunk:
                return
            target.sendall(chunk)
            moved()


def serve(listener: socket.socket) -> None:
    def carry(client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as proxy, suppress(OSError):
            proxy.connect(SOCKET)
            splice(client, proxy)

    while True:
        client, _ = listener.accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=carry, args=(client,), daemon=True).start()
