"""Model repos on the Hugging Face Hub, with every way of failing turned into a `Reason`."""

import hashlib
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import HfApi, ModelInfo, errors, hf_hub_url, hf_raise_for_status

from evaluator.downloads import bearer, download
from evaluator.errors import Failed, Reason
from evaluator.repos import COMMIT, Card, Repo, RepoFile, describe_folder

API_SECONDS = 8
_CHUNK = 1 << 20


class Damaged(Failed):
    """What arrived is not the file that was listed."""


def own_words(error: errors.HfHubHTTPError) -> str:
    said = " ".join((error.server_message or "").split())[:500].rstrip(".")
    return f"The Hub answered with status {error.response.status_code}{f': {said}' if said else ''}."


def host_and_port(url: str) -> str:
    """As a sandbox's list of hosts names it."""
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


class Hub:
    """The Hub as the organizers' token sees it. `folders` stand in for the repos of the same ID."""

    def __init__(
        self, *, token: str | None = None, endpoint: str | None = None, folders: Mapping[str, Path] = {}
    ) -> None:
        self.endpoint = (endpoint or HfApi().endpoint).rstrip("/")
        self.folders = dict(folders)
        self.use(token)

    def use(self, token: str | None) -> None:
        self.token = token
        self.account: str | None = None
        self._api = HfApi(endpoint=self.endpoint, token=token or False)
        # The library's own calls for these routes have no time limit, or retry for 25 minutes.
        self._http = httpx2.Client(headers=bearer(token), follow_redirects=True, timeout=API_SECONDS)

    @property
    def hosts(self) -> list[str]:
        """Where a download of a public model may be sent."""
        return [host_and_port(self.endpoint), "*.huggingface.co", "hf.co", "*.hf.co"]

    def identify(self) -> str | None:
        """The token's account. Asked only until it is known, since the route is strictly rate-limited."""
        if self.token and not self.account:
            self.whoami()
        return self.account

    def whoami(self) -> Any:
        try:
            response = self._http.get(f"{self.endpoint}/api/whoami-v2")
            hf_raise_for_status(response)
            user = response.json()
            self.account = user["name"]
        except errors.HfHubHTTPError as error:
            is_refused = error.response.status_code == 401
            raise Failed(
                Reason.TOKEN_REFUSED if is_refused else Reason.HUB_UNAVAILABLE, own_words(error)
            ) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise _no_answer(error) from None
        return user

    def describe(self, repo_id: str, revision: str | None = None) -> Repo:
        """Pin a revision and list its files, having made sure that they can be downloaded."""
        if repo_id in self.folders:
            return describe_folder(repo_id, self.folders[repo_id], revision)
        with self._failures(repo_id, revision):
            info = self._api.model_info(repo_id, revision=revision, files_metadata=True, timeout=API_SECONDS)
            if info.gated:
                hf_raise_for_status(self._http.get(f"{self.endpoint}/api/models/{info.id}/auth-check"))
        files = tuple(
            RepoFile(file.rfilename, file.size, file.blob_id, file.lfs.sha256 if file.lfs else None)
            for file in info.siblings or ()
        )
        for file in files:
            if file.path.startswith("/") or ".." in PurePosixPath(file.path).parts:
                raise Failed(Reason.BAD_REPO, f"The file name {file.path!r} leads outside the repo.")
        if not re.fullmatch(COMMIT, info.sha or ""):
            raise Failed(Reason.REVISION_NOT_FOUND, f"{repo_id} has no commit yet.")
        return Repo(info.id, str(info.sha), files, info.last_modified, _card_of(info))

    def can(self, action: Literal["read", "write"], repo: str) -> bool:
        """`repo` is `datasets/owner/name` or `spaces/owner/name`."""
        with self._failures(repo):
            response = self._http.get(
                f"{self.endpoint}/api/{repo}{'/auth-check/write' if action == 'write' else ''}"
            )
            if response.status_code not in (401, 403, 404):
                hf_raise_for_status(response)
        return response.is_success

    def commit_at(self, repo_id: str, revision: str | None, instant: datetime) -> str | None:
        """The revision's newest commit that is dated no later. Whoever pushes with git chooses the dates."""
        url = f"{self.endpoint}/api/models/{repo_id}/commits/{quote(revision or 'main', safe='')}"
        with self._failures(repo_id, revision):
            while url:
                response = self._http.get(url)
                hf_raise_for_status(response)
                for commit in response.json():
                    if datetime.fromisoformat(commit["date"]) <= instant:
                        return str(commit["id"])
                url = response.links.get("next", {}).get("url", "")
        return None

    def read(
        self, repo: Repo, file: RepoFile, stop: threading.Event, *, begun: Path | None = None
    ) -> Iterator[bytes]:
        """What `begun` still lacks of the file. The whole is checked against the listing at the end."""
        if repo.repo_id in self.folders:
            yield from _chunks(self.folders[repo.repo_id] / file.path, begun.stat().st_size if begun else 0)
            return
        # Git's own id is that of a pointer where the file is kept outside it.
        digest = hashlib.sha256() if file.sha256 else hashlib.sha1(f"blob {file.size}\0".encode())
        expected, size = file.sha256 or (file.size is not None and file.content_id), 0
        for chunk in _chunks(begun, 0) if begun else ():
            digest.update(chunk)
            size += len(chunk)
        with self._failures(repo.repo_id, repo.commit):
            url = hf_hub_url(repo.repo_id, file.path, revision=repo.commit, endpoint=self.endpoint)
            for chunk in download(self._http, url, size=file.size, start=size, stop=stop):
                digest.update(chunk)
                size += len(chunk)
                yield chunk
        if file.size not in (None, size) or (expected and digest.hexdigest() != expected):
            raise Damaged(Reason.HUB_UNAVAILABLE, f"{file.path} arrived damaged.")

    def _blame_the_account(self, error: errors.HfHubHTTPError) -> None:
        """The library reports most refusals of a token as a repo that does not exist."""
        status = error.response.status_code
        if status == 402:
            raise Failed(Reason.ALLOWANCE_SPENT, own_words(error))
        is_plain = type(error) is errors.HfHubHTTPError
        if status == 403 and is_plain and "token" in (error.server_message or "").lower():
            raise Failed(Reason.TOKEN_REFUSED, own_words(error))
        # A mirror also answers 401 for a missing repo, and one team must not be able to hold the queue.
        if status == 401 and self.token:
            self.whoami()

    @contextmanager
    def _failures(self, repo_id: str, revision: str | None = None) -> Iterator[None]:
        account = f"`{self.account}`" if self.account else "the organizers' account"
        try:
            try:
                yield
            except errors.HfHubHTTPError as error:
                self._blame_the_account(error)
                raise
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
            raise Failed(Reason.HUB_UNAVAILABLE, own_words(error)) from error
        except (httpx2.HTTPError, ValueError) as error:
            raise _no_answer(error) from error


def _card_of(info: ModelInfo) -> Card:
    """A card is its author's own text, in which each field may be one value or a list."""

    def texts(key: str) -> tuple[str, ...]:
        value = info.card_data and info.card_data.get(key)
        return tuple(str(text)[:200] for text in (value if isinstance(value, list) else [value]) if text)

    licences = texts("license")
    if licences == ("other",):
        licences = texts("license_name") or licences
    return Card(
        is_open=not (info.gated or info.private),
        parameters=info.safetensors.total if info.safetensors else None,
        licence=", ".join(licences)[:60],
        base_models=texts("base_model"),
        datasets=texts("datasets"),
    )


def _no_answer(error: Exception) -> Failed:
    return Failed(Reason.HUB_UNAVAILABLE, f"The request failed ({type(error).__name__}).")


def _chunks(path: Path, start: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        yield from iter(partial(file.read, _CHUNK), b"")
