"""All that a portal keeps of one output's scoring."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from evaluator.challenge.folder import Challenge, Corrections
from evaluator.items import Item, Split
from evaluator.metrics.base import Rows
from evaluator.scoring.outputs import measure_output
from evaluator.scoring.scores import Scores

_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Assessment:
    result: Scores
    references_checksum: str
    predictions_checksum: str
    # For `unpack_statistics`.
    statistics: bytes


def assess(
    challenge: Challenge, number: int, keys: Sequence[str], output: Path, corrections: Corrections
) -> dict[Split, Assessment]:
    challenge = challenge.corrected(number, corrections)
    return {
        split: Assessment(
            measured.result,
            challenge.checksum(number, split),
            hashlib.sha256(json.dumps(predictions, sort_keys=True).encode()).hexdigest(),
            _pack(measured.statistics, challenge.items(number, split)),
        )
        for split, (measured, predictions) in measure_output(challenge, number, keys, output).items()
    }


def unpack_statistics(path: Path) -> dict[str, Rows]:
    """By metric, with the items' rows in the order of their keys."""
    with np.load(path) as stored:
        return {
            metric: csr_array(tuple(stored[f"{metric}.{p}"] for p in _PARTS), shape=stored[f"{metric}.shape"])
            for metric in (name.removesuffix(".shape") for name in stored if name.endswith(".shape"))
        }


def _pack(statistics: Mapping[str, Rows], items: Sequence[Item]) -> bytes:
    # The references' checksum ignores the order of import, so this must too.
    order = sorted(range(len(items)), key=lambda position: items[position].key)
    sparse = {metric: csr_array(rows)[order] for metric, rows in statistics.items()}
    arrays = {
        f"{metric}.{p}": getattr(rows, p) for metric, rows in sparse.items() for p in (*_PARTS, "shape")
    }
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()
