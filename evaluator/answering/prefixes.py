"""Runs each image's prefix through the model once, and lets its questions go on from the cache."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from .encoding import SplitPrompts, left_padded, per_token_keys


def on_device(inputs: dict[str, Any], model: Any) -> dict[str, Any]:
    moved = dict(inputs)
    for key, value in inputs.items():
        if torch.is_tensor(value):
            moved[key] = value.to(model.device, model.dtype if value.is_floating_point() else value.dtype)
    return moved


class CachedPrefixes:
    def __init__(self, model: Any, prompts: SplitPrompts, pad_token: int) -> None:
        self._model, self._prompts, self._pad_token = model, prompts, pad_token
        self._inputs = on_device(prompts.prefixes, model)
        # `generate` knows how each architecture numbers the positions of a padded batch.
        output = model.generate(
            **self._inputs,
            max_new_tokens=1,
            do_sample=False,
            num_beams=1,
            use_cache=True,
            cache_implementation="dynamic",
            return_dict_in_generate=True,
        )
        self._cache = output.cache
        # Qwen's models keep, for each row, by how much its image has shifted the later positions.
        self._shifts = getattr(model.base_model, "rope_deltas", None)

    def in_batches(self, rows: Sequence[int], most_rows: int, new_tokens: int) -> list[list[int]]:
        """Rows of like length go together. Under a sliding window padding counts, so they must be equal."""
        lengths = [len(suffix) for suffix in self._prompts.suffixes]
        longest = self._inputs["input_ids"].shape[1] + max(lengths) + new_tokens
        may_pad = all(getattr(layer, "sliding_window", longest) >= longest for layer in self._cache.layers)
        batches: list[list[int]] = []
        for row in sorted(rows, key=lengths.__getitem__):
            has_room = bool(batches) and len(batches[-1]) < most_rows
            if has_room and (may_pad or lengths[batches[-1][0]] == lengths[row]):
                batches[-1].append(row)
            else:
                batches.append([row])
        return batches

    def inputs_for(self, rows: Sequence[int]) -> dict[str, Any]:
        """For `generate`. Each row is its prefix, then padding, then its question."""
        device = self._model.device
        prefixes = torch.tensor([self._prompts.prefix_of[row] for row in rows], device=device)
        suffixes = [torch.tensor(self._prompts.suffixes[row], device=device) for row in rows]
        endings = {
            "input_ids": left_padded(suffixes, self._pad_token),
            "attention_mask": left_padded([torch.ones_like(suffix) for suffix in suffixes], 0),
        }
        inputs = {}
        for key in per_token_keys(self._inputs):
            # The type of a token of text is 0.
            ending = endings.get(key, torch.zeros_like(endings["input_ids"]))
            inputs[key] = torch.cat([self._inputs[key][prefixes], ending], dim=1)
        cache = copy.deepcopy(self._cache)
        cache.reorder_cache(prefixes)
        if self._shifts is not None:
            self._model.base_model.rope_deltas = self._shifts[prefixes]
        return inputs | {"cache": cache, "cache_implementation": None}
