"""The files of MEDVQA-GI's second task: its prompts, its map to real images, and features."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.errors import InputError, first_few
from evaluator.items import Item, Split
from evaluator.metrics.base import Floats
from evaluator.metrics.generated.images import ImageSets
from evaluator.tables.json_files import parse_json
from evaluator.tables.rows import open_text


def _read(path: Path) -> Any:
    with open_text(path) as file:
        return parse_json(path, file.read())


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(part, str) for part in value)


def read_prompts(path: Path) -> list[str]:
    """From `imagen-test`, in the order that numbers them from 1."""
    nested = _read(path)
    if isinstance(nested, dict) and all(isinstance(questions, dict) for questions in nested.values()):
        pairs = [pair for questions in nested.values() for pair in questions.values()]
        if all(_are_texts(pair) and len(pair) == 2 for pair in pairs):
            return [prompt.strip() for pair in pairs for prompt in pair]
    raise InputError(f'{path.name} must hold {{"id": {{"question": ["prompt", "prompt"]}}}}.')


def read_mapping(path: Path, numbers: list[int]) -> dict[int, list[str]]:
    """The real images of each prompt. A pair's second prompt may leave them to the first."""
    given = _read(path)
    if not isinstance(given, dict) or not all(map(_are_texts, given.values())):
        raise InputError(
            f'{path.name} must give each prompt\'s number its real images: {{"1": ["id", "id"]}}.'
        )
    mapping = {}
    for position, number in enumerate(numbers):
        names = given.get(str(number)) or given.get(str(numbers[position - position % 2]), [])
        if len(names) < 2:
            raise InputError(f"{path.name} must list two or more real images for prompt {number}.")
        mapping[number] = [name.strip() for name in names]
    return mapping


def read_features(
    references: Path, predictions: Path, real_mapping: Path
) -> tuple[list[Item], list[ImageSets]]:
    real = _arrays(references)
    if not {"img_ids", "features"} <= real.keys() or len(real["img_ids"]) != len(real["features"]):
        raise InputError(f"{references.name} must hold img_ids and features, row for row.")
    features = _vectors(real["features"], references.name)
    row = {str(name): position for position, name in enumerate(real["img_ids"])}
    generated = _generated(predictions)
    mapping = read_mapping(real_mapping, sorted(generated))
    asked = {int(key) for key in _read(real_mapping) if key.isdecimal()} - {0}
    if skipped := sorted(asked.union(range(1, min(max(generated), 2 * len(generated)))) - generated.keys()):
        raise InputError(f"{predictions.name} has no vectors for the prompts {first_few(skipped)}.")
    items, sets = [], []
    for number, names in mapping.items():
        if unknown := [name for name in names if name not in row]:
            raise InputError(f"{references.name} has no features for {first_few(unknown)}.")
        vectors = _vectors(generated[number], f"{predictions.name}, prompt {number},")
        if vectors.shape[1] != features.shape[1]:
            sizes = f"{vectors.shape[1]} numbers, and the references' {features.shape[1]}"
            raise InputError(f"{predictions.name}, prompt {number}: its vectors have {sizes}.")
        items.append(Item(str(number), str(number), Split.PUBLIC, {"number": number}, tuple(names)))
        sets.append(ImageSets(vectors, features[[row[name] for name in names]]))
    return items, sets


def _generated(path: Path) -> dict[int, Any]:
    given = _arrays(path) if path.suffix.lower() == ".npz" else _read(path)
    if isinstance(given, dict):
        given = given.get("predictions", given)
    # The official file holds them as JSON inside a JSON string.
    given = parse_json(path, given) if isinstance(given, str) else given
    if not isinstance(given, dict) or len(given) < 2 or not all(k.isdecimal() and len(k) < 10 for k in given):
        raise InputError(f"{path.name} must hold the vectors of two or more prompts, each under its number.")
    return {int(number): vectors for number, vectors in given.items()}


def _arrays(path: Path) -> Mapping[str, Any]:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path.name} is not an npz file of plain arrays.") from None


def _vectors(value: Any, name: str) -> Floats:
    try:
        vectors = np.array(value, dtype=np.float64)
    except (ValueError, TypeError):
        vectors = np.zeros(0)
    if vectors.ndim != 2 or len(vectors) < 2 or not np.isfinite(vectors).all():
        raise InputError(f"{name} must have two or more vectors of finite numbers, all of one length.")
    return vectors
