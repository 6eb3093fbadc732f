"""What `medvqa eval` can ask: a model on this machine, or one behind an endpoint."""

import hashlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from evaluator.answering.questions import Question
from evaluator.answering.scans import Show
from evaluator.answering.settings import Asking, Settings
from evaluator.chat import Endpoint
from evaluator.encoders import VISION_FIX, has_vision
from evaluator.errors import InputError
from evaluator.inference.endpoint import EndpointModel, Reply
from evaluator.inference.spending import JournalFile, Price, Spending


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def asking(self) -> Asking: ...

    @property
    def fingerprint(self) -> str:
        """Of all that shapes a reply."""

    def replies(
        self, questions: Sequence[Question], show: Show, done: Collection[int]
    ) -> Iterator[Mapping[int, Reply]]: ...

    def summary(self, records: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        """What the summary's file says of it."""


@dataclass(frozen=True)
class LocalModel:
    asking: Settings

    @property
    def name(self) -> str:
        """A folder's name alone, since results get published."""
        folder = Path(self.asking.model)
        return folder.resolve().name if folder.is_dir() else self.asking.model

    @property
    def fingerprint(self) -> str:
        # Two checkpoints often have folders of the same name.
        folder = Path(self.asking.model)
        return _digest(
            replace(self.asking, model=str(folder.resolve() if folder.is_dir() else folder), batch_size=0)
        )

    def replies(
        self, questions: Sequence[Question], show: Show, done: Collection[int]
    ) -> Iterator[dict[int, Reply]]:
        if not has_vision():
            raise InputError(f"Running a model needs torch and transformers. {VISION_FIX}")
        from evaluator.answering.engine import Engine

        try:
            engine = Engine.load(self.asking)
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"{self.asking.model} cannot be loaded: {cause}") from None
        for texts in engine.replies(questions, show, done):
            yield {position: Reply(text) for position, text in texts.items()}

    def summary(self, records: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        return {"dtype": self.asking.dtype}


@dataclass(frozen=True)
class ApiModel:
    endpoint: Endpoint
    asking: Asking
    price: Price
    budget_usd: float
    # The folder of the journal, whose name tells this endpoint and model from others.
    folder: Path
    # It is told the rows that remain and what they will cost, and raises to stop the run.
    confirm: Callable[[int, float], None]

    @property
    def name(self) -> str:
        return self.endpoint.model

    @property
    def fingerprint(self) -> str:
        return _digest((self.endpoint.url, self.endpoint.model, self.asking))

    def replies(
        self, questions: Sequence[Question], show: Show, done: Collection[int]
    ) -> Iterator[dict[int, Reply]]:
        journal = self._journal()
        spending = Spending(self.price, self.budget_usd, journal)
        with self.endpoint.connected() as chat:
            model = EndpointModel(chat, self.asking, journal, spending, threading.Event())
            if any(self.price):
                rows = len(questions) - len(done)
                self.confirm(rows, rows * model.usd_a_row(questions, show))
            yield from model.replies(questions, show, done)

    def summary(self, records: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        return {
            "versions": sorted({record.get("version", "") for record in records} - {""}),
            "refusals": sum(record.get("refused", False) for record in records),
            "usd": round(self._journal().spent_usd, 4),
        }

    def _journal(self) -> JournalFile:
        return JournalFile(self.folder / f"paid_{self.fingerprint}.jsonl")


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
