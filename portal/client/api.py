"""Calls to a portal's API. Only the portal's own key is sent, never a Hub token."""

import json
import os
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from evaluator.benchmarks import find_config
from evaluator.challenge.config import Config
from evaluator.challenge.folder import Challenge
from evaluator.challenge.sample import unpack_sample
from evaluator.errors import FailedBefore, InputError, MedVQAError
from evaluator.paths import home, write_whole
from portal.api_types import FAILED_BEFORE, Description, Me, Receipt, RunView, SubmissionView
from portal.distribution import FULL_ARCHIVE, LIGHT_ARCHIVE, is_light

_Reply = TypeVar("_Reply")


class Unreachable(MedVQAError):
    """The portal did not answer, or answered with a fault of its own."""


class Refused(InputError):
    """The portal does not allow this key to do that."""


class TooLarge(InputError):
    """The portal, or a proxy before it, takes no request of this size."""


class RateLimited(InputError):
    """The portal takes the request again once its caller has waited."""


@dataclass(frozen=True)
class Client:
    url: str
    key: str = field(default="", repr=False)

    @classmethod
    def find(cls, portal: str = "", key: str = "") -> Self | None:
        """From the arguments, the environment or the last login. A stored key goes only to its own portal."""
        logins = _logins()
        url = portal or os.environ.get("MEDVQA_PORTAL") or next(reversed(logins), "")
        if not url:
            return None
        url = address_of(url)
        key = (key or os.environ.get("MEDVQA_KEY") or logins.get(url, "")).strip()
        if key and not re.fullmatch(r"mvq_[\w-]+", key, re.ASCII):
            raise InputError(
                f"That is not a key of the portal, and was not sent. Make one on the Submit tab of {url}; it "
                "starts with mvq_. The portal never needs your Hub token."
            )
        return cls(url, key)

    @classmethod
    def require(cls, portal: str = "") -> Self:
        if client := cls.find(portal):
            return client
        raise InputError("No portal is known. Run `medvqa login --portal URL`, or set MEDVQA_PORTAL.")

    def remember(self) -> None:
        logins = {url: key for url, key in _logins().items() if url != self.url} | {self.url: self.key}
        _logins_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(_logins_file(), json.dumps(logins).encode())
        _logins_file().chmod(0o600)

    def request(self, method: str, path: str, *, tries: int = 4, **options: Any) -> httpx2.Response:
        """Everything that the command posts is safe to repeat, so a failure is tried again."""
        headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        retrying = Retrying(
            retry=retry_if_exception_type(Unreachable),
            stop=stop_after_attempt(tries),
            wait=wait_exponential(),
            reraise=True,
        )
        return retrying(self._request_once, method, path, headers=headers, **options)

    def _request_once(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            response = _http().request(method, f"{self.url}/api/v1{path}", timeout=120, **options)
        except httpx2.HTTPError as error:
            raise self._unreachable(str(error) or type(error).__name__) from None
        if response.is_success:
            return response
        status, detail = response.status_code, _detail(response)
        if status == 413:
            raise TooLarge(f"{self.url} refuses a request of this size. Tell the organizers.")
        if detail and response.json()["reason"] == FAILED_BEFORE:
            raise FailedBefore(detail)
        # A 429 without the portal's own words is a gateway's.
        if status >= 500 or (status == 429 and not detail):
            raise self._unreachable(detail or f"status {status}")
        if status == 429:
            raise RateLimited(detail)
        if status == 403 and detail:
            raise Refused(self._refusal(response))
        raise InputError(self._refusal(response))

    def _unreachable(self, problem: str) -> Unreachable:
        return Unreachable(f"{self.url} is not answering ({problem}). A Space may need a minute to wake.")

    def get(self, path: str) -> Any:
        return self.parse(self.request("GET", path))

    def parse(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise InputError(f"{self.url} does not answer as a medvqa portal.") from None

    def read(self, shape: type[_Reply], response: httpx2.Response) -> _Reply:
        try:
            return TypeAdapter(shape).validate_python(self.parse(response))
        except ValidationError:
            raise self._other_version() from None

    def me(self) -> Me:
        return self.read(Me, self.request("GET", "/me"))

    def submissions(self) -> list[SubmissionView]:
        """The team's, newest first."""
        return self.read(list[SubmissionView], self.request("GET", "/submissions"))

    def submission(self, number: int) -> SubmissionView:
        return self.read(SubmissionView, self.request("GET", f"/submissions/{number}"))

    def log(self, run: RunView) -> str:
        return self.request("GET", f"/runs/{run.id}/log").text

    def submit_repo(
        self, task: int, repo: str, revision: str, *, again: bool, as_model: bool = False
    ) -> Receipt:
        entry = {"task": task, "model" if as_model else "repo": repo, "revision": revision, "again": again}
        return self.read(Receipt, self.request("POST", "/submissions", json=entry))

    def submit_file(self, task: int, path: Path) -> Receipt:
        route, name = f"/tasks/{task}/run-files", {"name": path.name}
        return self.read(Receipt, self.request("POST", route, params=name, content=path.read_bytes()))

    def offer(self) -> Description:
        return self.read(Description, self.request("GET", "/challenge"))

    def offer_for(self, competition: str, task: int) -> Description:
        """A login may be left from another challenge, and a run spent there is gone."""
        offer = self.offer()
        wanted, served = find_config(competition) if competition else offer.config, offer.config
        if wanted.task(task).kind != served.task(task).kind:
            raise InputError(
                f"{self.url} serves {served.name}, whose task {task} is not that of {competition}. "
                "Name the right portal with --portal, or leave --competition out."
            )
        return offer

    def sample(self, config: Config, task: int, folder: Path) -> Challenge:
        packed = self.request("GET", f"/tasks/{task}/sample.zip").content
        try:
            return unpack_sample(packed, config, task, folder)
        except (KeyError, ValueError, zipfile.BadZipFile):
            raise self._other_version() from None

    def _other_version(self) -> InputError:
        fix = f"pip install {self.url}/api/v1/{LIGHT_ARCHIVE if is_light() else FULL_ARCHIVE}"
        return InputError(f"The portal runs another version. Get its command with: {fix}")

    def _refusal(self, response: httpx2.Response) -> str:
        if response.status_code == 403 and not self.key:
            return f"This needs a key. Run `medvqa login --portal {self.url}`, or set MEDVQA_KEY."
        if detail := _detail(response):
            return detail
        moved = response.headers.get("location")
        return f"{self.url} answered with status {response.status_code}. " + (
            f"It has moved to {moved}." if moved else "Is that the portal's address?"
        )


@cache
def _http() -> httpx2.Client:
    """A runner calls every second, and a new client would load the certificates each time."""
    return httpx2.Client(limits=httpx2.Limits(keepalive_expiry=3))


def _detail(response: httpx2.Response) -> str:
    """The portal's own words. A proxy in front of it has none."""
    with suppress(ValueError):
        match response.json():
            case {"detail": detail, "reason": _}:
                return str(detail)
    return ""


def address_of(url: str) -> str:
    """A Space's page on the Hub is only a frame around its own address."""
    url = url.strip().rstrip("/")
    if space := re.fullmatch(r"(?:https://)?huggingface\.co/spaces/([^/]+/[^/?#]+).*", url):
        return f"https://{re.sub(r'[^a-z0-9]+', '-', space[1].lower())}.hf.space"
    if not re.fullmatch(r"https?://[\w.:\[\]-]+", url):
        raise InputError(f"{url!r} is not a portal's address, such as https://lab-challenge.hf.space.")
    return url


def _logins_file() -> Path:
    return home() / "logins" / "keys.json"


def _logins() -> dict[str, str]:
    return dict(json.loads(_logins_file().read_text())) if _logins_file().exists() else {}
