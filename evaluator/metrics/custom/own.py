"""An organizer's own function. It runs in a process of its own, so that one that hangs can be ended."""

import json
import math
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from evaluator.errors import Failed, InputError, Reason
from evaluator.items import Answer, Item
from evaluator.metrics.base import Metric, Rows, mean_rows
from evaluator.reading.replies import final_answer
from evaluator.scoring_folders import current_folders

_MOST_TRIED = 200


class OwnMetric(Metric):
    is_slow = reads_columns = takes_whole_reply = True
    range = (-math.inf, math.inf)

    def __init__(
        self, file: Path | None, function: str, *, checksum: Callable[[], str], seconds: float
    ) -> None:
        """A participant's copy of the challenge has no `file`."""
        self.name = self.title = function
        self._file, self._function, self._seconds = file, function, seconds
        self._checksum, self._as_read = checksum, checksum()

    @property
    def signature(self) -> str:
        return f"{self._file and self._file.name} {self._function} {self._as_read}"

    def prepare(self) -> None:
        if not self._file:
            raise InputError(f"The metric {self.name} is the organizers' own.")

    def try_on(self, items: Sequence[Item]) -> None:
        some = items[:: 1 + len(items) // _MOST_TRIED]
        try:
            self.statistics(some, [Answer(item.references[0]) for item in some])
        except Failed as error:
            raise InputError(f"Tried on the references: {error.failure.detail}") from None

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        self.prepare()
        if self._checksum() != self._as_read:
            raise self._failure("its files have changed. Restart the portal")
        calls = [_arguments(item, answer) for item, answer in zip(items, answers, strict=True)]
        scores: list[float | None] = []
        program = [sys.executable, "-B", "-P", Path(__file__).with_name("own_process.py")]
        with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+", errors="replace") as said:
            json.dump([str(self._file), self._function, self._seconds, calls], given)
            given.seek(0)
            with subprocess.Popen(
                list(map(str, program)), stdin=given, stdout=subprocess.PIPE, stderr=said
            ) as process:
                for line in process.stdout or ():
                    scores.append(json.loads(line))
                    current_folders().report(self.name, len(scores), len(calls))
            said.seek(0)
            last_words = " ".join(said.read().splitlines()[-1:])[:500]
        if process.returncode or len(scores) < len(calls):
            is_late = process.returncode == -signal.SIGALRM
            cause = f"it took more than {self._seconds:g} s" if is_late else last_words or "its process ended"
            raise self._failure(cause, items[len(scores) :])
        for position, score in enumerate(scores):
            if score is not None and not self.range[0] <= score <= self.range[1]:
                raise self._failure(f"it returned {score:g}, outside its range", items[position:])
        return mean_rows(scores)

    def _failure(self, cause: str, following: Sequence[Item] = ()) -> Failed:
        place = f" at the row {following[0].key}" if following else ""
        return Failed(Reason.METRIC_FAILED, f"The metric {self.name} failed{place}: {cause}.")


def _arguments(item: Item, answer: Answer) -> tuple[str, Sequence[str], dict[str, Any]]:
    groups = {name: own[0] if len(own) == 1 else own for name, own in item.groups.items()}
    fields = {
        "key": item.key,
        "image": item.image_key,
        "keywords": item.keywords,
        "reply": answer.parts or answer.text,
        "explanation": answer.explanation,
        "confidence": answer.confidence,
        "evidence": [piece._asdict() for piece in answer.evidence],
    }
    return final_answer(answer.text), item.references, {**item.inputs, **groups, **fields}
