"""Writes the demo's challenge folder and its bundled repos."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.challenge.media import store_image
from evaluator.demo.scans import draw_scan
from evaluator.items import Item, Split
from evaluator.paths import TEMPLATES, write_whole

# The account that the demo's sign-in offers. Its repos are left for the visitor to submit.
TRY_OUT_USER = "try-out"
_HERE = Path(__file__).parent
_IMAGES = {Split.SAMPLE: 4, Split.PUBLIC: 120, Split.PRIVATE: 120}
_READERS = {
    "demo-fine/reader": {"side": 36, "contrast": 45},
    "demo-medium/reader": {"side": 24, "contrast": 55},
    "demo-coarse/reader": {"side": 12, "contrast": 70},
    f"{TRY_OUT_USER}/reader": {"side": 48, "contrast": 48},
}


@dataclass(frozen=True)
class Demo:
    challenge: Challenge
    repos: dict[str, Path]


def build_demo(folder: Path) -> Demo:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        return Demo(build_challenge(folder / "challenge"), _write_repos(folder / "repos"))


def build_challenge(folder: Path) -> Challenge:
    """Makes only what is missing, so an edited `challenge.toml` stays as it is."""
    if not (folder / FILE_NAME).exists():
        write_whole(folder / FILE_NAME, (_HERE / FILE_NAME).read_bytes())
    challenge = Challenge(folder)
    for number, (split, images) in enumerate(_IMAGES.items()):
        if not challenge.items(1, split):
            random = np.random.default_rng([challenge.config.seed, number])
            challenge.write_split(1, split, _draw_split(challenge, split, images, random))
    return challenge


def _draw_split(challenge: Challenge, split: Split, images: int, random: np.random.Generator) -> list[Item]:
    items = []
    for number in range(images):
        image, questions = draw_scan(random)
        media = store_image(image, challenge.media)
        items += [
            Item(
                key=f"{split}-{number}-{position}",
                image_key=f"{split}-{number}",
                split=split,
                inputs={"question": question.text},
                references=(question.answer,),
                groups={"question_type": question.type},
                media=media,
            )
            for position, question in enumerate(questions)
        ]
    return items


def _write_repos(folder: Path) -> dict[str, Path]:
    repos = {f"{TRY_OUT_USER}/starter": TEMPLATES / "plain"}
    for repo_id, model in _READERS.items():
        repos[repo_id] = folder / repo_id
        write_whole(repos[repo_id] / "model.json", json.dumps(model).encode())
        write_whole(
            repos[repo_id] / "submission_task1.py", (_HERE / "reader/submission_task1.py").read_bytes()
        )
        write_whole(repos[repo_id] / "requirements.txt", b"numpy\npillow\n")
    return repos
