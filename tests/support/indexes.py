"""A package index on loopback, which pip and uv both read: the simple API as JSON, with upload dates."""

import hashlib
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from packaging.utils import canonicalize_name

from evaluator.running.environments.indexes import find_indexes
from tests.support.repos import wheel


class Index(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/simple"
        # By file name: the package, the content and the day of the upload.
        self.files = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def release(self, name, version, *, day="2024-01-01", code="", requires=()):
        """A wheel of one module, which has `VERSION`."""
        module = name.replace("-", "_")
        source = {f"{module}.py": f"VERSION = {version!r}\n{code}"}
        for file_name, content in wheel(module, version, source, requires=requires).items():
            self.add_file(name, file_name, content, day=day)

    def add_file(self, name, file_name, content, *, day="2024-01-01"):
        self.files[file_name] = canonicalize_name(name), content, day

    def add_git_repo(self, folder):
        """Serves its `.git` as plain files, which git can clone. Returns the URL."""
        subprocess.run(["git", "update-server-info"], cwd=folder, check=True)
        for path in (folder / ".git").rglob("*"):
            if path.is_file():
                file_name = f"{folder.name}.git/{path.relative_to(folder / '.git')}"
                self.files[file_name] = None, path.read_bytes(), None
        return f"http://{self.host}/files/{folder.name}.git"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        folder, _, name = unquote(urlsplit(self.path).path).strip("/").partition("/")
        listed = self._listed(name)
        if folder == "files" and name in self.server.files:
            self._reply(200, "application/octet-stream", self.server.files[name][1])
        elif folder == "simple" and (listed or not name):
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": listed}
            self._reply(200, "application/vnd.pypi.simple.v1+json", json.dumps(page).encode())
        else:
            self._reply(404, "text/plain", b"")

    do_HEAD = do_GET

    def _listed(self, name):
        return [
            {
                "filename": file_name,
                "url": f"/files/{file_name}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "size": len(content),
                "upload-time": f"{day}T12:00:00Z",
            }
            for file_name, (package, content, day) in self.server.files.items()
            if package == name
        ]

    def _reply(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def as_only_index(index):
    """For pip, for us, and for the processes that a test starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("PIP_", "UV_")):
                patch.delenv(name)
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_INDEX_URL", index.url)
        find_indexes.cache_clear()
        try:
            yield index
        finally:
            find_indexes.cache_clear()
