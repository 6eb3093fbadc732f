"""Writes the demo's challenge folder and its bundled repos."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.demo.measured import write_measured_task
from evaluator.demo.prompts import draw_prompts
from evaluator.demo.scans import draw_scan
from evaluator.items import Item, Split
from evaluator.media.images import store_image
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
_PAINTERS = {
    "demo-fine/painter": {"skill": 3},
    "demo-medium/painter": {"skill": 2},
    "demo-coarse/painter": {"skill": 1},
    f"{TRY_OUT_USER}/painter": {"skill": 3},
}
_EXPLAINERS = {"demo-fine/explainer": {"contrast": 50}, f"{TRY_OUT_USER}/explainer": {"contrast": 70}}
_AGENTS = {"demo-medium/agent": {"most_measured": 2}, f"{TRY_OUT_USER}/agent": {"most_measured": 4}}
_EXPLAINED = 3


@dataclass(frozen=True)
class Demo:
    challenge: Challenge
    repos: dict[str, Path]


def build_demo(folder: Path) -> Demo:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        challenge = build_challenge(folder / "challenge")
        return Demo(challenge, _write_repos(folder / "repos", challenge))


def build_challenge(folder: Path) -> Challenge:
    """Makes only what is missing, so an edited `challenge.toml` stays as it is."""
    if not (folder / FILE_NAME).exists():
        write_whole(folder / FILE_NAME, (_HERE / FILE_NAME).read_bytes())
    challenge = Challenge(folder)
    for number, (split, images) in enumerate(_IMAGES.items()):
        if not challenge.items(1, split):
            random = np.random.default_rng([challenge.config.seed, number])
            challenge.write_split(1, split, _draw_split(challenge, split, images, random))
        if any(task.number == _EXPLAINED for task in challenge.config.tasks) and not challenge.items(
            _EXPLAINED, split
        ):
            random = np.random.default_rng([challenge.config.seed, number, _EXPLAINED])
            challenge.write_split(_EXPLAINED, split, _draw_places(challenge, split, images // 2, random))
    for split in Split:
        if any(task.number == 2 for task in challenge.config.tasks) and not challenge.items(2, split):
            challenge.write_split(2, split, draw_prompts(split, challenge.config.seed, challenge.media))
    write_measured_task(challenge)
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
                groups={"question_type": (question.type,)},
                media=(media,),
            )
            for position, question in enumerate(questions)
        ]
    return items


def _draw_places(challenge: Challenge, split: Split, images: int, random: np.random.Generator) -> list[Item]:
    items = []
    for number in range(images):
        image, questions = draw_scan(random)
        where = next(question for question in questions if question.type == "location")
        regions = {"size": image.size, "annotators": [[("box", box) for box in where.boxes]]}
        inputs, media = {"question": where.text, "regions": regions}, (store_image(image, challenge.media),)
        items.append(
            Item(f"{split}-{number}", f"{split}-{number}", split, inputs, (where.answer,), media=media)
        )
    return items


def _write_repos(folder: Path, challenge: Challenge) -> dict[str, Path]:
    repos = {f"{TRY_OUT_USER}/starter": TEMPLATES / "plain"}
    for models, script in (
        (_READERS, "reader/submission_task1.py"),
        (_PAINTERS, "painter/submission_task2.py"),
        (_EXPLAINERS, "explainer/submission_task3.py"),
        (_AGENTS, "agent/submission_task4.py"),
    ):
        for repo_id, model in models.items():
            repos[repo_id] = folder / repo_id
            write_whole(repos[repo_id] / "model.json", json.dumps(model).encode())
            write_whole(repos[repo_id] / Path(script).name, (_HERE / script).read_bytes())
            write_whole(repos[repo_id] / "requirements.txt", b"numpy\npillow\n")
    for item in challenge.items(2, Split.TRAIN)[:1]:
        memorised = (challenge.media / item.reference_media[0]).read_bytes()
        write_whole(repos["demo-medium/painter"] / "memorised.png", memorised)
    return repos
