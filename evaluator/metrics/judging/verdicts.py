"""One verdict from a judge."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from evaluator.chat import Chat, Completion, Endpoint, EndpointFailed, Rejected, json_reply
from evaluator.errors import Failed, Reason
from evaluator.reading.replies import without_thinking

_AGAIN = 'Reply only with JSON of this form: {{"reason": "<one sentence>", "score": <{lowest} to {highest}>}}'
_TRIES = 3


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


def ask_verdict(
    endpoint: Endpoint, chat: Chat, scale: Scale, instructions: str, entry: str
) -> dict[str, Any]:
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": entry}]
    for _ in range(_TRIES):
        completion = _completion(endpoint, chat, scale, messages)
        verdict = _verdict_in(without_thinking(completion.text))
        if verdict and verdict.score in scale.scores:
            return verdict.model_dump() | {"model": completion.model}
        messages = [
            *messages,
            {"role": "assistant", "content": completion.text[:500]},
            {"role": "user", "content": _AGAIN.format(**scale._asdict())},
        ]
    raise NoVerdict(f"it replied {completion.text[:200]!r}")


def _completion(endpoint: Endpoint, chat: Chat, scale: Scale, messages: list[dict[str, str]]) -> Completion:
    properties = {"reason": {"type": "string"}, "score": {"type": "integer", "enum": list(scale.scores)}}
    wishes = {"temperature": 0, "response_format": json_reply("verdict", properties)}
    try:
        completion = chat.complete(messages, wishes)
    except Rejected as error:
        raise NoVerdict(f"it answered {error}") from None
    except EndpointFailed as error:
        if error.is_lasting:
            fix = f"Check its url, its model and {endpoint.key_variable}."
            raise Failed(Reason.METRIC_FAILED, f"The judge answered {error} {fix}") from None
        raise Failed(Reason.JUDGE_UNAVAILABLE, f"Its last answer was {error}") from None
    if completion.refusal:
        raise NoVerdict(completion.refusal)
    return completion


def _verdict_in(text: str) -> _Verdict | None:
    """A server that ignores the schema leaves a small model to give its score alone."""
    if bare := re.fullmatch(r"(?i)\s*(?:score: ?)?(\d{1,3})(?:/\d+)?\.?\s*", text):
        return _Verdict(score=int(bare[1]))
    # The last, since a model may quote the entry first.
    for found in re.findall(r"""\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}""", text)[-1:]:
        with suppress(ValidationError):
            return _Verdict.model_validate_json(found)
    return None
