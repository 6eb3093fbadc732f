"""A client for endpoints that speak OpenAI's chat protocol. Judges and entrants both use it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

if TYPE_CHECKING:
    import openai

# The variable that holds an entrant's key. Further ones begin with this name.
ENDPOINT_KEY = "MEDVQA_ENDPOINT_KEY"
_TRIES = 3
# A rate limit is ordinary, and passes. The client waits for as long as the endpoint asks.
_TRIES_UNDER_A_RATE_LIMIT = 40
_FILTERED = "its content filter refused it"


class Rejected(Exception):
    """The endpoint does not take this request, and may take others. The message may quote the request."""


class EndpointFailed(Exception):
    """No request can be made for now."""

    def __init__(self, cause: str, *, is_lasting: bool) -> None:
        super().__init__(cause)
        # Whether it needs an organizer, and not only time.
        self.is_lasting = is_lasting


@dataclass(frozen=True)
class Completion:
    text: str = ""
    # As the endpoint names it, often with its version.
    model: str = ""
    # How it was refused, if it was.
    refusal: str = ""
    is_cut_off: bool = False
    # In the prompt and in the reply, with its reasoning. None where the endpoint does not say.
    tokens: tuple[int, int] | None = None
    # As OpenAI has them.
    tool_calls: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str
    # A model that reasons can take minutes.
    seconds: float = 600

    @contextmanager
    def connected(self) -> Iterator["Chat"]:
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
            # Hidden rows go where the organizer has said, and no further.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        ) as client:
            yield Chat(self, client, key)


class Chat:
    """Several threads may use it. Once one has met an `EndpointFailed`, all do."""

    def __init__(self, endpoint: Endpoint, client: "openai.OpenAI", key: str) -> None:
        self._endpoint, self._client, self._key = endpoint, client, key
        self._refused_wishes: frozenset[str] = frozenset()
        self._limit_name = "max_tokens"
        self._failure: EndpointFailed | None = None
        self._lock = threading.Lock()

    def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        wishes: Mapping[str, object],
        *,
        most_tokens: int = 0,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> Completion:
        """Not every server takes all `wishes`, so one that is refused by name is left out."""
        import openai

        tries, offered = _TRIES, {"tools": tools} if tools else {}
        while self._failure is None:
            options = {name: wish for name, wish in wishes.items() if name not in self._refused_wishes}
            if most_tokens:
                options[self._limit_name] = most_tokens
            create: Any = self._client.with_options(max_retries=tries - 1).chat.completions.create
            try:
                response = create(model=self._endpoint.model, messages=messages, **offered, **options)
            except openai.APIStatusError as error:
                if error.code == "content_filter":
                    return Completion(refusal=_FILTERED, tokens=(0, 0))
                if error.status_code == 429 and error.code != "insufficient_quota" and tries == _TRIES:
                    tries = _TRIES_UNDER_A_RATE_LIMIT
                else:
                    self._take_error(error, options)
            except (openai.APIError, ValueError) as error:
                self._fail(f"none ({type(error).__name__}).")
            else:
                if getattr(response, "choices", None):
                    return self._read(response)
                self._fail("not a chat completion.")
        raise EndpointFailed(str(self._failure), is_lasting=self._failure.is_lasting)

    def _take_error(self, error: "openai.APIStatusError", options: Mapping[str, object]) -> None:
        """Changes the next request, raises for this one, or ends the chat."""
        status, words = error.status_code, self._without_key(error.response.text)
        cause = f"{status}: {' '.join(words.split())[:300]}"
        if status not in (400, 413, 422):
            self._fail(cause, is_lasting=status < 500 and status not in (408, 409, 429))
            return
        named = {name for name in options if name in words.replace("json_schema", "response_format")}
        if "max_tokens" in named:
            # OpenAI's reasoning models know it only by its newer name.
            self._limit_name = "max_completion_tokens"
        elif named - {"max_completion_tokens"}:
            with self._lock:
                self._refused_wishes |= named
        else:
            raise Rejected(cause)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def _fail(self, cause: str, *, is_lasting: bool = False) -> None:
        self._failure = EndpointFailed(cause, is_lasting=is_lasting)

    def _read(self, response: Any) -> Completion:
        """OpenAI refuses in the message. Gemini says so in the finish reason, and sends no message."""
        choice, usage = response.choices[0], getattr(response, "usage", None)
        calls, refusal = choice.message and choice.message.tool_calls, ""
        if str(choice.finish_reason).startswith("content_filter"):
            refusal = _FILTERED
        elif choice.message and choice.message.refusal:
            refusal = f"it refused: {str(choice.message.refusal)[:200]!r}"
        tokens = None
        if usage and usage.prompt_tokens is not None:
            # Gemini counts its reasoning only in the total.
            written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
            tokens = usage.prompt_tokens, written
        return Completion(
            text=str((choice.message and choice.message.content) or ""),
            model=self._without_key(str(response.model or self._endpoint.model))[:200],
            refusal=refusal,
            is_cut_off=choice.finish_reason == "length",
            tokens=tokens,
            tool_calls=[call.model_dump(exclude_none=True, warnings=False) for call in calls or ()],
        )


def json_reply(name: str, properties: Mapping[str, object]) -> dict[str, object]:
    """The `response_format` of a reply that is one object with just these properties."""
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}
