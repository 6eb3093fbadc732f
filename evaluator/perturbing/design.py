"""Which rows are asked again. No reference has a say, so a correction changes no input."""

import hashlib
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from evaluator.items import Item
from evaluator.perturbing.names import OTHER_IMAGE, PERTURBATIONS, changed_name

CHANGED_KEY = "changed by "
# Of a split's rows: for all perturbations together, and for the other images.
_PERTURBED_SHARE, _EXCHANGED_SHARE = 0.2, 0.05
# For each change. Fewer rows would say nothing, and more would add little.
_FEWEST_ROWS, _MOST_ROWS = 50, 500


class ChangedRow(NamedTuple):
    change: str
    # The position of the item that it repeats.
    row: int
    item: Item


def plan_changes(items: Sequence[Item], changes: Sequence[str], seed: int) -> list[ChangedRow]:
    """Each change has rows of its own, and of as many cases, as far as the split has them."""
    if not changes:
        return []
    order, planned = _one_of_each_case_first(items, seed), []
    cases, perturbations = len({item.case for item in items}), len(set(changes) - {OTHER_IMAGE})
    for number, change in enumerate(changes):
        if change == OTHER_IMAGE and cases < _FEWEST_ROWS:
            continue
        share = _EXCHANGED_SHARE if change == OTHER_IMAGE else _PERTURBED_SHARE / perturbations
        count = min(max(int(share * len(items)), _FEWEST_ROWS), _MOST_ROWS)
        start = number * count % cases
        in_turn = [*order[start:cases], *order[:start], *order[cases:]]
        if change == OTHER_IMAGE:
            changed = _with_other_images(items, in_turn[:count])
        elif change in PERTURBATIONS:
            changed = {
                row: _perturbed(items[row], change, seed) for row in in_turn[:count] if items[row].media
            }
        else:
            having = [row for row in in_turn if change in items[row].variants]
            changed = {row: _as_variant(items[row], change) for row in having[:count]}
        for row, item in changed.items():
            planned.append(ChangedRow(change, row, item._replace(key=f"{CHANGED_KEY}{change}: {item.key}")))
    return planned


def _one_of_each_case_first(items: Sequence[Item], seed: int) -> list[int]:
    def drawn(text: str) -> bytes:
        return hashlib.sha256(f"{seed} changed {text}".encode()).digest()

    rows_of: dict[str, list[int]] = {}
    for row, item in enumerate(items):
        rows_of.setdefault(item.case, []).append(row)
    cases = [
        sorted(
            rows_of[case], key=lambda row: drawn(f"{items[row].picture} {items[row].inputs.get('question')}")
        )
        for case in sorted(rows_of, key=drawn)
    ]
    return [row for row in chain.from_iterable(zip_longest(*cases)) if row is not None]


def _with_other_images(items: Sequence[Item], rows: Sequence[int]) -> dict[int, Item]:
    """Each gets the image of the next, unless that is of its own case."""
    changed = {}
    for row, donor in zip(rows, [*rows[1:], rows[0]], strict=True):
        own, other = items[row], items[donor]
        if own.case != other.case and own.media and other.media:
            views = {"views": other.inputs["views"]} if "views" in other.inputs else {}
            changed[row] = own._replace(
                image_key=other.image_key, media=other.media, inputs={**own.inputs, **views}
            )
    return changed


def _perturbed(item: Item, perturbation: str, seed: int) -> Item:
    """All of a case's files change alike. The challenge's seed keeps a team from making them beforehand."""
    own_seed = int.from_bytes(hashlib.sha256(f"{seed} {perturbation} {item.picture}".encode()).digest()[:4])
    return item._replace(media=tuple(changed_name(name, perturbation, own_seed) for name in item.media))


def _as_variant(item: Item, name: str) -> Item:
    """It is one file, so it is given whole, whichever view the task gives."""
    inputs = {**item.inputs, "views": []} if "views" in item.inputs else item.inputs
    return item._replace(media=tuple(item.variants[name]), inputs=inputs)
