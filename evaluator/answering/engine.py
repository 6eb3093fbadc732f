"""Asks a model many questions: each image once, in batches, with the next batch prepared meanwhile."""

import copy
import random
import sys
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from PIL import Image

from .batches import BatchSize, Group, groups_of
from .decoding import Decoder
from .encoding import Encoder, SplitPrompts
from .loading import load
from .prefixes import CachedPrefixes, on_device
from .questions import Question
from .scans import Pictures, Show
from .settings import Settings

# How far the two paths' logits may lie apart, as a share of their spread. Rounding alone stays below it.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 0.001, 0.1
_PROBES = ("Is it?", "Which part of the body does this picture show, and how was it taken?")


@dataclass(frozen=True)
class _Prepared:
    """A batch, with either its split prompts or, if it is small enough, its whole ones."""

    questions: list[Question]
    # For each question.
    pictures: list[Pictures]
    split: SplitPrompts | None = None
    whole: dict[str, Any] | None = None


class _Coming(NamedTuple):
    batch: list[Group]
    prepared: Future[_Prepared]


class Engine:
    def __init__(self, model: Any, processor: Any, settings: Settings) -> None:
        self._model, self._settings = model, settings
        if processor.tokenizer.pad_token is None:
            processor.tokenizer.pad_token = processor.tokenizer.eos_token
        self._pad_token = processor.tokenizer.pad_token_id
        self._encoder = Encoder(model.config, processor, settings.system)
        self._decoder = Decoder(
            model,
            copy.deepcopy(processor.tokenizer),
            settings,
            continues_prompt=self._encoder.continues_prompt,
        )
        self._size = BatchSize(model.device, settings.batch_size)
        self._preparing = ThreadPoolExecutor(1)
        # None until it has been tried.
        self.shares_prefixes: bool | None = None

    @classmethod
    def load(cls, settings: Settings) -> "Engine":
        return cls(*load(settings), settings)

    def replies(
        self, questions: Sequence[Question], show: Show, done: Container[int] = ()
    ) -> Iterator[dict[int, str]]:
        """Each batch's replies, by the question's position. A batch that is `done` whole is skipped."""
        waiting = groups_of(questions)
        if self.shares_prefixes is None and len(waiting) < len(questions):
            self.shares_prefixes = self._can_share()

        def prepare_next() -> _Coming | None:
            while batch := self._size.first_batch(waiting):
                del waiting[: len(batch)]
                if not all(row in done for group in batch for row in group):
                    groups = [[questions[row] for row in group] for group in batch]
                    return _Coming(batch, self._preparing.submit(self._prepare, groups, show))
            return None

        coming = prepare_next()
        while coming:
            batch, prepared = coming.batch, coming.prepared.result()
            coming = prepare_next()
            replies = self._answer_if_it_fits(prepared, batch)
            if replies is None:
                waiting[:0] = [*batch, *(coming.batch if coming else ())]
                coming = prepare_next()
            else:
                yield dict(zip((row for group in batch for row in group), replies, strict=True))

    def _prepare(self, groups: Sequence[Sequence[Question]], show: Show) -> _Prepared:
        shown = [show(group[0].scan) for group in groups]
        questions = [question for group in groups for question in group]
        pictures = [own for own, group in zip(shown, groups, strict=True) for _ in group]
        if len(questions) == len(groups):
            return _Prepared(questions, pictures, whole=self._encoder.whole(pictures, questions))
        split = self._encoder.split(shown, groups) if self.shares_prefixes else None
        return _Prepared(questions, pictures, split=split)

    def _answer_if_it_fits(self, prepared: _Prepared, batch: Sequence[Group]) -> list[str] | None:
        self._size.start_measuring()
        try:
            replies = self._answer(prepared)
        except torch.OutOfMemoryError as error:
            # The traceback would keep the batch's tensors alive.
            failure = error.with_traceback(None)
        else:
            self._size.grow_after(len(batch))
            return replies
        if not self._size.shrink_after(batch):
            raise failure
        print("The GPU's memory ran out, so batches are smaller from here on.", file=sys.stderr)
        return None

    def _answer(self, prepared: _Prepared) -> list[str]:
        questions = prepared.questions
        prefixes = CachedPrefixes(self._model, prepared.split, self._pad_token) if prepared.split else None
        replies = [""] * len(questions)
        for rows, inputs in self._inputs(prepared, prefixes, range(len(questions))):
            for row, reply in zip(rows, self._decoder.replies(inputs), strict=True):
                replies[row] = reply
        unanswered = [row for row, reply in enumerate(replies) if questions[row].lacks_answer(reply)]
        for rows, inputs in self._inputs(prepared, prefixes, unanswered):
            allowed = [self._allowed(questions[row]) for row in rows]
            for row, choice in zip(rows, self._decoder.choices(inputs, allowed), strict=True):
                replies[row] = choice
        return replies

    def _allowed(self, question: Question) -> Sequence[str]:
        """A model that gets the bare question has seen no letters."""
        if self._encoder.is_reader and question.options:
            return list(question.options.values())
        return question.allowed

    def _inputs(
        self, prepared: _Prepared, prefixes: CachedPrefixes | None, rows: Sequence[int]
    ) -> Iterator[tuple[Sequence[int], dict[str, Any]]]:
        """Some of the rows at a time, with what `generate` takes for them."""
        if prefixes:
            for own in prefixes.in_batches(rows, self._size.rows, self._settings.max_new_tokens):
                yield own, prefixes.inputs_for(own)
        elif prepared.whole and len(rows) == len(prepared.questions):
            yield rows, on_device(prepared.whole, self._model)
        else:
            # Here each row brings its image along.
            step = self._size.rows if self._model.device.type == "cuda" else self._size.images
            for start in range(0, len(rows), step):
                own = list(rows[start : start + step])
                pictures = [prepared.pictures[row] for row in own]
                questions = [prepared.questions[row] for row in own]
                whole = self._preparing.submit(self._encoder.whole, pictures, questions).result()
                yield own, on_device(whole, self._model)

    def _can_share(self) -> bool:
        """Whether a shared prefix leads to the logits that the whole prompt does."""
        difference = self._difference_of_paths() if self._encoder.has_chat else "it has no chat template"
        if difference:
            print(f"This model encodes an image again for each question: {difference}.", file=sys.stderr)
        return not difference

    def _difference_of_paths(self) -> str:
        # A strip is cut into few tiles, which keeps this quick.
        pictures = [Image.frombytes("RGB", (256, 32), random.Random(0).randbytes(256 * 32 * 3))]
        questions = [Question(None, text, text, {}, ()) for text in _PROBES]
        try:
            split = self._encoder.split([pictures], [questions])
            if split is None or not self._encoder.continues_prompt:
                return "its prompt does not begin with the image"
            prefixes = CachedPrefixes(self._model, split, self._pad_token)
            rows = prefixes.in_batches([0, 1], most_rows=2, new_tokens=1)[0]
            shared = self._decoder.first_logits(prefixes.inputs_for(rows))[0]
        # An architecture that cannot go on from a cache may fail in any way.
        except Exception as error:
            return f"it cannot go on from a cache ({type(error).__name__})"
        # The shorter question is the one that gets padding.
        whole = self._encoder.whole([pictures], questions[:1])
        plain = self._decoder.first_logits(on_device(whole, self._model))[0]
        tolerance = _TOLERANCE if self._model.dtype == torch.float32 else _HALF_PRECISION_TOLERANCE
        is_same = (shared - plain).std() <= tolerance * plain.std()
        return "" if is_same else "a shared prefix would change its replies"
