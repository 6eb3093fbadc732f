"""A second submission of 1,500 rows on roberta-large, against the bert-score package with its model loaded.

The second is Florence-2's real answers to Kvasir-VQA. The first is its answers to other rows, put on these.
"""

import csv
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from bert_score import BERTScorer

from evaluator.challenge.metric_tables import MetricTable
from evaluator.items import Answer
from evaluator.scoring_folders import ScoringFolders
from tests.support.challenges import item
from tests.support.needs import SCORING

MODEL, LAYER, ROWS = "FacebookAI/roberta-large", 17, 1500


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def main():
    with (SCORING / "real/kvasir-vqa/generated_llm_vqa.csv").open() as file:
        rows = random.Random(0).sample([row for row in csv.DictReader(file) if all(row.values())], 2 * ROWS)
    references, answers = [row["answer"] for row in rows[:ROWS]], [row["generated_answer"] for row in rows]
    items = [item(reference) for reference in references]
    with (
        tempfile.TemporaryDirectory() as name,
        ScoringFolders(Path(name), Path(name), Path(name, "progress")).in_use(),
    ):
        metric = MetricTable(id="bertscore", model=MODEL, layer=LAYER).resolve(Path(name), {})
        _, first = timed(metric.statistics, items, list(map(Answer, answers[ROWS:])))
        ours, second = timed(metric.statistics, items, list(map(Answer, answers[:ROWS])))
    theirs, package = timed(BERTScorer(model_type=MODEL, num_layers=LAYER).score, answers[:ROWS], references)
    print(
        f"first {first:.0f} s, second {second:.0f} s, the package {package:.0f} s: "
        f"{package / second:.1f} times (target 2)"
    )
    print(f"the largest difference in a row: {np.abs(ours[:, 0] - theirs[2].numpy()).max():.1e}")


if __name__ == "__main__":
    main()
