"""What image reliance adds to scoring, and how the audit's time grows."""

import json
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.deeptumor_scoring import write
from benchmarks.timing import seconds
from evaluator.audit.findings import audit
from evaluator.benchmarks import find_config
from evaluator.benchmarks.runs import read_both
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Split
from evaluator.kinds.base import as_output
from evaluator.media.images import store_image
from evaluator.reliance.estimate import with_reliance
from evaluator.scoring.outputs import Output, measure_output
from tests.support.challenges import small_challenge, with_metrics
from tests.support.needs import SCORING
from tests.support.populations import choice_items, open_items

QUESTIONS_AN_IMAGE = 10


def overhead(name, task, items, answers):
    """A portal plans a test set's pairs once, and `medvqa score` each time."""
    test_set = TestSet(SplitId(task.number, Split.PUBLIC), task, tuple(items), "")
    output = Output(test_set.asked, as_output(answers))
    whole = seconds(lambda: list(measure_output(None, [test_set], output)), times=5)
    ((_, measured, _),) = measure_output(None, [test_set], output)
    each = seconds(with_reliance, test_set, measured, answers, times=5)
    plan = seconds(lambda: replace(test_set).reliance.swaps)
    assert measured.result.image_reliance
    print(
        f"{name}, {len(items):,} rows: scoring {whole - each:.2f} s; "
        f"reliance adds {each / (whole - each):.0%}, and planning {plan / (whole - each):.0%} once"
    )


def reliance(folder):
    golden = SCORING / "golden/gi-2025/1/noisy"
    task = find_config("gi-2025").task(1)
    items, answers = read_both(task, golden / "references.jsonl", golden / "predictions_1.json", [])
    overhead("GI", task, items, [answers[item.key] for item in items])
    golden, task = SCORING / "golden/deeptumorvqa/2/noisy", find_config("deeptumorvqa").task(2)
    for size in (10_000, 100_000, 395_000):
        for file, name in (("references", "questions"), ("predictions", "results")):
            rows = sorted(json.loads((golden / f"{file}.json").read_text())[name], key=lambda row: row["qid"])
            write(folder / f"{file}.json", name, rows, size)
        items, answers = read_both(task, folder / "references.json", folder / "predictions.json", [])
        # The golden rows have neither scans nor questions.
        items = [
            item._replace(
                image_key=f"scan {n // 42}", inputs={"question": item.first_group("question_subtype")}
            )
            for n, item in enumerate(items)
        ]
        overhead("DeepTumorVQA", task, items, [answers[item.key] for item in items])


def audits(folder):
    os.environ["MEDVQA_HOME"] = str(folder / "home")
    challenge = small_challenge(folder / "challenge", task='extra_columns = ["site"]')

    def draw(seed):
        coarse = np.random.default_rng(seed).integers(0, 255, (8, 8), np.uint8)
        return store_image(
            Image.fromarray(coarse).resize((512, 512), Image.Resampling.BICUBIC), challenge.media
        )

    with ThreadPoolExecutor(2) as pool:
        media = list(pool.map(draw, range(100_000 // QUESTIONS_AN_IMAGE)))
    for kind, make in (("answers", open_items), ("choices", choice_items)):
        with_metrics(challenge, '"accuracy", "f1"', kind=kind)
        for size in (25_000, 50_000, 100_000):
            items = random.Random(0).sample(make(0, size // 2), size)
            items = [item._replace(media=(media[n // QUESTIONS_AN_IMAGE],)) for n, item in enumerate(items)]
            for split, own in ((Split.PUBLIC, items[: size // 2]), (Split.PRIVATE, items[size // 2 :])):
                challenge.write_split(1, split, own)
            for path in folder.glob("home/thumbnails/*"):
                path.unlink()
            times = []
            for _ in range(2):
                started, fresh = time.perf_counter(), Challenge(challenge.folder)
                audit(fresh, [one.id for one in fresh.test_sets(1)])
                times.append(time.perf_counter() - started)
            print(
                f"audit of {size:,} {kind}: {times[0]:.1f} s, and {times[1]:.1f} s with the thumbnails kept"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reliance(Path(scratch))
        audits(Path(scratch))
