"""The changes that we make ourselves, and how a changed file is named before it exists."""

import re

# Each leaves the right answer as it is: nothing is mirrored or cut off, and no hue changes.
PERTURBATIONS = {
    "jpeg": "strong JPEG compression",
    "noise": "added noise",
    "contrast": "changed contrast and brightness",
    "turn": "a turn of a few degrees",
}
# The check of whether a run uses the image. No column can have this name.
OTHER_IMAGE = "other image"
# Raise it when a change would give other pixels, so that earlier answers do not count for the new images.
_VERSION = 1
RECIPE = rf"({'|'.join(PERTURBATIONS)})-(\d{{1,10}})-v{_VERSION}"


def changed_name(stored: str, perturbation: str, seed: int) -> str:
    return f"{perturbation}-{seed}-v{_VERSION}-{stored}"


def recipe_and_file(name: str) -> tuple[str, str]:
    """The recipe is empty for the name of a stored file."""
    recipe = re.match(RECIPE, name)
    return (recipe[0], name[recipe.end() + 1 :]) if recipe else ("", name)


def in_words(change: str) -> str:
    return PERTURBATIONS.get(change) or f"the organizers' variant “{change.replace('_', ' ')}”"
