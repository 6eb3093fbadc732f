"""Cutting a source into splits, and keeping splits apart."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.items import ARRAY_SUFFIX, HIDDEN_SPLITS, Item, Split
from evaluator.media.images import is_blank


def parse_shares(text: str) -> dict[Split, float]:
    try:
        pairs = (part.split("=") for part in text.split(","))
        shares = {Split(name.strip().lower()): float(share.strip(" %")) for name, share in pairs}
    except ValueError:
        shares = {}
    if not shares or not all(0 < share < math.inf for share in shares.values()):
        raise InputError(f"--cut {text!r} is not a list of shares such as sample=2,public=49,private=49.")
    return {split: share / sum(shares.values()) for split, share in shares.items()}


def linked(items: Sequence[Item], media: Path) -> list[Item]:
    """Rows whose images overlap become one case, unless the source names the cases."""
    if any(item.named_case for item in items) or not any(item.images[1:] for item in items):
        return list(items)
    pictures: dict[str, set[str]] = {}
    for item in items:
        for image in item.images:
            pictures.setdefault(image, set()).add(item.picture)
    cases = DisjointSet(item.picture for item in items)
    for image, (first, *others) in pictures.items():
        for other in others if others and not is_blank(media / image) else ():
            cases.merge(first, other)
    names = {
        picture: hashlib.sha256(min(case).encode()).hexdigest()[:16]
        for case in cases.subsets()
        for picture in case
        if len(case) > 1
    }
    return [item._replace(named_case=names.get(item.picture, "")) for item in items]


def cut(
    items: Sequence[Item], shares: Mapping[Split, float], *, seed: int, taken: Mapping[str, Split]
) -> dict[Split, list[Item]]:
    """Whole clusters go to one split. An image or a case that `taken` has placed stays there."""
    clusters = sorted(
        {item.case for item in items}, key=lambda unit: hashlib.sha256(f"{seed} {unit}".encode()).digest()
    )
    if len(clusters) < len(shares):
        raise InputError(f"{len(clusters)} images or clusters cannot fill {len(shares)} splits.")
    placed = {
        item.case: taken[name]
        for item in items
        for name in (*item.media, item.case)
        if taken.get(name) in shares
    }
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


def check_apart(splits: Mapping[SplitId, Sequence[Item]], media: Path) -> list[str]:
    """Images are compared by their pixels. Returns notes on those that are shared and may be."""
    notes = []
    for one, other in combinations(splits, 2):
        kinds = {one.split, other.split}
        if kinds == {Split.PUBLIC} or not kinds.intersection(HIDDEN_SPLITS):
            continue
        both = [*splits[one], *splits[other]]
        images, whole = _pictures(splits[one]), {item.picture for item in both}
        shared = [
            name if name == images[picture] else f"{name} (the same as {images[picture]})"
            for picture, name in _pictures(splits[other]).items()
            if picture in images and (picture in whole or not is_blank(media / picture))
        ]
        cases = {item.named_case for item in splits[one]} & {item.named_case for item in splits[other]} - {""}
        # A script could hand a published image in as its own.
        if Split.TRAIN in kinds and not any(item.reference_media for item in both):
            if shared or cases:
                notes.append(
                    _sharing_note(_both(one, other), len(shared), len(cases), splits[one], splits[other])
                )
        elif shared:
            names = first_few(list(dict.fromkeys(shared)))
            raise InputError(f"The {_both(one, other)} share images: {names}. Remove them from one.")
        elif cases:
            raise InputError(f"The {_both(one, other)} share the clusters {first_few(sorted(cases))}.")
    return notes


def _sharing_note(both: str, images: int, cases: int, one: Sequence[Item], other: Sequence[Item]) -> str:
    asked = [{(item.picture, item.inputs.get("question")) for item in items} for items in (one, other)]
    return (
        f"The {both} share {images:,} images{f' and {cases:,} cases' if cases else ''}, and "
        f"{len(asked[0] & asked[1]):,} questions on them. Participants will know these from training."
    )


def _both(one: SplitId, other: SplitId) -> str:
    return f"{one} and the {other}" if one.phase or other.phase else f"{one.split} and {other.split} splits"


def _pictures(items: Sequence[Item]) -> dict[str, str]:
    files = (item.files or {item.picture: item.image_key} for item in items)
    return {
        picture: name for own in files for picture, name in own.items() if not picture.endswith(ARRAY_SUFFIX)
    }
