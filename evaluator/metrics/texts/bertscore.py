"""BERTScore's F1 (Zhang et al. 2020), unweighted and not rescaled, against each row's best reference."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from evaluator.errors import Failed, InputError, Reason
from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows, mean_rows
from evaluator.scoring_folders import Journal, current_folders

_PAIRS_A_STEP = 256
_TOKENS_A_BATCH = 1024
_MOST_KEPT_FLOATS = 500_000_000


class BertScore(Metric):
    name, title, is_slow = "bertscore", "BERTScore", True

    def __init__(self, layer: int, *, pinned: Callable[[], str], pin: Callable[[], str]) -> None:
        """`pin` fixes the model's commit and says what to load; `pinned` only names it."""
        self._layer, self._pinned, self._pin = layer, pinned, pin

    @property
    def signature(self) -> str:
        return f"{self._pinned()} {self._layer}"

    def prepare(self) -> None:
        self._pin()

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        model, folders = self._pin(), current_folders()
        journal = Journal(folders.cache / "bertscore" / _key([self.signature, self.version]))
        pairs = [(answer.text, item.references) for item, answer in zip(items, answers, strict=True)]
        new = sorted(pair for pair in set(pairs) if pair[0] and _key(pair) not in journal.records)
        # Answers of one length need least padding.
        new.sort(key=lambda pair: len(pair[0]))
        for start in range(0, len(new), _PAIRS_A_STEP):
            folders.report(self.name, start, len(new))
            step = new[start : start + _PAIRS_A_STEP]
            for pair, score in zip(step, embedder(model, self._layer).scores(step), strict=True):
                journal.add(_key(pair), score)
        return mean_rows([journal.records.get(_key(pair), 0) for pair in pairs])


class Embedder:
    def __init__(self, model: str, layer: int) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        name, _, revision = model.partition("@")
        options = {"revision": revision or None}
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
            config = transformers.AutoConfig.from_pretrained(name, **options)
            if layer > config.num_hidden_layers:
                raise InputError(f"it has {config.num_hidden_layers} layers, and not {layer}")
            # The later layers are never needed.
            config.num_hidden_layers = layer
            self._model = transformers.AutoModel.from_pretrained(name, config=config, **options)
        except (OSError, ValueError, InputError) as error:
            cause = str(error).partition("\n")[0]
            raise Failed(
                Reason.METRIC_FAILED, f"BERTScore's model {name} cannot be loaded: {cause}"
            ) from None
        self._model.float().to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._longest = min(self._tokenizer.model_max_length, config.max_position_embeddings)
        self._references: dict[str, Any] = {}

    def scores(self, pairs: Sequence[tuple[str, Sequence[str]]]) -> list[float]:
        if sum(vectors.numel() for vectors in self._references.values()) > _MOST_KEPT_FLOATS:
            self._references.clear()
        known = self._references
        known.update(self._embed({text for _, references in pairs for text in references} - known.keys()))
        given = self._embed({answer for answer, _ in pairs} - known.keys()) | known
        return [max(_f1(given[answer], known[text]) for text in references) for answer, references in pairs]

    def _embed(self, texts: set[str]) -> dict[str, Any]:
        """A vector of length 1 for each token."""
        import torch

        ids = {
            text: self._tokenizer.encode(text.strip(), max_length=self._longest, truncation=True)
            for text in texts
        }
        waiting, found = sorted(texts, key=lambda text: (-len(ids[text]), text)), {}
        while waiting:
            count = max(1, _TOKENS_A_BATCH // len(ids[waiting[0]]))
            batch, waiting = waiting[:count], waiting[count:]
            inputs = self._tokenizer.pad({"input_ids": [ids[text] for text in batch]}, return_tensors="pt")
            with torch.inference_mode():
                states = self._model(**inputs.to(self._model.device)).last_hidden_state
                vectors = torch.nn.functional.normalize(states, dim=-1).cpu()
            found.update(
                {text: own[: len(ids[text])].clone() for text, own in zip(batch, vectors, strict=True)}
            )
        return found


embedder = cache(Embedder)


def _f1(answer: Any, reference: Any) -> float:
    """The first and the last token can be matched with, but are not averaged over."""
    if min(len(answer), len(reference)) <= 2:
        return 0
    likeness = answer @ reference.T
    precision, recall = likeness[1:-1].max(dim=1).values.mean(), likeness[:, 1:-1].max(dim=0).values.mean()
    return min(1, max(0, float(2 * precision * recall / (precision + recall))))


def _key(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]
