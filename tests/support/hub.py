"""A loopback stand-in for the Hub and its sign-in, which the real clients talk to."""

import hashlib
import json
import re
import secrets
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

TOKEN = "hf_canaryTokenOfTheOrganizers"
ACCOUNT = "organizer-bot"
LFS_FROM_BYTES = 1 << 20


def user_token(name):
    """It has all of that user's rights."""
    return f"hf_canaryOf-{name}"


def git_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


@dataclass
class StoredRepo:
    id: str
    gated: bool = False
    granted: bool = True
    private: bool = False
    # Whether a change of settings ever left it readable by anyone.
    was_open: bool = False
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)
    dates: dict = field(default_factory=dict)
    # A Space's secrets and variables.
    environment: dict = field(default_factory=dict)
    variables: set = field(default_factory=set)
    # The front matter of its README, and what the Hub has counted in its weights.
    card: dict | None = None
    parameters: int | None = None


class Refusal(Exception):
    def __init__(self, status, code="", message="", headers=None):
        self.status, self.code, self.message, self.headers = status, code, message, headers or {}


@cache
def _sha256(data):
    """A model's weights take seconds to hash, and each request for them needs that."""
    return hashlib.sha256(data).hexdigest()


def _tag(data):
    return hashlib.sha1(data).hexdigest() if len(data) < LFS_FROM_BYTES else _sha256(data)[:40]


def file_facts(data):
    if len(data) < LFS_FROM_BYTES:
        return {"size": len(data), "blobId": git_id(data)}
    lfs = {"size": len(data), "sha256": _sha256(data), "pointerSize": 130}
    return {"size": len(data), "blobId": git_id(lfs["sha256"].encode()), "lfs": lfs}


class StandInHub(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, tls=None, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        # Fine-grained tokens: their account, and the repos that they may write to.
        self.scoped = {TOKEN: (ACCOUNT, set(), [])}
        self.expired = set()
        self.has_plan = self.has_allowance = self.takes_ranges = self.reads_gated = True
        # What the next downloads meet: "cut", "damaged" or 429.
        self.mishaps = []
        self.most_bytes_a_request = None
        self.sent = 0
        self.repos, self.orgs, self.codes = {}, {}, {}
        self.requests = []
        # Set to a status to fail every request for a repo with it.
        self.outage = None
        self.gives_sizes = True
        self.downloads_open = threading.Event()
        self.downloads_open.set()
        self.latency = 0
        # API calls in five minutes for one token, and commits in an hour.
        self.most_calls = self.most_commits = None
        self.calls, self.committed, self.limited = {}, [], 0
        # Set to take the next commit and then answer as if it had failed.
        self.loses_reply = False
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.downloads_open.set()
        self.shutdown()
        self.server_close()
        _sha256.cache_clear()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request on purpose."""

    def push(self, repo_id, files, *, branch="main", at="2020-01-01T00:00:00Z", **settings):
        repo = self.repos.setdefault(repo_id.lower(), StoredRepo(repo_id))
        vars(repo).update(settings)
        files = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
        listing = sorted((name, bytes.fromhex(_tag(data))) for name, data in files.items())
        commit = hashlib.sha1(repr((repo_id, listing)).encode()).hexdigest()
        repo.commits[commit], repo.refs[branch], repo.dates[commit] = files, commit, str(at)
        return commit

    def scoped_token(self, account, *repos, permissions=()):
        self.scoped[token := f"hf_canaryScoped{len(self.scoped)}"] = account, set(repos), list(permissions)
        return token

    @property
    def environment(self):
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": TOKEN,
            "OPENID_PROVIDER_URL": self.url,
            "OAUTH_CLIENT_ID": "client",
            "OAUTH_CLIENT_SECRET": "canary-client-secret",
        }


class Handler(BaseHTTPRequestHandler):
    REPO = r"([^/]+/[^/]+)"
    # Data sets and Spaces are kept under "datasets/owner/name" and "spaces/owner/name".
    OTHER = r"((?:datasets|spaces)/[^/]+/[^/]+)"

    def routes(self):
        return {
            r"/fail-from-now/(\d+)": self.fail_from_now,
            "/api/whoami-v2": self.whoami,
            "/api/repos/create": self.create,
            f"/api/{self.OTHER}/auth-check/write": self.write_check,
            "/api/validate-yaml": lambda: self.reply({}),
            f"/api/{self.OTHER}(?:/revision/(.+))?": self.model_info,
            f"/api/{self.OTHER}/preupload/.+": self.preupload,
            f"/api/{self.OTHER}/commit/.+": self.commit,
            f"/api/{self.OTHER}/super-squash/main": self.squash,
            f"/api/{self.OTHER}/(secrets|variables|restart)": self.space_setting,
            f"/{self.OTHER}/resolve/([^/]+)/(.+)": self.resolve,
            f"/api/models/{self.REPO}/settings": self.settings,
            f"/api/models/{self.REPO}/user-access-request/grant": self.grant,
            f"/api/models/{self.REPO}/preupload/.+": self.preupload,
            f"/api/models/{self.REPO}/commit/.+": self.commit,
            f"/api/models/{self.REPO}(?:/revision/(.+))?": self.model_info,
            f"/api/models/{self.REPO}/commits/(.+)": self.commits,
            f"/api/models/{self.REPO}/auth-check": self.auth_check,
            f"/api/models/{self.REPO}/tree/([^/]+)/?(.*)": self.tree,
            f"/{self.REPO}/resolve/([^/]+)/(.+)": self.resolve,
            "/.well-known/openid-configuration": self.discovery,
            "/oauth/authorize": self.authorize,
            "/oauth/token": self.token,
            "/oauth/userinfo": self.userinfo,
        }

    def do_GET(self):
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = dict(parse_qsl(url.query))
        self.bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.requests.append((url.path, self.bearer))
        try:
            if self.bearer in self.server.expired:
                raise Refusal(401, message="The token has expired.")
            self.count_call(url.path)
            for pattern, route in self.routes().items():
                if match := re.fullmatch(pattern, url.path):
                    return route(*(part and unquote(part) for part in match.groups()))
            raise Refusal(404)
        except Refusal as refusal:
            headers = {"X-Error-Code": refusal.code, "X-Error-Message": refusal.message} | refusal.headers
            return self.reply({"error": refusal.message or refusal.code}, refusal.status, headers)

    do_HEAD = do_POST = do_PUT = do_GET

    def count_call(self, path):
        if self.server.most_calls and path.startswith("/api/"):
            with self.server.lock:
                recent = [at for at in self.server.calls.get(self.bearer, ()) if at > time.monotonic() - 300]
                if len(recent) >= self.server.most_calls:
                    self.server.limited += 1
                    raise Refusal(429)
                self.server.calls[self.bearer] = [*recent, time.monotonic()]

    def log_message(self, *_):
        pass

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        defaults = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (defaults | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def find(self, repo_id, revision=None, *, reads_files=False):
        time.sleep(self.server.latency)
        if self.server.outage:
            raise Refusal(self.server.outage)
        repo = self.server.repos.get(repo_id.lower())
        is_owner, account = self.may_write(repo_id), self.server.scoped.get(self.bearer, [""])[0]
        if repo is None or (repo.private and not is_owner):
            raise Refusal(404 if self.bearer else 401, "RepoNotFound")
        if reads_files and repo.gated and self.bearer and not self.server.reads_gated:
            raise Refusal(403, message="This fine-grained token may not read gated repos.")
        if reads_files and repo.gated and not is_owner and not (repo.granted and account == ACCOUNT):
            raise Refusal(403 if self.bearer else 401, "GatedRepo")
        commit = repo.refs.get(revision or "main", revision)
        if commit not in repo.commits:
            raise Refusal(404, "RevisionNotFound")
        return repo, commit

    def fail_from_now(self, status):
        self.server.outage = int(status)
        raise Refusal(self.server.outage)

    def whoami(self):
        if self.bearer in self.server.scoped:
            name, _, permissions = self.server.scoped[self.bearer]
            scope = {"entity": {"_id": "1", "type": "user", "name": name}, "permissions": permissions}
            rights = {"canReadGatedRepos": self.server.reads_gated, "scoped": [scope]}
            auth = {"accessToken": {"displayName": "scoped", "role": "fineGrained", "fineGrained": rights}}
        elif self.bearer.startswith(user_token("")):
            name, auth = self.bearer.removeprefix(user_token("")), {"accessToken": {"role": "write"}}
        elif self.bearer.startswith("hf_oauth_"):
            name, auth = self.bearer.removeprefix("hf_oauth_"), {"type": "app_token_as_user"}
        else:
            raise Refusal(401)
        self.reply({"name": name, "orgs": [], "auth": auth})

    def may_write(self, repo_id):
        scope = self.server.scoped.get(self.bearer, ("", ()))[1]
        return self.bearer == user_token(repo_id.split("/")[-2]) or repo_id in scope

    def owned(self, repo_id):
        if not self.may_write(repo_id):
            raise Refusal(403)
        return self.server.repos.get(repo_id.lower())

    def write_check(self, repo_id):
        self.find(repo_id)
        self.owned(repo_id)
        self.reply({})

    def create(self):
        asked = json.loads(self.body)
        if asked.get("type") == "space" and not self.server.has_plan:
            raise Refusal(402, message="A Gradio Space needs a PRO subscription.")
        prefix = f"{asked['type']}s/" if asked.get("type", "model") != "model" else ""
        if self.owned(repo_id := f"{prefix}{asked['organization']}/{asked['name']}"):
            raise Refusal(409)
        self.server.push(repo_id, {}, private=asked.get("visibility") == "private", granted=False)
        self.reply({"url": f"{self.server.url}/{repo_id}"})

    def settings(self, repo_id):
        repo, asked = self.owned(repo_id), json.loads(self.body)
        repo.gated = asked.get("gated", repo.gated)
        repo.private = asked["visibility"] == "private" if "visibility" in asked else repo.private
        repo.was_open |= not (repo.gated or repo.private)
        self.reply({})

    def grant(self, repo_id):
        if (repo := self.owned(repo_id)).granted:
            raise Refusal(400)
        repo.granted = json.loads(self.body)["user"] == ACCOUNT
        self.reply({})

    def preupload(self, repo_id):
        self.find(repo_id)
        files = json.loads(self.body)["files"]
        self.reply(
            {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        )

    def commit(self, repo_id):
        self.find(repo_id)
        repo, hub = self.owned(repo_id), self.server
        with hub.lock:
            if hub.most_commits and len(hub.committed) >= hub.most_commits:
                hub.limited += 1
                raise Refusal(429)
            files = dict(repo.commits[head := repo.refs["main"]])
            for line in map(json.loads, self.body.splitlines()):
                if line["key"] == "header" and line["value"].get("parentCommit", head) != head:
                    raise Refusal(412)
                if line["key"] == "file":
                    files[line["value"]["path"]] = b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile" and files.pop(line["value"]["path"], None) is None:
                    raise Refusal(404, "EntryNotFound")
            commit = hub.push(repo_id, files)
            hub.committed.append(repo_id)
        if hub.loses_reply:
            hub.loses_reply = False
            raise Refusal(502)
        self.reply({"commitOid": commit, "commitUrl": f"{hub.url}/{repo_id}/commit/{commit}"})

    def squash(self, repo_id):
        with self.server.lock:
            files = (repo := self.owned(repo_id)).commits[repo.refs["main"]]
            repo.commits, repo.refs = {(commit := secrets.token_hex(20)): files}, {"main": commit}
            repo.dates[commit] = datetime.now(UTC).isoformat()
        self.reply({})

    def space_setting(self, repo_id, kind):
        repo = self.find(repo_id)[0]
        if self.command == "POST" and kind != "restart":
            asked = json.loads(self.body)
            self.owned(repo_id).environment[asked["key"]] = asked["value"]
            repo.variables |= {asked["key"]} if kind == "variables" else set()
        runtime = {"stage": "BUILDING"}
        self.reply(
            runtime if kind == "restart" else {k: {"value": repo.environment[k]} for k in repo.variables}
        )

    def model_info(self, repo_id, revision):
        repo, commit = self.find(repo_id, revision)
        siblings = [
            {"rfilename": name} | (file_facts(data) if self.server.gives_sizes else {})
            for name, data in repo.commits[commit].items()
        ]
        gated = "manual" if repo.gated is True else repo.gated
        modified = datetime.fromisoformat(repo.dates[commit]).astimezone(UTC)
        self.reply(
            {
                "id": repo.id,
                "sha": commit,
                "lastModified": f"{modified:%Y-%m-%dT%H:%M:%S}.000Z",
                "gated": gated,
                "private": repo.private,
                "siblings": siblings,
                "cardData": repo.card,
                "safetensors": repo.parameters
                and {"parameters": {"BF16": repo.parameters}, "total": repo.parameters},
            }
        )

    def commits(self, repo_id, revision):
        repo, commit = self.find(repo_id, revision, reads_files=True)
        history = list(repo.commits)[: list(repo.commits).index(commit) + 1]
        self.reply([{"id": one, "date": repo.dates[one]} for one in reversed(history)])

    def auth_check(self, repo_id):
        self.find(repo_id, reads_files=True)
        self.reply({})

    def tree(self, repo_id, revision, folder):
        repo, commit = self.find(repo_id, revision)
        files = {name: data for name, data in repo.commits[commit].items() if name.startswith(folder)}
        if folder and not files:
            raise Refusal(404, "EntryNotFound")
        self.reply(
            [
                {"type": "file", "path": name, "size": len(data), "oid": _tag(data)}
                for name, data in files.items()
            ]
        )

    def resolve(self, repo_id, revision, name):
        self.server.downloads_open.wait()
        repo, commit = self.find(repo_id, revision, reads_files=True)
        if name not in repo.commits[commit]:
            raise Refusal(404, "EntryNotFound")
        data = repo.commits[commit][name]
        self.send_file(data, {"X-Repo-Commit": commit, "ETag": f'"{_tag(data)}"'})

    def send_file(self, data, headers):
        hub, status = self.server, 200
        if not hub.has_allowance:
            raise Refusal(402, "EgressLimitReached", "This account has used its downloads for 30 days.")
        with hub.lock:
            mishap = hub.mishaps.pop(0) if hub.mishaps and self.command == "GET" else None
        if mishap == 429:
            raise Refusal(429, headers={"RateLimit": '"resolvers";r=0;t=1'})
        if hub.takes_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
            if start >= len(data):
                raise Refusal(416)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            data, status = data[start:end], 206
        if len(data) > (hub.most_bytes_a_request or len(data)):
            raise Refusal(400, message="The file is too large for one request.")
        body = {"cut": data[: len(data) // 2], "damaged": bytes(len(data))}.get(mishap, data)
        hub.sent += len(body) * (self.command == "GET")
        self.reply(body, status, headers | {"Content-Length": len(data)})

    def discovery(self):
        url = self.server.url
        paths = {"authorization": "authorize", "token": "token", "userinfo": "userinfo"}
        self.reply(
            {"issuer": url} | {f"{name}_endpoint": f"{url}/oauth/{path}" for name, path in paths.items()}
        )

    def authorize(self):
        if "user" not in self.query:
            kept = "".join(f'<input type="hidden" name="{k}" value="{v}">' for k, v in self.query.items())
            page = f'<form>{kept}<input name="user" aria-label="User"><button>Authorize</button></form>'
            return self.reply(page.encode(), headers={"Content-Type": "text/html"})
        self.server.codes[code := secrets.token_hex(8)] = self.query
        back = urlencode({"code": code, "state": self.query["state"]})
        return self.reply(b"", 302, {"Location": f"{self.query['redirect_uri']}?{back}"})

    def token(self):
        form = dict(parse_qsl(self.body.decode()))
        asked = self.server.codes.pop(form["code"], {})
        proof = (
            urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        )
        if asked.get("code_challenge") != proof:
            raise Refusal(400, "invalid_grant")
        self.reply({"access_token": f"user-{asked['user']}", "token_type": "bearer"})

    def userinfo(self):
        name = self.bearer.removeprefix("user-")
        orgs = [
            {"preferred_username": org, "roleInOrg": role} for org, role in self.server.orgs.get(name, ())
        ]
        self.reply({"sub": f"sub-{name}", "preferred_username": name, "orgs": orgs})
