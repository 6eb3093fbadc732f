"""Simulated runs on groups and on changed images, and a challenge whose pictures hold their answers."""

import hashlib

import numpy as np
from PIL import Image

from evaluator.challenge.config import Task
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from evaluator.metrics.base import mean_of, mean_rows
from evaluator.metrics.composed import Summary
from evaluator.ranking.gaps import paired_interval
from evaluator.ranking.resampling import Resampler
from evaluator.scoring.cards import subgroups_of
from tests.support.challenges import small_challenge
from tests.support.repos import script

SHARE = Summary("accuracy", (0, 1), mean_of)
ALL_FOUR = 'perturbations = ["jpeg", "noise", "contrast", "turn"]\n'
QUESTION, HIDDEN_WORD = "Is it light?", "CANARY"
READS_BRIGHTNESS = """
    import numpy
    from PIL import Image
    for row, prediction in zip(rows, predictions):
        pixels = numpy.asarray(Image.open(folder / row["file_name"]))
        prediction["answer"] = "yes" if pixels.mean() > 128 else "no"
"""


def simulated_subgroups(random, sizes, chance_of, *, questions=1):
    """`sizes` has the number of groups of each column. `chance_of` takes a case's group in each."""
    task = Task(
        number=1,
        title="T",
        kind="answers",
        metrics=["accuracy"],
        rank_by="accuracy",
        direction="higher",
        groups=list(sizes),
    )
    items, chances = [], []
    for case in range(400):
        groups = {column: case // (1 + at) % size for at, (column, size) in enumerate(sizes.items())}
        named = {column: (f"g{group}",) for column, group in groups.items()}
        items += [Item(f"{case}-{n}", f"{case:03}", Split.PUBLIC, {}, ("",), named) for n in range(questions)]
        # A case's questions are alike in how hard they are.
        chance = chance_of(groups)
        chances += [random.beta(4 * chance, 4 * (1 - chance)) if questions > 1 else chance] * questions
    return subgroups_of(task, items, SHARE, mean_rows((random.random(len(items)) < chances).tolist()))


def gap_coverage(boards, *, chance=0.7, gap=0.1, questions=1):
    random, covered = np.random.default_rng(1), 0
    for _ in range(boards):
        found = simulated_subgroups(
            random, {"sex": 2}, lambda own: chance + gap * own["sex"], questions=questions
        )["sex"].gap
        low, high = found.interval
        covered += low <= (gap if found.better == "g1" else -gap) <= high
    return covered / boards


def called_real(boards, sizes, chance_of, *, questions=1, column=None):
    random, found = np.random.default_rng(2), 0
    for _ in range(boards):
        subgroups = simulated_subgroups(random, sizes, chance_of, questions=questions)
        found += any(own.gap.is_real for name, own in subgroups.items() if column in (None, name))
    return found / boards


def change_coverage(boards, *, rows, lost, gained):
    random, resampler, covered = np.random.default_rng(3), Resampler(range(rows)), 0
    for _ in range(boards):
        changes = random.choice([-1, 1, 0], rows, p=[lost, gained, 1 - lost - gained])
        low, high = paired_interval(resampler.draw(mean_rows(changes.tolist()), mean_of), span=1)
        covered += low <= gained - lost <= high
    return covered / boards


def light_and_dark(folder, *, cases=60, task=ALL_FOUR, top=""):
    """Each picture is noise around a light or a dark grey. Hidden questions and references hold canaries."""
    challenge, random = small_challenge(folder, task=task, top=top), np.random.default_rng(0)
    for split, count in ((Split.SAMPLE, 6), (Split.PUBLIC, cases), (Split.PRIVATE, cases)):
        items = []
        for number in range(count):
            is_light = number % 2 == 0
            pixels = random.normal(190 if is_light else 60, 15, (24, 24)).clip(0, 255).astype(np.uint8)
            question = QUESTION if split == Split.SAMPLE else f"{QUESTION} {HIDDEN_WORD}-QUESTION"
            references = (
                "yes" if is_light else "no",
                *([] if split == Split.SAMPLE else [f"{HIDDEN_WORD}-REFERENCE"]),
            )
            groups = {"sex": ("F" if is_light else "M",), "age": (str(20 + number),)}
            media = (store_image(Image.fromarray(pixels), challenge.media),)
            items.append(
                Item(
                    f"{split}-{number}",
                    f"{split}-{number}",
                    split,
                    {"question": question},
                    references,
                    groups,
                    media,
                )
            )
        challenge.write_split(1, split, items)
    return challenge


def looks_up_checksums(challenge):
    """A repo that knows each hidden picture by the checksum of its pixels, and nothing else."""
    table = {
        hashlib.sha256(Image.open(challenge.media / item.media[0]).tobytes()).hexdigest(): item.references[0]
        for item in challenge.hidden_items(1)
    }
    return script(f"""
        import hashlib
        from PIL import Image
        for row, prediction in zip(rows, predictions):
            checksum = hashlib.sha256(Image.open(folder / row["file_name"]).tobytes()).hexdigest()
            prediction["answer"] = {table!r}.get(checksum, "{HIDDEN_WORD}-REPLY" if hidden else "unknown")
    """)
