"""Control rows: a case's questions, asked of another case's image in the same run.

Two images swap all their questions. Both are then asked exactly the same, and only the pixels tell which
questions belong to which.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evaluator.items import Item

if TYPE_CHECKING:
    from evaluator.reliance.exchanges import Exchanges

CONTROL_KEY = "control for "
MOST_CONTROLS = 0.1
# With fewer, an interval would say nothing.
LEAST_PAIRS = 5
# From this share of rows on, exchanges speak for the whole split.
_ENOUGH_REPEATS = 0.8
_FARTHEST_DONOR = 50


class Control(NamedTuple):
    # Positions of items: the question, and one that shows the other image.
    row: int
    donor: int

    def item(self, items: Sequence[Item]) -> Item:
        own, other = items[self.row], items[self.donor]
        return own._replace(key=CONTROL_KEY + own.key, image_key=other.image_key, media=other.media)


def plan_controls(items: Sequence[Item], exchanges: "Exchanges") -> list[list[Control]]:
    """Those of each pair of images. No reference has a say, so a correction changes no input."""
    if exchanges.is_repeated.mean() >= _ENOUGH_REPEATS:
        return []
    room, pairs = int(MOST_CONTROLS * len(items)), []
    for one, other in _pairs_of_images(items, exchanges):
        own = [
            Control(row, next(iter(theirs.values())))
            for ours, theirs in ((one, other), (other, one))
            for question, row in ours.items()
            if question not in theirs
        ]
        if len(own) <= room and not all(exchanges.is_repeated[control.row] for control in own):
            pairs.append(own)
            room -= len(own)
        if room < 2:
            break
    return pairs if len(pairs) >= LEAST_PAIRS else []


def likely_donors(items: Sequence[Item]) -> Callable[[int], list[int]]:
    """Gives a row of each image that a plan could have paired with a row's own, the likeliest first."""
    row_of = {item.picture: row for row, item in enumerate(items)}
    in_order = sorted(row_of, key=lambda picture: (items[row_of[picture]].file_types, _checksum(picture)))
    place_of = {picture: place for place, picture in enumerate(in_order)}
    steps = [step for distance in range(1, _FARTHEST_DONOR) for step in (distance, -distance)]

    def donors_of(row: int) -> list[int]:
        places = (place_of[items[row].picture] + step for step in steps)
        return [row_of[in_order[place]] for place in places if 0 <= place < len(in_order)]

    return donors_of


def _checksum(picture: str) -> bytes:
    return hashlib.sha256(picture.encode()).digest()


def _pairs_of_images(
    items: Sequence[Item], exchanges: "Exchanges"
) -> Iterator[tuple[dict[int, int], dict[int, int]]]:
    """Each image's rows by their question."""
    rows_of: dict[str, list[int]] = {}
    for row, item in enumerate(items):
        rows_of.setdefault(item.picture, []).append(row)
    waiting: dict[str, dict[int, int]] = {}
    for picture in sorted(rows_of, key=_checksum):
        rows, first = rows_of[picture], items[rows_of[picture][0]]
        asked = dict(sorted(zip(exchanges.questions[rows].tolist(), rows, strict=True)))
        # A question that stands twice would mark its own image.
        if not first.media or len(asked) < len(rows):
            continue
        files = first.file_types
        other = waiting.get(files)
        if not other:
            waiting[files] = asked
        elif items[next(iter(other.values()))].case != first.case:
            yield waiting.pop(files), asked
