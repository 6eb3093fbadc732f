"""The only way out of a sandbox: an HTTP proxy on a Unix socket that reaches listed hosts alone."""

import os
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
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from evaluator.running.guest.relay import splice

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
        self._listener = socket.socket(socket.AF_UNIX)
        self._clients: set[socket.socket] = set()

    def __enter__(self) -> Self:
        # A socket's path may have only 108 bytes, so it is bound through its folder's descriptor.
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            self._listener.bind(f"/proc/self/fd/{folder}/{self.path.name}")
        finally:
            os.close(folder)
        self.path.chmod(0o666)
        self._listener.listen(_MOST_CONNECTIONS)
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
        with client, suppress(OSError, ValueError):
            client.settimeout(_CONNECT_SECONDS)
            self._forward(client)
        self._clients.discard(client)

    def _forward(self, client: socket.socket) -> None:
        head, body = _read_head(client)
        request, *headers = head.decode("latin-1").split("\r\n")
        method, target, version = request.split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = url.hostname or "", url.port or 80
        name = f"{host}:{port}"
        if not _PLAIN_HOST.fullmatch(host) or not is_listed(name, self._allowed):
            self._refuse(client, "403 Host Not On The Challenge's List", name, self.refused)
            return
        # The first would echo the password of a site's proxy, and a bare line break would begin a request.
        if method.upper() == "TRACE" or re.search(r"[\r\n]", request + "".join(headers)):
            raise ValueError("not a download")
        try:
            upstream, to_site = _connect(host, port, is_tunnel=method == "CONNECT")
        except (OSError, HTTPException):
            self._refuse(client, "502 Bad Gateway", name, self.unreachable)
            return
        with upstream:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                # One request a connection, since the next could be meant for another host.
                path = url._replace(scheme="", netloc="").geturl() or "/"
                # Written anew, so that the site's proxy cannot read another host out of it than we did.
                path = path if to_site is None else f"http://{name}{path}"
                kept = [line for line in headers if not line.lower().startswith(("connection:", "proxy-"))]
                kept += [f"{header}: {value}" for header, value in (to_site or {}).items()]
                lines = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
                upstream.sendall("\r\n".join(lines).encode("latin-1"))
                if to_site is not None:
                    # It might take a further request, for any host, so only downloads go that way.
                    upstream.settimeout(_REPLY_SECONDS)
                    for chunk in iter(partial(upstream.recv, 1 << 18), b""):
                        client.sendall(chunk)
                        self._note_transfer()
                    return
            upstream.sendall(body)
            splice(client, upstream, self._note_transfer)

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


def _read_head(client: socket.socket) -> tuple[bytes, bytes]:
    received = b""
    while b"\r\n\r\n" not in received:
        chunk = client.recv(4096)
        if not chunk or len(received) > _MOST_HEADER_BYTES:
            raise ValueError("not an HTTP request")
        received += chunk
    head, _, body = received.partition(b"\r\n\r\n")
    return head, body
