"""All that a portal keeps of one output's scoring."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from evaluator.card.model import Card
from evaluator.challenge.corrections import Correction
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.items import Item
from evaluator.metrics.base import Rows
from evaluator.scoring.outputs import Output, measure_output
from evaluator.scoring.scores import Scores
from evaluator.scoring_folders import ScoringFolders

_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Assessment:
    result: Scores
    predictions_checksum: str
    # For `unpack_statistics`.
    statistics: bytes
    flags: Sequence[str]
    blanks: int
    card: Card | None = None


def assess(
    challenge: Challenge,
    split_ids: Sequence[SplitId],
    output: Output,
    corrections: Sequence[Correction],
    folders: ScoringFolders,
) -> dict[SplitId, Assessment]:
    """On each of one task's test sets whose rows the output answers."""
    challenge, found = challenge.with_corrections(split_ids[0].task, corrections), {}
    with folders.in_use():
        results = list(measure_output(challenge, list(map(challenge.test_set, split_ids)), output))
    for test_set, measured, predictions in results:
        by_key = {item.key: prediction for item, prediction in zip(test_set.items, predictions, strict=True)}
        checksum = hashlib.sha256(json.dumps(by_key, sort_keys=True).encode()).hexdigest()
        found[test_set.id] = Assessment(
            result=measured.result,
            predictions_checksum=checksum,
            statistics=_pack(measured.statistics, test_set.items),
            flags=folders.flags,
            blanks=count_blanks(predictions),
            card=measured.card,
        )
    return found


def count_blanks(predictions: Iterable[object]) -> int:
    """Each is a text, or the parts of a list."""
    return sum(not (given.strip() if isinstance(given, str) else given) for given in predictions)


def unpack_statistics(path: Path, only: str = "") -> dict[str, Rows]:
    """By metric, with the items' rows in the order of their keys."""
    with np.load(path) as stored:
        return {
            metric: csr_array(tuple(stored[f"{metric}.{p}"] for p in _PARTS), shape=stored[f"{metric}.shape"])
            for metric in (name.removesuffix(".shape") for name in stored if name.endswith(".shape"))
            if only in ("", metric)
        }


def _pack(statistics: Mapping[str, Rows], items: Sequence[Item]) -> bytes:
    # The fingerprint ignores the order of import, so this must too.
    order = sorted(range(len(items)), key=lambda position: items[position].key)
    sparse = {metric: csr_array(rows)[order] for metric, rows in statistics.items()}
    arrays = {
        f"{metric}.{p}": getattr(rows, p) for metric, rows in sparse.items() for p in (*_PARTS, "shape")
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()
