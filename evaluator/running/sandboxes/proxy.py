"""The only way out of a sandbox: an HTTP proxy on a Unix socket that reaches listed hosts alone."""

import re
import socket
import threading
import time
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import h11

from evaluator.running.guest.relay import splice
from evaluator.running.sandboxes.listening import listen_at

_CONNECT_SECONDS = 20
_REPLY_SECONDS = 600
_MOST_CONNECTIONS = 128
_MOST_HEADER_BYTES = 32 * 1024
_MOST_NAMES_KEPT = 20
_PLAIN_HOST = re.compile(r"[a-z0-9._:-]+")


def is_listed(name: str, allowed: Sequence[str]) -> bool:
    """`allowed` holds `host:port`, or `host` for port 443. A host may start with `*.`."""
    return any(fnmatchcase(name, (host if ":" in host else f"{host}:443").lower()) for host in allowed)


class Proxy:
    def __init__(self, path: Path, allowed: Sequence[str]) -> None:
        self.path = path
        self.refused: set[str] = set()
        self.unreachable: set[str] = set()
        self.last_transfer = 0.0
        self._allowed = allowed
        self._clients: set[socket.socket] = set()

    def __enter__(self) -> Self:
        self._listener = listen_at(self.path, backlog=_MOST_CONNECTIONS)
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for connection in (self._listener, *self._clients.copy()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.path.unlink()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if len(self._clients) >= _MOST_CONNECTIONS:
                    client.close()
                    continue
                self._clients.add(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError, ValueError, h11.ProtocolError):
            client.settimeout(_CONNECT_SECONDS)
            self._forward(client)
        self._clients.discard(client)

    def _forward(self, client: socket.socket) -> None:
        request, body = _read_request(client)
        is_tunnel, target = request.method == b"CONNECT", request.target.decode("ascii")
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = url.hostname or "", url.port or 80
        name = f"{host}:{port}"
        if not _PLAIN_HOST.fullmatch(host) or not is_listed(name, self._allowed):
            self._refuse(client, "403 Host Not On The Challenge's List", name, self.refused)
            return
        # It would echo the password of a site's proxy.
        if request.method.upper() == b"TRACE":
            return
        try:
            upstream, site_headers = _connect(host, port, is_tunnel=is_tunnel)
        except (OSError, HTTPException):
            self._refuse(client, "502 Bad Gateway", name, self.unreachable)
            return
        with upstream:
            if is_tunnel:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(_rewritten(request, url, name, site_headers))
            if is_tunnel or site_headers is None:
                upstream.sendall(body)
                splice(client, upstream, self._note_transfer)
                return
            # The site's proxy might take a further request, for any host, so only downloads go that way.
            upstream.settimeout(_REPLY_SECONDS)
            for chunk in iter(partial(upstream.recv, 1 << 18), b""):
                client.sendall(chunk)
                self._note_transfer()

    def _note_transfer(self) -> None:
        self.last_transfer = time.monotonic()

    @staticmethod
    def _refuse(client: socket.socket, status: str, name: str, names: set[str]) -> None:
        if len(names) < _MOST_NAMES_KEPT:
            names.add(name[:200])
        client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())


def _connect(host: str, port: int, *, is_tunnel: bool) -> tuple[socket.socket, dict[str, str] | None]:
    """With the headers for the site's own proxy, if it leads there. The sandbox never sees its password."""
    address = getproxies().get("https" if is_tunnel else "http")
    if not address or proxy_bypass(f"{host}:{port}"):
        return socket.create_connection((host, port), timeout=_CONNECT_SECONDS), None
    site = urlsplit(address if "://" in address else f"http://{address}")
    login = b64encode(unquote(f"{site.username}:{site.password or ''}").encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if site.username else {}
    connection = HTTPConnection(site.hostname or "", site.port or 80, timeout=_CONNECT_SECONDS)
    if is_tunnel:
        connection.set_tunnel(host, port, headers)
    connection.connect()
    return connection.sock, headers


def _read_request(client: socket.socket) -> tuple[h11.Request, bytes]:
    """With whatever has come after its head."""
    connection = h11.Connection(h11.SERVER, max_incomplete_event_size=_MOST_HEADER_BYTES)
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(client.recv(4096))
    if not isinstance(event, h11.Request):
        raise ValueError("not an HTTP request")
    return event, connection.trailing_data[0]


def _rewritten(
    request: h11.Request, url: SplitResult, name: str, site_headers: dict[str, str] | None
) -> bytes:
    """Written anew, so that a site's proxy cannot read another host out of it than we did."""
    path = url._replace(scheme="", netloc="").geturl() or "/"
    headers = [
        pair for pair in request.headers if not pair[0].startswith((b"connection", b"host", b"proxy-"))
    ]
    # One request a connection, since the next could be meant for another host.
    own = {"Host": name.removesuffix(":80"), "Connection": "close", **(site_headers or {})}
    headers += [(header.encode(), value.encode()) for header, value in own.items()]
    target = path if site_headers is None else f"http://{name}{path}"
    return h11.Connection(h11.CLIENT).send(h11.Request(method=request.method, target=target, headers=headers))
