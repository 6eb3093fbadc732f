"""Model repos on the Hugging Face Hub, with every way of failing turned into a `Reason`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from pathspec import GitIgnoreSpec

from evaluator.errors import Failed, Reason

API_SECONDS = 8
DOWNLOAD_SECONDS = 120
REPO_ID = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}/[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_TOKEN_REFUSED = "It refuses the organizers' HF_TOKEN, which must be able to read gated repos."
# Each file is a call to the Hub, which rations them.
_MOST_FILES = 20_000
_CHUNK = 1 << 20
_NOT_PART_OF_A_REPO = (".git", ".cache", "__pycache__", ".env*", ".ipynb_checkpoints", ".DS_Store")


@dataclass(frozen=True)
class RepoFile:
    path: str
    # Mirrors may give neither a size nor a content id.
    size: int | None
    content_id: str | None


@dataclass(frozen=True)
class Repo:
    repo_id: str
    commit: str
    files: tuple[RepoFile, ...]

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.files)


def parse_repo(text: str, revision: str = "") -> tuple[str, str | None]:
    """The repo ID and revision in a typed ID or a pasted URL. A typed revision wins over the URL's."""
    parts = text.strip().rstrip("/").split("/")
    hosts = {"huggingface.co", "www.huggingface.co", "hf.co"}
    in_url = None
    if "://" in text or parts[0] in hosts:
        path = re.sub(r"^(\w+://)?[^/]*/?|[?#].*", "", text.strip())
        parts = [unquote(part) for part in path.strip("/").split("/")]
        if parts[0] in ("datasets", "spaces"):
            raise Failed(Reason.BAD_REPO, f"The link is to one of the Hub's {parts[0]}; submit a model repo.")
        if len(parts) > 3 and parts[2] in ("tree", "blob", "resolve", "commit"):
            in_url = parts[3]
        parts = parts[:2]
    repo_id = "/".join(parts).removesuffix(".git")
    if not re.fullmatch(REPO_ID, repo_id) or ".." in repo_id or "--" in repo_id:
        raise Failed(Reason.BAD_REPO, f"{text[:100]!r} is neither owner/name nor a link to a model.")
    chosen = revision.strip() or in_url
    if chosen and (not re.fullmatch(r"\w[\w./+-]{0,199}", chosen) or ".." in chosen):
        raise Failed(Reason.REVISION_NOT_FOUND, f"{chosen[:100]!r} is not a branch, tag or commit.")
    return repo_id, chosen


class Hub:
    """The Hub as the organizers' token sees it. `folders` stand in for the repos of the same ID."""

    def __init__(
        self, *, token: str | None = None, endpoint: str | None = None, folders: Mapping[str, Path] = {}
    ) -> None:
        self.endpoint = (endpoint or constants.ENDPOINT).rstrip("/")
        self.folders = dict(folders)
        self.account: str | None = None
        self._token = token
        self._api = HfApi(endpoint=self.endpoint, token=token or False)
        # The library's own calls for these routes have no time limit, or retry for 25 minutes.
        self._http = httpx2.Client(
            headers=build_hf_headers(token=token or False), follow_redirects=True, timeout=API_SECONDS
        )

    @property
    def hosts(self) -> list[str]:
        """Where a download of a public model may be sent."""
        url = urlsplit(self.endpoint)
        port = url.port or (443 if url.scheme == "https" else 80)
        return [f"{url.hostname}:{port}", "*.huggingface.co", "hf.co", "*.hf.co"]

    def identify(self) -> str | None:
        """The token's account. Asked only until it is known, since the route is strictly rate-limited."""
        if self._token and not self.account:
            with self._failures("the organizers' account"):
                response = self._http.get(f"{self.endpoint}/api/whoami-v2")
                if response.status_code == 401:
                    raise Failed(Reason.PLATFORM_ERROR, _TOKEN_REFUSED)
                hf_raise_for_status(response)
                self.account = response.json()["name"]
        return self.account

    def describe(self, repo_id: str, revision: str | None = None) -> Repo:
        """Pin a revision and list its files, having made sure that they can be downloaded."""
        if repo_id in self.folders:
            return _describe_folder(repo_id, self.folders[repo_id], revision)
        with self._failures(repo_id, revision):
            info = self._api.model_info(repo_id, revision=revision, files_metadata=True, timeout=API_SECONDS)
            if info.gated:
                hf_raise_for_status(self._http.get(f"{self.endpoint}/api/models/{info.id}/auth-check"))
        files = tuple(RepoFile(file.rfilename, file.size, file.blob_id) for file in info.siblings or ())
        for file in files:
            if file.path.startswith("/") or ".." in PurePosixPath(file.path).parts:
                raise Failed(Reason.BAD_REPO, f"The file name {file.path!r} leads outside the repo.")
        if not re.fullmatch(r"[0-9a-f]{40}", info.sha or ""):
            raise Failed(Reason.REVISION_NOT_FOUND, f"{repo_id} has no commit yet.")
        return Repo(info.id, str(info.sha), files)

    def can_read_dataset(self, repo_id: str) -> bool:
        with self._failures(repo_id):
            response = self._http.get(f"{self.endpoint}/api/datasets/{repo_id}")
            if response.status_code not in (401, 403, 404):
                hf_raise_for_status(response)
        return response.is_success

    def commit_at(self, repo_id: str, revision: str | None, instant: datetime) -> str | None:
        """The revision's newest commit that is dated no later. Whoever pushes with git chooses the dates."""
        url = f"{self.endpoint}/api/models/{repo_id}/commits/{quote(revision or 'main', safe='')}"
        with self._failures(repo_id, revision):
            while url:
                hf_raise_for_status(response := self._http.get(url))
                for commit in response.json():
                    if datetime.fromisoformat(commit["date"]) <= instant:
                        return str(commit["id"])
                url = response.links.get("next", {}).get("url", "")
        return None

    def read(self, repo: Repo, file: RepoFile) -> Iterator[bytes]:
        if repo.repo_id in self.folders:
            with (self.folders[repo.repo_id] / file.path).open("rb") as local:
                yield from iter(partial(local.read, _CHUNK), b"")
            return
        with self._failures(repo.repo_id, repo.commit):
            url = hf_hub_url(repo.repo_id, file.path, revision=repo.commit, endpoint=self.endpoint)
            with self._http.stream("GET", url, timeout=DOWNLOAD_SECONDS) as response:
                hf_raise_for_status(response)
                yield from response.iter_bytes(_CHUNK)

    @contextmanager
    def _failures(self, repo_id: str, revision: str | None = None) -> Iterator[None]:
        account = f"`{self.account}`" if self.account else "the organizers' account"
        try:
            yield
        except errors.GatedRepoError as error:
            raise Failed(
                Reason.NO_ACCESS,
                f"{repo_id} is gated and {account} has no access. "
                "Grant it under Settings → Gated user access, then submit again.",
            ) from error
        except (errors.RepositoryNotFoundError, errors.DisabledRepoError) as error:
            raise Failed(
                Reason.REPO_NOT_FOUND,
                f"{repo_id} does not exist, or is private. Check the spelling. A private repo must be made "
                f"public and gated with manual approval, with access for {account}.",
            ) from error
        except (errors.RevisionNotFoundError, errors.EntryNotFoundError) as error:
            raise Failed(
                Reason.REVISION_NOT_FOUND,
                f"{repo_id} has no revision {revision or 'main'}. If its history was rewritten, "
                "submit the new commit.",
            ) from error
        except errors.HFValidationError as error:
            raise Failed(Reason.BAD_REPO, str(error)) from error
        except errors.HfHubHTTPError as error:
            if error.response.status_code in (401, 403):
                raise Failed(Reason.HUB_UNAVAILABLE, _TOKEN_REFUSED) from error
            raise Failed(Reason.HUB_UNAVAILABLE, f"It gave status {error.response.status_code}.") from error
        except (httpx2.HTTPError, ValueError) as error:
            raise Failed(Reason.HUB_UNAVAILABLE, f"The request failed ({type(error).__name__}).") from error


def _describe_folder(repo_id: str, folder: Path, revision: str | None) -> Repo:
    own = folder / ".gitignore"
    lines = own.read_text("utf-8-sig", errors="replace").splitlines() if own.is_file() else []
    ignored = GitIgnoreSpec.from_lines([*lines, *_NOT_PART_OF_A_REPO])
    environments = {path.parent for path in folder.rglob("pyvenv.cfg")}
    files = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if ignored.match_file(name) or environments.intersection(path.parents) or not path.is_file():
            continue
        # A stranger's folder could link to the hidden answers.
        if not path.resolve().is_relative_to(folder.resolve()):
            raise Failed(
                Reason.BAD_REPO, f"{name} is a link that leads outside the folder. Copy the file in."
            )
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        files.append(RepoFile(name.as_posix(), path.stat().st_size, digest))
    commit = hashlib.sha256(repr(files).encode()).hexdigest()[:40]
    if revision not in (None, "main", commit):
        raise Failed(Reason.REVISION_NOT_FOUND, f"{repo_id} is a folder, whose only revision is {commit}.")
    return Repo(repo_id, commit, tuple(files))


def check_submittable(repo: Repo, *, script: str, most_bytes: int) -> None:
    paths = [file.path for file in repo.files]
    if len(paths) > _MOST_FILES:
        raise Failed(Reason.REPO_TOO_LARGE, f"It has {len(paths):,} files, and the limit is {_MOST_FILES:,}.")
    if script not in paths:
        near = [path for path in paths if path.lower().endswith(script)]
        found = f" There is {near[0]}: move or rename it." if near else ""
        raise Failed(Reason.SCRIPT_MISSING, f"{script} must be at the top of {repo.repo_id}.{found}")
    check_size(repo.size, most_bytes)


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise Failed(
            Reason.REPO_TOO_LARGE,
            f"It holds at least {size / 2**20:,.1f} MB and the limit is {most_bytes / 2**20:,.0f} MB. "
            "Remove checkpoints that the script does not load.",
        )
