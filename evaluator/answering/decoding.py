"""Greedy decoding: with room for a model that thinks, or with only the allowed answers possible."""

from collections.abc import Sequence
from typing import Any

import torch

from ..reading.replies import has_thinking, is_thinking, is_thinking_mark
from .settings import Asking

_GREEDY = {"do_sample": False, "num_beams": 1}
# Enough for a mark with which the chat template has opened the model's thinking.
_PROMPT_END_TOKENS = 8


class Decoder:
    def __init__(self, model: Any, tokenizer: Any, asking: Asking, *, continues_prompt: bool) -> None:
        self._model, self._tokenizer, self._asking = model, tokenizer, asking
        self._continues_prompt = continues_prompt
        marks = {number: token for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._unspoken = {number for number, token in marks.items() if not is_thinking_mark(token.content)}

    def replies(self, inputs: dict[str, Any]) -> list[str]:
        return self.texts(self.generate(inputs), self._reply_start(inputs))

    def generate(self, inputs: dict[str, Any]) -> Any:
        asking, start = self._asking, self._reply_start(inputs)
        was_thinking: list[bool] = []

        def is_out_of_room(tokens: Any, scores: Any, **_: object) -> Any:
            """A row gets `max_new_tokens` again and again while it thinks, and once more for its answer."""
            if (tokens.shape[1] - start) % asking.max_new_tokens:
                return torch.zeros(len(tokens), dtype=torch.bool, device=tokens.device)
            texts = self.texts(tokens, start)
            thinks = [is_thinking(text) for text in texts]
            has_thought = was_thinking or [has_thinking(text) for text in texts]
            ends = [not (now or before) for now, before in zip(thinks, has_thought, strict=True)]
            was_thinking[:] = thinks
            return torch.tensor(ends, device=tokens.device)

        thinking_room = asking.thinking_tokens if self._continues_prompt else 0
        return self._model.generate(
            **inputs,
            **_GREEDY,
            max_new_tokens=asking.max_new_tokens + thinking_room,
            stopping_criteria=[is_out_of_room],
        )

    def choices(self, inputs: dict[str, Any], allowed: Sequence[Sequence[str]]) -> list[str]:
        """For each row, the one of its allowed answers that the model takes."""
        start, spellings = self._reply_start(inputs), [self._spellings(answers) for answers in allowed]
        ends = (self._tokenizer.eos_token_id, self._tokenizer.sep_token_id)
        end = next(token for token in ends if token is not None)

        def may_follow(row: int, tokens: Any) -> list[int]:
            begun = tuple(tokens[start:].tolist())
            going_on = [(*spelling, end) for spelling in spellings[row] if spelling[: len(begun)] == begun]
            return list({spelling[len(begun)] for spelling in going_on}) or [end]

        longest = max(len(spelling) for own in spellings for spelling in own)
        tokens = self._model.generate(
            **inputs, **_GREEDY, max_new_tokens=longest, prefix_allowed_tokens_fn=may_follow
        )
        chosen = []
        for own, row in zip(spellings, tokens[:, start:].tolist(), strict=True):
            spoken = [spelling for spelling in own if spelling == tuple(row[: len(spelling)])]
            chosen.append(own[max(spoken, key=len)] if spoken else "")
        return chosen

    def first_logits(self, inputs: dict[str, Any]) -> Any:
        output = self._model.generate(
            **inputs, **_GREEDY, max_new_tokens=1, output_logits=True, return_dict_in_generate=True
        )
        return output.logits[0].float()

    def _reply_start(self, inputs: dict[str, Any]) -> int:
        """A decoder of its own starts with one token."""
        return int(inputs["input_ids"].shape[1]) if self._continues_prompt else 1

    def _spellings(self, answers: Sequence[str]) -> dict[tuple[int, ...], str]:
        """A reply may begin with a space or a capital, and each makes other tokens."""
        spellings = {}
        for answer in answers:
            for text in (answer, f" {answer}", answer.capitalize(), f" {answer.capitalize()}"):
                spellings[tuple(self._tokenizer.encode(text, add_special_tokens=False))] = answer
        return spellings

    def texts(self, tokens: Any, start: int) -> list[str]:
        texts = []
        for row in tokens.tolist():
            text = self._tokenizer.decode([token for token in row[start:] if token not in self._unspoken])
            prompt_end = self._tokenizer.decode(row[max(0, start - _PROMPT_END_TOKENS) : start])
            texts.append(f"<think>{text}".strip() if is_thinking(prompt_end) else text.strip())
        return texts
