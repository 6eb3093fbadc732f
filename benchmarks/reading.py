"""`medvqa score` on 1,500 real wordy replies, from start to exit: with nothing cached, and again."""

import json
import os
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.deeptumor_scoring import measure
from evaluator.reading.model import model_folder
from tests.support.needs import SCORING

SIZE = 1500


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def scoring(folder, replies):
    """The command. Each question is numbered, so that no reading serves twice."""
    references, predictions = [], []
    for number, row in enumerate(islice(cycle(replies), SIZE)):
        options = {"options": row["options"]} if "options" in row else {}
        reference = row.get("reference") or row.get("says") or ("A" if options else "no")
        question = f"{row['question']} ({number})"
        references.append(
            {"id": number, "image": f"{number}.png", "question": question, "answer": reference, **options}
        )
        predictions.append({"id": number, "answer": row["reply"]})
    write(folder / "references.jsonl", references)
    write(folder / "predictions.jsonl", predictions)
    return [
        Path(sys.executable).with_name("medvqa"),
        "score",
        f"--competition={'pmc-vqa' if options else 'vqa-rad'}",
        "--task=1",
        f"--references={folder}/references.jsonl",
        f"--predictions={folder}/predictions.jsonl",
    ]


def main():
    model_folder()
    lines = (SCORING.parent / "replies/replies.jsonl").read_text("utf-8").splitlines()
    replies = list(map(json.loads, lines))
    for kind in ("yes_no", "open", "choice"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            os.environ["MEDVQA_HOME"] = str(folder / "home")
            own = [row for row in replies if row["type"] == kind]
            command = scoring(folder, own)
            first, megabytes = measure(command)
            again, _ = sorted(measure(command) for _ in range(3))[1]
            asked = sum(len(path.read_text().splitlines()) for path in folder.glob("home/**/*.jsonl"))
            bare, _ = measure(scoring(folder, [row | {"reply": "no"} for row in own]))
            print(
                f"{kind}: {first:.0f} s and {megabytes:.0f} MB, with {asked:,} read by the model; "
                f"again {again:.2f} s, which is {again / bare:.1f} times the {bare:.2f} s of bare answers"
            )


if __name__ == "__main__":
    main()
