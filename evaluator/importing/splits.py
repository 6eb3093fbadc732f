"""Cutting a source into splits."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.media.images import is_blank
from evaluator.messages import Control


def parse_shares(text: str) -> dict[Split, float]:
    try:
        pairs = (part.split("=") for part in text.split(","))
        shares = {Split(name.strip().lower()): float(share.strip(" %")) for name, share in pairs}
    except ValueError:
        shares = {}
    if not shares or not all(0 < share < math.inf for share in shares.values()):
        raise InputError(
            Control.CUT, f" {text!r} is not a list of shares such as sample=2,public=49,private=49."
        )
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
    items: Sequence[Item],
    shares: Mapping[Split, float],
    *,
    seed: int,
    known: Mapping[str, Split],
    filled: Collection[Split] = (),
) -> dict[Split, list[Item]]:
    """Whole cases go to one split. Those that are `known` go where that says, and the others fill up.

    The `filled` splits have rows already, so they may get none.
    """
    cases = sorted(
        {item.case for item in items}, key=lambda case: hashlib.sha256(f"{seed} {case}".encode()).digest()
    )
    if len(cases) < len(shares.keys() - filled):
        raise InputError(f"{len(cases)} images or cases cannot fill {len(shares)} splits.")
    assigned = dict(known)
    free = [case for case in cases if case not in assigned]
    *smaller, largest = sorted(shares, key=shares.__getitem__)
    for split in smaller:
        lacking = max(1, round(shares[split] * len(cases))) - list(assigned.values()).count(split)
        assigned.update({free.pop(): split for _ in range(min(lacking, len(free)))})
    splits: dict[Split, list[Item]] = {split: [] for split in shares}
    for item in items:
        split = assigned.get(item.case, largest)
        splits[split].append(item._replace(split=split))
    if empty := [split for split in splits if not splits[split] and split not in filled]:
        problem = f"No image is left for the {empty[0]} split."
        if known:
            raise InputError(
                f"{problem} The known cases keep theirs: add new ones, or use ", Control.RECUT, "."
            )
        raise InputError(f"{problem} Give it a larger share.")
    return {split: rows for split, rows in splits.items() if rows}
