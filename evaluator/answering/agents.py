"""Drives a model that calls tools. Several rows' conversations take each turn together."""

import base64
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import torch
from PIL import Image

from .decoding import Decoder
from .loading import load
from .prefixes import on_device
from .questions import Question
from .settings import AGENT_TURN_TOKENS, Settings
from .tool_calls import reply_with_calls

_ROWS_ON_A_GPU, _ROWS_ON_A_PROCESSOR = 32, 4
_UNSEEN = "(an image, which this model cannot see)"


class Conversation(Protocol):
    """As `medvqa_agent` has it."""

    messages: list[dict[str, Any]]
    answer: str | None

    @property
    def tools(self) -> list[dict[str, Any]]: ...

    def take(self, reply: Mapping[str, Any]) -> None: ...


class AgentEngine:
    def __init__(self, model: Any, processor: Any, settings: Settings) -> None:
        # transformers' own server knows how each family of models writes its calls.
        from transformers.cli.serving.utils import get_response_template

        self._model, self._processor = model, processor
        self._tokenizer = getattr(processor, "tokenizer", processor)
        self._tokenizer.padding_side = "left"
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        roomy = replace(settings, max_new_tokens=max(settings.max_new_tokens, AGENT_TURN_TOKENS))
        self._decoder = Decoder(model, self._tokenizer, roomy, continues_prompt=True)
        self._response_template = get_response_template(processor, model.config)
        usual = _ROWS_ON_A_GPU if model.device.type == "cuda" else _ROWS_ON_A_PROCESSOR
        self._rows = settings.batch_size or usual

    @classmethod
    def load(cls, settings: Settings) -> "AgentEngine":
        return cls(*load(settings, may_be_blind=True), settings)

    def replies(
        self, questions: Sequence[Question], start: Callable[[Question], Conversation]
    ) -> Iterator[dict[int, str]]:
        """Each batch's final replies, by the question's position."""
        done = 0
        while batch := questions[done : done + self._rows]:
            conversations = [start(question) for question in batch]
            # They have all had as many rounds, so they are offered the same tools.
            while going_on := [own for own in conversations if own.answer is None]:
                for conversation, reply in zip(going_on, self._turns(going_on), strict=True):
                    conversation.take(reply)
            yield dict(enumerate(map(self._final_reply, batch, conversations), start=done))
            done += len(batch)

    def _turns(self, conversations: Sequence[Conversation]) -> list[dict[str, Any]]:
        try:
            inputs = self._inputs([own.messages for own in conversations], conversations[0].tools)
            tokens, start = self._decoder.generate(inputs), inputs["input_ids"].shape[1]
        except torch.OutOfMemoryError:
            if len(conversations) == 1:
                raise
        else:
            texts = self._decoder.texts(tokens, start)
            return [
                self._read(row[:start], row[start:], text, conversations[0].tools)
                for row, text in zip(tokens.tolist(), texts, strict=True)
            ]
        # Outside the handler, whose traceback would keep the batch's tensors alive.
        self._rows = half = len(conversations) // 2
        return [*self._turns(conversations[:half]), *self._turns(conversations[half:])]

    def _read(self, prompt: list[int], reply: list[int], text: str, tools: list[Any]) -> dict[str, Any]:
        if self._response_template and tools:
            try:
                parsed = self._tokenizer.parse_response(
                    reply, self._response_template, prefix=prompt, tools=tools
                )
            # A malformed call fails the parser in any way, and is then found by its marks.
            except Exception:
                parsed = {}
            if parsed.get("tool_calls"):
                return {"content": parsed.get("content"), "tool_calls": parsed["tool_calls"]}
        thinking, mark, said = text.rpartition("</think>")
        found = reply_with_calls(said)
        return found if found["tool_calls"] else {"content": thinking + mark + said}

    def _final_reply(self, question: Question, conversation: Conversation) -> str:
        reply = conversation.answer or ""
        if not question.lacks_answer(reply):
            return reply
        return self._decoder.choices(self._inputs([conversation.messages[:-1]], []), [question.allowed])[0]

    def _inputs(self, chats: Sequence[Sequence[dict[str, Any]]], tools: list[Any]) -> dict[str, Any]:
        can_see = self._processor is not self._tokenizer
        padding = {"processor_kwargs": {"padding": True}} if can_see else {"padding": True}
        inputs = self._processor.apply_chat_template(
            [[_for_template(message, can_see) for message in chat] for chat in chats],
            tools=tools or None,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **padding,
        )
        return on_device(dict(inputs), self._model)


def _for_template(message: dict[str, Any], can_see: bool) -> dict[str, Any]:
    """Chat templates take arguments as objects, and images as pictures."""
    content = message["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if can_see:
        message = message | {"content": [_with_picture(part) for part in parts if part.get("text") != ""]}
    else:
        message = message | {"content": "\n".join(part.get("text", _UNSEEN) for part in parts)}
    if "tool_calls" in message:
        message["tool_calls"] = [
            call | {"function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}}
            for call in message["tool_calls"]
        ]
    return message


def _with_picture(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] != "image_url":
        return part
    content = base64.b64decode(part["image_url"]["url"].partition(",")[2])
    return {"type": "image", "image": Image.open(io.BytesIO(content)).convert("RGB")}
