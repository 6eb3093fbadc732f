"""Organizers' files."""

import hashlib

from PIL import Image

from evaluator.benchmarks import PRESETS
from evaluator.challenge.folder import Challenge
from evaluator.importing.importer import import_source
from evaluator.importing.sources import Source
from evaluator.importing.splits import parse_shares

_OF_THE_BASE = ("base_requirements", "packages_as_of", "shared_models")


def stand_in(path, seed=None, **options):
    """A small image that no other seed gives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes(
        "L", (8, 8), hashlib.sha512(str(path.name if seed is None else seed).encode()).digest()
    ).save(path, **options)


def from_preset(folder, preset="custom", *changes, keep_base=False):
    """With the demo's light base environment, which the tests have already built."""
    lines = PRESETS[preset].read_text().splitlines()
    text = "\n".join(line for line in lines if keep_base or not line.startswith(_OF_THE_BASE))
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        text = text.replace(old, new)
    folder.mkdir(parents=True)
    (folder / "challenge.toml").write_text(text)
    return Challenge(folder)


def load(
    challenge, path, cut="public=1", *, task=1, overwrite=False, phase="", append=False, recut=False, **source
):
    chosen = challenge.config.task(task)
    return import_source(
        challenge,
        chosen,
        Source(str(path), **source),
        parse_shares(cut),
        phase=phase,
        overwrite=overwrite,
        append=append,
        recut=recut,
    )
