"""Model repos on the Hugging Face Hub, with every way of failing turned into a `Reason`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from evaluator.errors import Failed, Reason
from evaluator.repos import COMMIT, Repo, RepoFile, describe_folder

API_SECONDS = 8
DOWNLOAD_SECONDS = 120
_TOKEN_REFUSED = "It refuses the organizers' HF_TOKEN, which must be able to read gated repos."
_CHUNK = 1 << 20


def host_and_port(url: str) -> str:
    """As a sandbox's list of hosts names it."""
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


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
        return [host_and_port(self.endpoint), "*.huggingface.co", "hf.co", "*.hf.co"]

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
            return describe_folder(repo_id, self.folders[repo_id], revision)
        with self._failures(repo_id, revision):
            info = self._api.model_info(repo_id, revision=revision, files_metadata=True, timeout=API_SECONDS)
            if info.gated:
                hf_raise_for_status(self._http.get(f"{self.endpoint}/api/models/{info.id}/auth-check"))
        files = tuple(RepoFile(file.rfilename, file.size, file.blob_id) for file in info.siblings or ())
        for file in files:
            if file.path.startswith("/") or ".." in PurePosixPath(file.path).parts:
                raise Failed(Reason.BAD_REPO, f"The file name {file.path!r} leads outside the repo.")
        if not re.fullmatch(COMMIT, info.sha or ""):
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
