"""Turns questions into a model's inputs, whole or as the prefix that an image's questions share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch

from .loading import is_reader
from .questions import Question
from .scans import Pictures, tiled


@dataclass(frozen=True)
class SplitPrompts:
    # The processor's output, with one row for each image.
    prefixes: dict[str, Any]
    # For each question: the row of its prefix, and the tokens that follow that.
    prefix_of: list[int]
    suffixes: list[list[int]]


def per_token_keys(inputs: dict[str, Any]) -> list[str]:
    return [key for key in inputs if key in ("input_ids", "attention_mask") or key.endswith("token_type_ids")]


class Encoder:
    """A tokenizer must not be used by two threads at once, so only one may call this."""

    def __init__(self, config: Any, processor: Any, system: str) -> None:
        self._processor, self._system = processor, system
        self.is_reader = is_reader(config)
        self.has_chat = bool(getattr(processor, "chat_template", None))
        self.continues_prompt = not (self.is_reader or config.is_encoder_decoder)
        if self.continues_prompt:
            processor.tokenizer.padding_side = "left"
        self._has_system_role = self.has_chat and self._keeps_system_line()

    def whole(self, pictures: Sequence[Pictures], questions: Sequence[Question]) -> dict[str, Any]:
        """One row for each question."""
        if not self.has_chat:
            texts = [question.bare if self.is_reader else question.prompt for question in questions]
            images = [tiled(own) for own in pictures]
            return dict(self._processor(images=images, text=texts, padding=True, return_tensors="pt"))
        chats = [self._chat(own, question) for own, question in zip(pictures, questions, strict=True)]
        inputs = self._processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        )
        return dict(inputs)

    def split(
        self, pictures: Sequence[Pictures], groups: Sequence[Sequence[Question]]
    ) -> SplitPrompts | None:
        """Each group has the questions on one image. None where the prompts differ before the image ends."""
        inputs = self.whole(pictures, [group[0] for group in groups])
        prefix_of, suffixes, cuts = [], [], []
        for row, group in enumerate(groups):
            own_suffixes = self._suffixes(pictures[row], group)
            if inputs["input_ids"][row, -len(own_suffixes[0]) :].tolist() != own_suffixes[0]:
                return None
            prefix_of += [row] * len(group)
            suffixes += own_suffixes
            cuts.append(len(own_suffixes[0]))
        lengths = [int(mask.sum()) - cut for mask, cut in zip(inputs["attention_mask"], cuts, strict=True)]
        for key in per_token_keys(inputs):
            rows = [
                row[-length - cut : -cut] for row, length, cut in zip(inputs[key], lengths, cuts, strict=True)
            ]
            inputs[key] = left_padded(
                rows, self._processor.tokenizer.pad_token_id if key == "input_ids" else 0
            )
        return SplitPrompts(inputs, prefix_of, suffixes)

    def _suffixes(self, pictures: Pictures, group: Sequence[Question]) -> list[list[int]]:
        """From the text alone, since the processor would resize the image again for each question."""
        chats = [self._chat(pictures, question) for question in group]
        texts = self._processor.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        tokens = self._processor.tokenizer(texts, add_special_tokens=False)["input_ids"]
        common = list(takewhile(lambda column: len(set(column)) == 1, zip(*tokens, strict=False)))
        # Generating needs at least one token that is not in the cache.
        shared = min(len(common), min(map(len, tokens)) - 1)
        return [own[shared:] for own in tokens]

    def _chat(self, pictures: Pictures, question: Question) -> list[dict[str, Any]]:
        images = [{"type": "image", "image": picture} for picture in pictures]
        if self._has_system_role:
            return [_turn("system", self._system), _turn("user", question.prompt, images)]
        return [_turn("user", f"{self._system}\n{question.prompt}".lstrip(), images)]

    def _keeps_system_line(self) -> bool:
        """Some templates refuse that role, and some drop its text."""
        from jinja2 import TemplateError

        chat = [_turn("system", self._system), _turn("user", "?")]
        try:
            return bool(self._system) and self._system in self._processor.apply_chat_template(chat)
        except TemplateError:
            return False


def left_padded(rows: Sequence[Any], filler: int) -> Any:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler, padding_side="left")


def _turn(role: str, text: str, images: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    return {"role": role, "content": [*images, {"type": "text", "text": text}]}
