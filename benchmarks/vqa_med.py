"""VQA-Med 2021 as a challenge folder, made through the command line, and simulated systems for it."""

import json
import random
import re
from pathlib import Path

from PIL import Image

from tests.support.needs import SCORING
from tests.support.repos import script
from tests.support.servers import medvqa
from tests.support.sources import stand_in

REAL = SCORING / "real/vqa-med-2021"
REFERENCES = {
    1: REAL / "Task1-VQAnswering2021-Test-ReferenceAnswers-4Evaluator.txt",
    2: REAL / "Task2-VQGeneration2021-Test-ReferenceQuestions_vqg.txt",
}
RULES = """
[registration]
mode = "approval"
agreement = "The data is for this challenge only."
"""


def command(*arguments, **options):
    done = medvqa(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def references(task):
    lines = REFERENCES[task].read_text("utf-8-sig").splitlines()
    return {name: texts for name, *texts in (line.split("|") for line in lines if line.strip())}


def make_challenge(folder: Path, rules=RULES):
    """The real references, on stand-in images."""
    command("init", challenge := folder / "challenge", "--preset", "vqa-med-2021")
    both = 'accepts = ["repo", "file"]\nfinal_split = "public"\nquota.total = 10\nshard_rows = 250'
    file = challenge / "challenge.toml"
    file.write_text(re.sub("(?m)^accepts = .*", both, file.read_text()) + rules)
    (sample := folder / "sample.txt").write_text("sample|pulmonary embolism\n")
    for task in REFERENCES:
        for name in ("sample", *references(task)):
            stand_in(folder / f"images/{name}.png")
        for split, source in (("sample", sample), ("public", REFERENCES[task])):
            flags = ["--split", split, "--source", source, "--data_root", folder / "images"]
            command("import", challenge, "--task", task, *flags)
    return challenge


def simulate(task, skill, seed):
    """Right with the chance `skill`, and otherwise another image's reference."""
    luck, known = random.Random(seed), references(task)
    others = list(known.values())
    return {name: (own if luck.random() < skill else luck.choice(others))[0] for name, own in known.items()}


def as_run_file(answers):
    return "".join(f"{name}|{answer}\n" for name, answer in answers.items()).encode()


def as_repo(answers, task, folder):
    """A script that knows an image by its pixels, since it gets no name."""
    table = {
        Image.open(folder / f"images/{name}.png").tobytes().hex(): text for name, text in answers.items()
    }
    body = """
        from PIL import Image
        table = json.loads(Path("table.json").read_text())
        for row, prediction in zip(rows, predictions):
            prediction["answer"] = table.get(Image.open(folder / row["file_name"]).tobytes().hex(), "normal")
        time.sleep(1.5 * hidden)
    """
    return script(body, task=task) | {"table.json": json.dumps(table)}
