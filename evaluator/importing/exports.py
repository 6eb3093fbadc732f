"""Images that the folder holds already in another export: of the same name, and alike but for compression."""

from collections.abc import Iterable, Sequence

import numpy as np

from evaluator.challenge.copies import near_copies
from evaluator.challenge.folder import Challenge
from evaluator.challenge.thumbnails import thumbnails
from evaluator.importing.marks import Originals, name_of
from evaluator.items import Item


def find_originals(challenge: Challenge, task: int, items: Sequence[Item], held: Iterable[Item]) -> Originals:
    held_by_picture = {item.picture: item for item in held if item.media and item.has_image_name}
    held_by_name: dict[str, list[Item]] = {}
    for item in held_by_picture.values():
        held_by_name.setdefault(name_of(item), []).append(item)
    new_by_picture = {item.picture: item for item in items if item.media and item.has_image_name}
    namesakes = [
        (item, namesake)
        for picture, item in new_by_picture.items()
        if picture not in held_by_picture
        for namesake in held_by_name.get(name_of(item), ())
    ]
    if not namesakes:
        return {}
    small = thumbnails(challenge, task, list({item.media[0] for pair in namesakes for item in pair}))
    namesakes = [pair for pair in namesakes if all(item.media[0] in small for item in pair)]
    if not namesakes:
        return {}
    ours = np.array([small[item.media[0]].values for item, _ in namesakes])
    theirs = np.array([small[namesake.media[0]].values for _, namesake in namesakes])
    originals = {}
    for our_position, their_position in near_copies(ours, theirs):
        item, original = namesakes[our_position][0], namesakes[their_position][1]
        if name_of(item) == name_of(original):
            originals[item.picture] = original.media
    return originals
