"""What has been paid to an endpoint, and how much more may be."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Protocol

from evaluator.chat import Completion
from evaluator.errors import Failed, Reason
from evaluator.paths import write_whole


class Price(NamedTuple):
    """In US dollars for a million tokens."""

    prompt: float = 0
    reply: float = 0

    def of(self, prompt_tokens: int, reply_tokens: int) -> float:
        return (self.prompt * prompt_tokens + self.reply * reply_tokens) / 1e6


class Journal(Protocol):
    """The completions that have been paid for, by a key of their request."""

    completions: dict[str, Completion]
    spent_usd: float

    def put(self, key: str, completion: Completion, usd: float) -> None: ...


class Spending:
    """A request is made only if the budget would hold with its longest possible reply."""

    def __init__(self, price: Price, budget_usd: float, journal: Journal) -> None:
        self._price, self._budget_usd, self.spent_usd = price, budget_usd, journal.spent_usd
        prompts = (earlier.tokens[0] for earlier in journal.completions.values() if earlier.tokens)
        self._longest_prompt = max(prompts, default=0)
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserving(self, reply_tokens: int) -> Iterator[None]:
        with self._changed:
            most = self._price.of(self._longest_prompt, reply_tokens)
            # Requests under way will mostly cost less than they have reserved.
            self._changed.wait_for(lambda: self._can_afford(most) or not self._reserved)
            if not self._can_afford(most):
                raise Failed(
                    Reason.BUDGET_SPENT, f"${self.spent_usd:,.2f} of ${self._budget_usd:,.2f} are spent."
                )
            self._reserved.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(most)
                self._changed.notify_all()

    def price_of(self, completion: Completion) -> float:
        return self._price.of(*completion.tokens) if completion.tokens else 0

    def charge(self, completion: Completion) -> float:
        if completion.tokens is None and any(self._price) and not completion.refusal:
            raise Failed(
                Reason.ENDPOINT_REFUSED,
                "It does not count tokens, so no budget can be kept. Give it no price.",
            )
        with self._changed:
            self._longest_prompt = max(self._longest_prompt, completion.tokens[0] if completion.tokens else 0)
            self.spent_usd += self.price_of(completion)
        return self.price_of(completion)

    def _can_afford(self, usd: float) -> bool:
        return not any(self._price) or self.spent_usd + sum(self._reserved) + usd <= self._budget_usd


class PassingJournal:
    """It keeps nothing beyond one use, as for an estimate."""

    def __init__(self) -> None:
        self.completions: dict[str, Completion] = {}
        self.spent_usd = 0.0

    def put(self, key: str, completion: Completion, usd: float) -> None:
        self.completions[key] = completion


class JournalFile:
    """A line for each completion. What follows the last line end was cut off by a kill."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        write_whole(path, b"".join(line + b"\n" for line in lines))
        records = [json.loads(line) for line in lines]
        self.completions = {record["key"]: Completion(**record["completion"]) for record in records}
        self.spent_usd: float = sum(record["usd"] for record in records)

    def put(self, key: str, completion: Completion, usd: float) -> None:
        with self._lock, self._path.open("a") as file:
            self.completions[key] = completion
            file.write(json.dumps({"key": key, "usd": usd, "completion": asdict(completion)}) + "\n")
