"""A small challenge whose hidden texts are canaries."""

import random

from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_hidden
from evaluator.items import Answer, Item, Split
from evaluator.media.images import store_image
from tests.support.repos import write_folder

HIDDEN_QUESTION = "CANARY-QUESTION"
HIDDEN_ANSWER = "canary-answer"
# Of seven private rows, two are "yes". No other figure of the challenge looks like it.
PRIVATE_SCORE = "0.2857"
WITH_PUBLIC = 'private_run = "with_public"\n'
CONFIG = """
name = "Small challenge"
base_requirements = ["numpy", "pillow"]
{top}
[[tasks]]
number = 1
title = "Questions"
kind = "answers"
metrics = ["accuracy", "f1"]
rank_by = "accuracy"
direction = "higher"
{task}
"""
_ANSWERS = {
    Split.SAMPLE: ["yes", "no"],
    Split.PUBLIC: ["yes", "yes", "yes", HIDDEN_ANSWER],
    Split.PRIVATE: ["yes"] * 2 + [HIDDEN_ANSWER] * 5,
}


def small_challenge(folder, *, top="", task=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "challenge.toml").write_text(CONFIG.format(top=top, task=task))
    challenge = Challenge(folder)
    for shade, (split, answers) in enumerate(_ANSWERS.items()):
        items = [
            Item(
                key=f"{split}-{number}",
                image_key=f"{split}-image-{number}",
                split=split,
                inputs={"question": "Is it?" if split == Split.SAMPLE else HIDDEN_QUESTION, "source": answer},
                references=(answer,),
                groups={"question_type": ("even" if number % 2 == 0 else "odd",)},
                media=(store_image(Image.new("RGB", (8, 8), (shade, number, 0)), challenge.media),),
            )
            for number, answer in enumerate(answers)
        ]
        challenge.write_split(1, split, items)
    return challenge


def with_metrics(challenge, metrics, rank_by="accuracy", *, files=(), kind="answers"):
    write_folder(challenge.folder, dict(files))
    config = challenge.folder / "challenge.toml"
    text = config.read_text().replace('["accuracy", "f1"]', f"[{metrics}]").replace('"answers"', f'"{kind}"')
    config.write_text(text.replace('rank_by = "accuracy"', f'rank_by = "{rank_by}"'))
    return Challenge(challenge.folder)


def item(*references, key="key", **more):
    more["groups"] = {dimension: (group,) for dimension, group in more.get("groups", {}).items()}
    return Item(key, more.pop("image_key", key), Split.PUBLIC, more.pop("inputs", {}), references, **more)


def as_answer(given):
    return Answer(given) if isinstance(given, str) else Answer(" ".join(given), given)


def as_answers(texts):
    return {key: as_answer(text) for key, text in texts.items()}


def hidden_inputs(challenge, cache, task=1):
    """Of both hidden splits, laid out."""
    (inputs,) = plan_hidden(challenge, challenge.test_sets(task, ""), cache).shards
    inputs.lay_out()
    return inputs


def large_challenge(folder, *, images=60, questions=3, **config):
    """Enough images for statistics. Every reference is "yes", and a key is "<split>-<image>-<question>"."""
    challenge = small_challenge(folder, **config)
    for shade, split in enumerate((Split.PUBLIC, Split.PRIVATE), start=10):
        items = []
        for number in range(images):
            media = store_image(
                Image.new("RGB", (8, 8), (shade, number % 256, number // 256)), challenge.media
            )
            items += [
                Item(
                    f"{split}-{number}-{n}",
                    media,
                    split,
                    {"question": f"Is it {n}?"},
                    ("yes",),
                    {"question_type": (f"type {n}",)},
                    (media,),
                )
                for n in range(questions)
            ]
        challenge.write_split(1, split, items)
    return challenge


def right_on(share, seed=0):
    """Answers for `large_challenge`."""
    return lambda key: "yes" if random.Random(f"{seed} {key}").random() < share else "no"
