"""One verdict from an endpoint that speaks OpenAI's chat protocol."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ValidationError

from evaluator.errors import Failed, Reason
from evaluator.reading.replies import without_thinking

if TYPE_CHECKING:
    import openai

_AGAIN = 'Reply only with JSON of this form: {{"reason": "<one sentence>", "score": <{lowest} to {highest}>}}'
_TRIES = 3
# A rate limit is ordinary, and passes. The client waits for as long as the endpoint asks.
_TRIES_UNDER_A_RATE_LIMIT = 40


class NoVerdict(Exception):
    """For this entry. Others may still get theirs."""


class Scale(NamedTuple):
    lowest: int = 1
    highest: int = 5

    @property
    def scores(self) -> range:
        return range(self.lowest, self.highest + 1)


class _Verdict(BaseModel):
    reason: str = ""
    score: int


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str
    seconds: float

    @contextmanager
    def connected(self, scale: Scale) -> Iterator[Callable[[str, str], dict[str, Any]]]:
        import openai

        key, address = os.getenv(self.key_variable, "").strip(), urlsplit(self.url)
        query = dict(parse_qsl(address.query))
        path = address.path.rstrip("/").removesuffix("/chat/completions")
        with openai.OpenAI(
            # Given none, the client would send OPENAI_API_KEY to whatever endpoint this is.
            api_key=key or "none",
            base_url=address._replace(path=path, query="", fragment="").geturl(),
            default_query=query,
            # Azure takes its keys in a header of their own.
            default_headers={"api-key": key} if key and "api-version" in query else {},
            timeout=self.seconds,
            max_retries=_TRIES - 1,
            # The references go where the organizer has said, and no further.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        ) as client:
            yield _Session(self, client, key, scale).verdict


class _Session:
    def __init__(self, endpoint: Endpoint, client: "openai.OpenAI", key: str, scale: Scale) -> None:
        self._endpoint, self._client, self._key, self._scale = endpoint, client, key, scale
        # Not every server takes these, so one that is refused by name is left out.
        self._wishes = {"temperature": 0, "response_format": _response_format(scale)}
        self._stopped = threading.Event()
        self._failure = Failed(Reason.JUDGE_UNAVAILABLE).failure

    def verdict(self, instructions: str, entry: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": entry}]
        again = _AGAIN.format(**self._scale._asdict())
        for _ in range(_TRIES):
            completion = self._completion(messages)
            text = _text_of(completion.choices[0])
            verdict = _verdict_in(without_thinking(text))
            if verdict and verdict.score in self._scale.scores:
                return verdict.model_dump() | {"model": str(completion.model or self._endpoint.model)}
            messages = [
                *messages,
                {"role": "assistant", "content": text[:500]},
                {"role": "user", "content": again},
            ]
        raise NoVerdict(f"it replied {text[:200]!r}")

    def _completion(self, messages: list[dict[str, str]]) -> Any:
        import openai

        tries = _TRIES
        while not self._stopped.is_set():
            wishes = self._wishes
            create: Any = self._client.with_options(max_retries=tries - 1).chat.completions.create
            try:
                completion = create(model=self._endpoint.model, messages=messages, **wishes)
            except openai.APIStatusError as error:
                if error.status_code == 429 and error.code != "insufficient_quota" and tries == _TRIES:
                    tries = _TRIES_UNDER_A_RATE_LIMIT
                else:
                    self._take_refusal(error, wishes)
            except (openai.APIError, ValueError) as error:
                self._stop(Reason.JUDGE_UNAVAILABLE, f"Its last answer was none ({type(error).__name__}).")
            else:
                if getattr(completion, "choices", None):
                    return completion
                self._stop(Reason.JUDGE_UNAVAILABLE, "Its last answer was not a chat completion.")
        raise Failed(self._failure.reason, self._failure.detail)

    def _take_refusal(self, error: "openai.APIStatusError", wishes: dict[str, object]) -> None:
        """Drops a wish, raises for this entry, or stops the session."""
        status, words = error.status_code, error.response.text.replace(self._key or "\0", "[key]")
        cause = f"{status}: {' '.join(words.split())[:300]}"
        if error.code == "content_filter":
            raise NoVerdict("its content filter refused it")
        if status in (400, 413, 422):
            refused = [name for name in wishes if name in words.replace("json_schema", "response_format")]
            if not refused:
                raise NoVerdict(f"it answered {cause}")
            self._wishes = {name: wish for name, wish in self._wishes.items() if name not in refused}
        elif status < 500 and status not in (408, 409, 429):
            fix = f"Check its url, its model and {self._endpoint.key_variable}."
            self._stop(Reason.METRIC_FAILED, f"The judge answered {cause} {fix}")
        else:
            self._stop(Reason.JUDGE_UNAVAILABLE, f"Its last answer was {cause}")

    def _stop(self, reason: Reason, detail: str) -> None:
        self._failure = Failed(reason, detail).failure
        self._stopped.set()


def _response_format(scale: Scale) -> dict[str, object]:
    schema = {
        "type": "object",
        "properties": {
            "reason": {"type": "string"},
            "score": {"type": "integer", "enum": list(scale.scores)},
        },
        "required": ["reason", "score"],
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}


def _text_of(choice: Any) -> str:
    """OpenAI refuses in the message. Gemini says so in the finish reason, and sends no message."""
    if str(choice.finish_reason).startswith("content_filter"):
        raise NoVerdict("its content filter refused it")
    if refusal := choice.message and choice.message.refusal:
        raise NoVerdict(f"it refused: {str(refusal)[:200]!r}")
    return str((choice.message and choice.message.content) or "")


def _verdict_in(text: str) -> _Verdict | None:
    """A server that ignores the schema leaves a small model to give its score alone."""
    if bare := re.fullmatch(r"(?i)\s*(?:score: ?)?(\d{1,3})(?:/\d+)?\.?\s*", text):
        return _Verdict(score=int(bare[1]))
    # The last, since a model may quote the entry first.
    for found in re.findall(r"""\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}""", text)[-1:]:
        with suppress(ValidationError):
            return _Verdict.model_validate_json(found)
    return None
