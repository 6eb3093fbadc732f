"""One verdict from an endpoint that speaks OpenAI's chat protocol."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic import BaseModel, Field, ValidationError

from evaluator.errors import Failed, Reason
from evaluator.metrics.replies import without_thinking

LOWEST, HIGHEST = 1, 5
_TRIES = 3
_LONGEST_PAUSE_SECONDS = 30
_SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "score": {"type": "integer", "enum": [*range(LOWEST, HIGHEST + 1)]},
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}
# Not every server takes these, so one that is refused by name is left out.
_WISHES = {
    "temperature": 0,
    "response_format": {
        "type": "json_schema",
        "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA},
    },
}
_AGAIN = 'Reply only with JSON of this form: {"reason": "<one sentence>", "score": <1, 2, 3, 4 or 5>}'


class NoVerdict(Exception):
    """For this entry. Others may still get theirs."""


class _Verdict(BaseModel):
    reason: str = ""
    score: int = Field(ge=LOWEST, le=HIGHEST)


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str
    seconds: float

    @contextmanager
    def connected(self) -> Iterator[Callable[[str, str], dict[str, Any]]]:
        key = os.getenv(self.key_variable, "").strip()
        with httpx2.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=self.seconds
        ) as client:
            yield _Session(self, client, key).verdict


class _Session:
    def __init__(self, endpoint: Endpoint, client: httpx2.Client, key: str) -> None:
        self._endpoint, self._client, self._key = endpoint, client, key
        self._wishes, self._stopped = dict(_WISHES), threading.Event()
        self._failure = Failed(Reason.JUDGE_UNAVAILABLE)

    def verdict(self, instructions: str, entry: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": entry}]
        for _ in range(_TRIES):
            reply = self._reply(messages)
            text = str(reply["choices"][0]["message"].get("content") or "")
            if verdict := _verdict_in(without_thinking(text)):
                return verdict.model_dump() | {"model": str(reply.get("model") or self._endpoint.model)}
            messages = [
                *messages,
                {"role": "assistant", "content": text[:500]},
                {"role": "user", "content": _AGAIN},
            ]
        raise NoVerdict(f"it replied {text[:200]!r}.")

    def _reply(self, messages: list[dict[str, str]]) -> Any:
        url, tries = self._endpoint.url.rstrip("/").removesuffix("/chat/completions"), 0
        while not self._stopped.is_set():
            wishes, pause = dict(self._wishes), 0.5 * 2**tries
            try:
                response = self._client.post(
                    f"{url}/chat/completions",
                    json={"model": self._endpoint.model, "messages": messages, **wishes},
                )
                if response.is_success and isinstance(
                    (reply := response.json())["choices"][0]["message"], dict
                ):
                    return reply
                status, words = response.status_code, response.text.replace(self._key or "\0", "[key]")
                cause = f"{status}: {' '.join(words.split())[:300]}"
            except (httpx2.TransportError, ValueError, LookupError, TypeError) as error:
                status, cause = 0, f"{type(error).__name__}, with no usable reply"
            if status in (400, 413, 422):
                if not (
                    refused := [
                        name for name in wishes if name in words.replace("json_schema", "response_format")
                    ]
                ):
                    raise NoVerdict(f"it answered {cause}")
                self._wishes = {name: wish for name, wish in self._wishes.items() if name not in refused}
            elif 300 <= status < 500 and status not in (408, 409, 429):
                fix = f"Check its url, its model and {self._endpoint.key_variable}."
                self._stop(Failed(Reason.METRIC_FAILED, f"The judge answered {cause} {fix}"))
            elif (tries := tries + 1) >= _TRIES:
                self._stop(Failed(Reason.JUDGE_UNAVAILABLE, f"Its last answer was {cause}"))
            else:
                asked = response.headers.get("Retry-After", "") if status else ""
                self._stopped.wait(min(int(asked) if asked.isdecimal() else pause, _LONGEST_PAUSE_SECONDS))
        raise Failed(self._failure.failure.reason, self._failure.failure.detail)

    def _stop(self, failure: Failed) -> None:
        self._failure = failure
        self._stopped.set()


def _verdict_in(text: str) -> _Verdict | None:
    """A server that ignores the schema leaves a small model to give its score alone."""
    if bare := re.fullmatch(r"(?i)\s*(?:score: ?)?([1-5])(?:/5)?\.?\s*", text):
        return _Verdict(score=int(bare[1]))
    # The last, since a model may quote the entry first.
    for found in re.findall(r"""\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}""", text)[-1:]:
        with suppress(ValidationError):
            return _Verdict.model_validate_json(found)
    return None
