"""What a review shows. Every team is rated on the same rows."""

import hashlib
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch
from itertools import islice
from uuid import uuid4

from PIL import Image, ImageOps

from evaluator.answering.scans import load_scans, tiled
from evaluator.answering.settings import Asking
from evaluator.challenge.test_sets import TestSet
from evaluator.errors import InputError
from evaluator.items import Answer, Evidence, Item
from evaluator.kinds.base import TaskKind
from evaluator.kinds.images import Images
from evaluator.media.pixels import bare_png, open_rgb
from evaluator.media.regions import heatmaps_over_grey, outlined
from evaluator.messages import Fix
from evaluator.reading.chosen import chosen_letter
from evaluator.reading.replies import unabridged
from evaluator.scoring.generated import Generated
from evaluator.scoring.outputs import Output
from portal.context import Portal
from portal.store.tables import ReviewImage

MOST_A_TEAM = 200
_LARGEST_SIDE = 512


@singledispatch
def sample_for(
    kind: TaskKind, portal: Portal, test_set: TestSet, outputs: Iterable[tuple[int, Output]], count: int
) -> list[ReviewImage]:
    """The challenge's seed draws the rows, so a later review has the same ones."""
    challenge = portal.challenge
    items = sorted(
        test_set.items,
        key=lambda item: hashlib.sha256(f"review {challenge.config.seed} {item.key}".encode()).digest(),
    )
    items = items[: _checked(count, min(len(items), MOST_A_TEAM))]
    if not all(item.media for item in items):
        raise InputError("These rows were imported without their images. ", Fix.IMPORT_IMAGES)
    challenge.require_media(name for item in items for name in item.images)
    answers = {
        submission: {item.key: own[item.key] for item in items}
        for submission, output in outputs
        if (own := _answers(test_set, submission, output))
    }
    sheets = []
    for item in items:
        paths, window = [challenge.media / name for name in item.images], Asking.window
        # Evidence is in the first image.
        (first,), others = load_scans(paths[:1], window), load_scans(paths, window)[1:]
        fitted, row = ImageOps.contain(first, (_LARGEST_SIDE,) * 2), uuid4().hex
        # By the evidence that is drawn.
        files: dict[Sequence[Evidence], str] = {(): f"reviews/{row}.png"}
        portal.files.put(files[()], bare_png(tiled([fitted, *others])))
        for submission, own in answers.items():
            answer = own[item.key]
            evidence = answer.evidence
            if evidence not in files:
                marked = tiled([outlined(fitted, evidence, first.size), *others])
                files[evidence] = f"reviews/{row}-{len(files)}.png"
                portal.files.put(
                    files[evidence], bare_png(_stacked([marked, *heatmaps_over_grey(fitted, evidence)]))
                )
            facts = {"prompt": str(item.inputs.get("question", "")), "texts": _texts(item, answer)}
            sheets.append(ReviewImage(submission_id=submission, name=item.key, file=files[evidence], **facts))
    return sheets


@sample_for.register
def _sample_of_images(
    kind: Images, portal: Portal, test_set: TestSet, outputs: Iterable[tuple[int, Output]], count: int
) -> list[ReviewImage]:
    """With as many real images, of the same prompts."""
    slots = list(islice(_slots(test_set.items, test_set.task.limits.images_per_prompt), MOST_A_TEAM))
    slots = slots[: _checked(count, len(slots))]
    real = [open_rgb(portal.challenge.media / media) for _, _, media in slots]
    side = min(_LARGEST_SIDE, *(min(image.size) for image in real))
    images = [
        _store(portal, image, side, submission_id=None, name=item.files[media], prompt=item.inputs["prompt"])
        for (item, _, media), image in zip(slots, real, strict=True)
    ]
    for submission, output in outputs:
        generated, answers = Generated(output.content), _answers(test_set, submission, output)
        for item, number, _ in slots:
            name, prompt = answers[item.key].parts[number], item.inputs["prompt"]
            images.append(
                _store(portal, generated.open(name), side, submission_id=submission, name=name, prompt=prompt)
            )
    return images


def plain_file(file: str) -> str:
    """The file of the same image with no evidence drawn. Those with evidence add a number to its name."""
    return re.sub(r"-\d+\.png$", ".png", file)


def _stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    """One below the other, so that the first stays where it is when the evidence is switched off."""
    stack = Image.new("RGB", (pictures[0].width, sum(picture.height for picture in pictures)))
    top = 0
    for picture in pictures:
        stack.paste(picture, (0, top))
        top += picture.height
    return stack


def _checked(count: int, most: int) -> int:
    if not 2 <= count <= most:
        raise InputError(f"Choose from 2 to {most} images a team.")
    return count


def _answers(test_set: TestSet, submission: int, output: Output) -> dict[str, Answer]:
    positions = test_set.positions(output.asked)
    if positions is None:
        raise InputError(
            f"Submission {submission} ran on other {test_set.task.task_kind.row_noun}. Run it again first."
        )
    answers = output.answers(test_set.task)
    return {item.key: answers[at] for item, at in zip(test_set.items, positions, strict=True)}


def _texts(item: Item, answer: Answer) -> dict[str, str]:
    """Without thinking and special tokens, which could tell whose model it was."""
    options = item.inputs.get("options") or {}
    texts = {
        "Options": "\n".join(options.values()),
        "Answer": (options and options.get(chosen_letter(answer.text, options)))
        or "\n".join(map(unabridged, answer.texts))
        or "(none)",
        "Explanation": unabridged(answer.explanation),
        "Confidence": "" if answer.confidence is None else f"{answer.confidence:.0%}",
        "Reference": "\n".join(options.get(reference, reference) for reference in item.references),
    }
    return {heading: text for heading, text in texts.items() if text}


def _slots(items: Sequence[Item], images_a_prompt: int) -> Iterator[tuple[Item, int, str]]:
    """A prompt, which of its images, and a real one. No prompt comes twice before all have come once."""
    shuffle = random.SystemRandom()
    used: set[str] = set()
    prompts = shuffle.sample(items, len(items))
    numbers = {item.key: shuffle.sample(range(images_a_prompt), images_a_prompt) for item in prompts}
    for turn in range(images_a_prompt):
        for item in prompts:
            if free := sorted(set(item.reference_media) - used):
                media = shuffle.choice(free)
                used.add(media)
                yield item, numbers[item.key][turn], media


def _store(portal: Portal, image: Image.Image, side: int, **facts: object) -> ReviewImage:
    """All in one size, shape and format, none of which can then tell where an image is from."""
    square = ImageOps.fit(image, (side, side), Image.Resampling.LANCZOS)
    key = f"reviews/{uuid4().hex}.png"
    portal.files.put(key, bare_png(square))
    return ReviewImage(file=key, **facts)
