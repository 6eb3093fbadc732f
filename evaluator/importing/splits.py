"""Cutting a source into splits, and keeping splits apart."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.items import HIDDEN_SPLITS, Item, Split


def parse_shares(text: str) -> dict[Split, float]:
    try:
        pairs = (part.split("=") for part in text.split(","))
        shares = {Split(name.strip().lower()): float(share.strip(" %")) for name, share in pairs}
    except ValueError:
        shares = {}
    if not shares or not all(0 < share < math.inf for share in shares.values()):
        raise InputError(f"--cut {text!r} is not a list of shares such as sample=2,public=49,private=49.")
    return {split: share / sum(shares.values()) for split, share in shares.items()}


def cut(
    items: Sequence[Item], shares: Mapping[Split, float], *, seed: int, taken: Mapping[str, Split]
) -> dict[Split, list[Item]]:
    """Whole clusters go to one split. An image that `taken` has placed, for another task, stays there."""
    clusters = sorted(
        {item.case for item in items}, key=lambda unit: hashlib.sha256(f"{seed} {unit}".encode()).digest()
    )
    if len(clusters) < len(shares):
        raise InputError(f"{len(clusters)} images or clusters cannot fill {len(shares)} splits.")
    placed = {item.case: taken[name] for item in items for name in item.media if taken.get(name) in shares}
    free = [cluster for cluster in clusters if cluster not in placed]
    *smaller, largest = sorted(shares, key=shares.__getitem__)
    for split in smaller:
        lacking = max(1, round(shares[split] * len(clusters))) - list(placed.values()).count(split)
        placed.update({free.pop(): split for _ in range(min(lacking, len(free)))})
    splits: dict[Split, list[Item]] = {split: [] for split in shares}
    for item in items:
        split = placed.get(item.case, largest)
        splits[split].append(item._replace(split=split))
    if empty := [split for split in splits if not splits[split]]:
        raise InputError(f"No image is left for the {empty[0]} split. Give it a larger share.")
    return splits


def check_apart(splits: Mapping[SplitId, Sequence[Item]]) -> None:
    """Images are compared by their pixels. Two phases may share public ones."""
    for one, other in combinations(splits, 2):
        if one.split == other.split == Split.PUBLIC or not {one.split, other.split}.intersection(
            HIDDEN_SPLITS
        ):
            continue
        images = _pictures(splits[one])
        shared = {
            name: images[picture] for picture, name in _pictures(splits[other]).items() if picture in images
        }
        if shared:
            names = [
                name if name == twin else f"{name} (the same as {twin})" for name, twin in shared.items()
            ]
            raise InputError(
                f"The {_both(one, other)} share images: {first_few(names)}. Remove them from one."
            )
        clusters = {item.named_case for item in splits[one]} & {item.named_case for item in splits[other]} - {
            ""
        }
        if clusters:
            raise InputError(f"The {_both(one, other)} share the clusters {first_few(sorted(clusters))}.")


def _both(one: SplitId, other: SplitId) -> str:
    return f"{one} and the {other}" if one.phase or other.phase else f"{one.split} and {other.split} splits"


def _pictures(items: Sequence[Item]) -> dict[str, str]:
    return {picture: name for i in items for picture, name in (i.files or {i.picture: i.image_key}).items()}
