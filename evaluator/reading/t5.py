"""Runs FLAN-T5 (Raffel et al. 2020; Chung et al. 2022) on the processor.

It needs NumPy alone. With torch, every portal would install gigabytes of GPU libraries to read a sentence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Encoding, Tokenizer

Tensor: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = NDArray[np.int64]
_START, _END = 0, 1
_HEAD_SIZE = 64
_BUCKETS, _FARTHEST = 32, 128
_MASKED = np.float32(-1e9)


@dataclass
class _Decoding:
    """A batch of prompts while their answers are written. Keys and values are listed by layer."""

    prompt_mask: Tensor
    prompt_keys_values: list[tuple[Tensor, Tensor]]
    # What each layer's self-attention has been given so far.
    answer_keys_values: list[list[tuple[Tensor, Tensor]]]


class _Quotation:
    """Whole words of a passage, chosen token by token."""

    def __init__(self, passage: str, encoded: Encoding) -> None:
        self._ids: list[int] = encoded.ids
        self._offsets: list[tuple[int, int]] = encoded.offsets
        # Whether each token carries on the word before it. The last token is the passage's end.
        self._is_inside = [
            0 < start < end and passage[start - 1 : start + 1].isalnum() for start, end in self._offsets
        ]
        # Where the tokens that have been chosen so far stand.
        self._starts = [start for start in range(len(self._ids) - 1) if not self._is_inside[start]] or [0]
        self._length, self._has_ended = 0, False

    def go_on(self, scores: Tensor) -> int:
        """Takes the likeliest token that can follow, and returns it."""
        if self._has_ended:
            return _END
        following = [start + self._length for start in self._starts]
        allowed = {self._ids[position] for position in following}
        if self._length and not all(self._is_inside[position] for position in following):
            allowed.add(_END)
        token = max(sorted(allowed), key=lambda token: scores[token])
        if token == _END:
            self._starts.sort(key=lambda start: self._is_inside[start + self._length])
            self._has_ended = True
        else:
            self._starts = [start for start in self._starts if self._ids[start + self._length] == token]
            self._length += 1
        return token

    @property
    def span(self) -> tuple[int, int]:
        first = self._starts[0]
        return self._offsets[first][0], self._offsets[first + self._length - 1][1]


class T5:
    def __init__(self, folder: Path) -> None:
        self._weights: dict[str, Tensor] = load_file(folder / "model.safetensors")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # A reply may hold "</s>", which must stay text.
        self._tokenizer.encode_special_tokens = True
        self._layers = sum(name.endswith("EncDecAttention.q.weight") for name in self._weights)

    def weigh(self, prompts: Sequence[str], words: Sequence[str]) -> Tensor:
        """For each prompt, how likely its answer is to begin with each of these words, and no other."""
        scores = self._next_scores(self._encode(prompts), np.full(len(prompts), _START))
        return _softmax(scores[:, [self._tokenizer.encode(word).ids[0] for word in words]])

    def quote(
        self, prompts: Sequence[str], passages: Sequence[str], most_tokens: int
    ) -> list[tuple[int, int]]:
        """Where each passage has its prompt's answer. The model may write only what stands there."""
        decoding, tokens = self._encode(prompts), np.full(len(prompts), _START)
        quotations = [_Quotation(passage, self._tokenizer.encode(passage)) for passage in passages]
        for _ in range(most_tokens):
            scores = self._next_scores(decoding, tokens)
            tokens = np.array(
                [quotation.go_on(own) for quotation, own in zip(quotations, scores, strict=True)]
            )
            if (tokens == _END).all():
                break
        return [quotation.span for quotation in quotations]

    def _encode(self, prompts: Sequence[str]) -> _Decoding:
        encoded = [self._tokenizer.encode(prompt).ids for prompt in prompts]
        length = max(map(len, encoded))
        ids = np.array([own + [_START] * (length - len(own)) for own in encoded])
        is_padding = np.arange(length) >= np.array([[len(own)] for own in encoded])
        mask = (is_padding * _MASKED)[:, None, None, :]
        offsets = np.arange(length) - np.arange(length)[:, None]
        bias = (
            self._position_bias("encoder", _bucket(abs(offsets), _BUCKETS // 2) + (offsets > 0) * 16) + mask
        )
        states = self._weights["shared.weight"][ids]
        for layer in range(self._layers):
            block = f"encoder.block.{layer}.layer"
            normed = self._norm(states, f"{block}.0.layer_norm")
            keys, values = self._keys_values(normed, f"{block}.0.SelfAttention")
            states += self._attend(normed, keys, values, bias, f"{block}.0.SelfAttention")
            states += self._feed_forward(states, f"{block}.1")
        states = self._norm(states, "encoder.final_layer_norm")
        attentions = [f"decoder.block.{layer}.layer.1.EncDecAttention" for layer in range(self._layers)]
        return _Decoding(
            mask, [self._keys_values(states, name) for name in attentions], [[] for _ in attentions]
        )

    def _next_scores(self, decoding: _Decoding, tokens: Ids) -> Tensor:
        """Of every token of the vocabulary, after these. `decoding` takes them in."""
        distances = np.arange(len(decoding.answer_keys_values[0]), -1, -1)[None]
        bias = self._position_bias("decoder", _bucket(distances, _BUCKETS))
        states = self._weights["shared.weight"][tokens[:, None]]
        for layer, so_far in enumerate(decoding.answer_keys_values):
            block = f"decoder.block.{layer}.layer"
            normed = self._norm(states, f"{block}.0.layer_norm")
            so_far.append(self._keys_values(normed, f"{block}.0.SelfAttention"))
            keys, values = (np.concatenate(steps, axis=2) for steps in zip(*so_far, strict=True))
            states += self._attend(normed, keys, values, bias, f"{block}.0.SelfAttention")
            normed = self._norm(states, f"{block}.1.layer_norm")
            keys, values = decoding.prompt_keys_values[layer]
            states += self._attend(normed, keys, values, decoding.prompt_mask, f"{block}.1.EncDecAttention")
            states += self._feed_forward(states, f"{block}.2")
        return self._project(self._norm(states, "decoder.final_layer_norm"), "lm_head")[:, 0]

    def _position_bias(self, stack: str, buckets: Ids) -> Tensor:
        table = self._weights[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        return table[buckets].transpose(2, 0, 1)

    def _keys_values(self, states: Tensor, name: str) -> tuple[Tensor, Tensor]:
        return _by_head(self._project(states, f"{name}.k")), _by_head(self._project(states, f"{name}.v"))

    def _attend(self, states: Tensor, keys: Tensor, values: Tensor, bias: Tensor, name: str) -> Tensor:
        queries = _by_head(self._project(states, f"{name}.q"))
        mixed = _softmax(queries @ keys.swapaxes(2, 3) + bias) @ values
        return self._project(mixed.swapaxes(1, 2).reshape(*states.shape[:2], -1), f"{name}.o")

    def _feed_forward(self, states: Tensor, name: str) -> Tensor:
        normed = self._norm(states, f"{name}.layer_norm")
        hidden = _gelu(self._project(normed, f"{name}.DenseReluDense.wi_0"))
        hidden *= self._project(normed, f"{name}.DenseReluDense.wi_1")
        return self._project(hidden, f"{name}.DenseReluDense.wo")

    def _norm(self, states: Tensor, name: str) -> Tensor:
        normed: Tensor = states / np.sqrt(np.square(states).mean(axis=-1, keepdims=True) + 1e-6)
        return normed * self._weights[f"{name}.weight"]

    def _project(self, states: Tensor, name: str) -> Tensor:
        """All tokens of the batch in one product, which is several times as quick as one for each prompt."""
        product = states.reshape(-1, states.shape[-1]) @ self._weights[f"{name}.weight"].T
        return product.reshape(*states.shape[:-1], -1)


def _by_head(states: Tensor) -> Tensor:
    return states.reshape(*states.shape[:2], -1, _HEAD_SIZE).swapaxes(1, 2)


def _bucket(distances: Ids, buckets: int) -> Ids:
    """Half of the buckets are for single distances, and the others for ever wider ranges."""
    exact = buckets // 2
    ranged = np.log(np.maximum(distances, exact) / exact) / np.log(_FARTHEST / exact) * (buckets - exact)
    return np.where(distances < exact, distances, np.minimum(exact + ranged.astype(np.int64), buckets - 1))


def _softmax(scores: Tensor) -> Tensor:
    powers: Tensor = np.exp(scores - scores.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def _gelu(values: Tensor) -> Tensor:
    """The usual approximation by tanh. It works in one array, since memory is slower than arithmetic."""
    result = np.square(values)
    result *= 0.035677408
    result += 0.797884561
    result *= values
    np.tanh(result, out=result)
    result += 1
    result *= values
    result *= 0.5
    return result
