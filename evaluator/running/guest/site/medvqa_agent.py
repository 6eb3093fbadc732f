"""The loop of an agent: it may call tools for some rounds, and must then answer.

An agent is a function `chat(messages, tools)`. It gets OpenAI's messages and function schemas, and returns
`{"content": text, "tool_calls": [{"name": ..., "arguments": {...}}]}`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Message = dict[str, Any]
Chat = Callable[[list[Message], list[dict[str, Any]]], Mapping[str, Any]]
# Makes one round of calls, each a name with its arguments, and returns their results.
CallMany = Callable[[list[tuple[str, Any]]], list[dict[str, Any]]]
_IMAGE = "image_base64"
_LAST_WORD = "No more tools can be called. Give your final answer now."


class Conversation:
    """One row's. It takes the agent's replies in turn, so that many rows can share a batch."""

    def __init__(
        self, messages: Sequence[Message], schemas: Sequence[dict[str, Any]], steps: int, call_many: CallMany
    ) -> None:
        self.messages = list(messages)
        self.answer: str | None = None
        self._schemas, self._steps, self._call_many = list(schemas), steps, call_many
        self._rounds = 0

    @property
    def tools(self) -> list[dict[str, Any]]:
        """What the next turn offers."""
        return self._schemas if self._rounds < self._steps else []

    def run(self, chat: Chat) -> str:
        while self.answer is None:
            self.take(chat(self.messages, self.tools))
        return self.answer

    def take(self, reply: Mapping[str, Any]) -> None:
        text, asked = str(reply.get("content") or ""), reply.get("tool_calls")
        if not asked or not self.tools:
            self.answer = text
            self.messages.append({"role": "assistant", "content": text})
            return
        calls = [_name_and_arguments(call) for call in asked]
        # Mistral takes only ids of nine letters and digits.
        ids = [call.get("id") or f"call{self._rounds:02}{number:03}" for number, call in enumerate(asked)]
        results = self._call_many(calls)
        self._rounds += 1
        made = [_as_made(asked[number], ids[number], *calls[number]) for number in range(len(calls))]
        self.messages.append({"role": "assistant", "content": text, "tool_calls": made})
        # A tool's message can hold only text, so its image follows in the user's.
        shown: list[dict[str, Any]] = []
        for number, result in enumerate(results):
            name, image = calls[number][0], result.pop(_IMAGE, None)
            content = json.dumps(result, ensure_ascii=False)
            self.messages.append({"role": "tool", "tool_call_id": ids[number], "content": content})
            if image:
                shown += [_text_part(f"The image from {name}:"), _image_part(image)]
        if not self.tools:
            shown.append(_text_part(_LAST_WORD))
        if shown:
            self.messages.append({"role": "user", "content": shown if shown[1:] else _LAST_WORD})


def opening(system: str, prompt: str, image_urls: Sequence[str] = ()) -> list[Message]:
    """A row's first messages."""
    images = [{"type": "image_url", "image_url": {"url": url}} for url in image_urls]
    asked = {"role": "user", "content": [*images, _text_part(prompt)] if images else prompt}
    return [{"role": "system", "content": system}, asked] if system else [asked]


def _name_and_arguments(call: Mapping[str, Any]) -> tuple[str, Any]:
    """Arguments that are not JSON stay a text, and the call's result says what is wrong."""
    function = call.get("function") or call
    name, arguments = str(function.get("name") or ""), function.get("arguments") or {}
    if isinstance(arguments, str):
        try:
            return name, json.loads(arguments)
        except (ValueError, RecursionError):
            pass
    return name, arguments


def _as_made(call: Mapping[str, Any], call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    """Servers refuse a history with a nameless call, or with arguments that are no JSON object."""
    function = {
        "name": name or "unnamed",
        "arguments": json.dumps(arguments if isinstance(arguments, dict) else {}),
    }
    # Gemini wants its own signature of the call back.
    signature = {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
    return {"id": call_id, "type": "function", "function": function, **signature}


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _image_part(image: str) -> dict[str, Any]:
    kind = "jpeg" if image.startswith("/9j/") else "png"
    return {"type": "image_url", "image_url": {"url": f"data:image/{kind};base64,{image}"}}
