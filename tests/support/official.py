"""The official templates, from the wheel of medvqa 0.15.7, and a small challenge for those of GI."""

import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from PIL import Image

from evaluator.challenge.folder import Challenge
from tests.support.sources import from_preset, load, stand_in


@cache
def _wheel():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "medvqa==0.15.7"]
        subprocess.run(command, cwd=folder, check=True)
        return zipfile.ZipFile(io.BytesIO(next(Path(folder).glob("*.whl")).read_bytes()))


def official_template(name):
    return _wheel().read(f"medvqa/submission_samples/{name}.py").decode()


def gi_challenge(folder, *, keep_base=False):
    """Its images are ranked by SSIM, which needs no encoder."""
    challenge = from_preset(folder / "gi", "gi-2025", keep_base=keep_base)
    config = challenge.folder / "challenge.toml"
    text = re.sub(
        r'(?s)metrics = \[\n.*?"lower"\n',
        'metrics = ["ssim"]\nrank_by = "ssim"\ndirection = "higher"\n',
        config.read_text(),
    )
    config.write_text(text)
    challenge, rows = Challenge(challenge.folder), "img_id,question,answer\n"
    for number in range(8):
        stand_in(folder / f"s{number}.png")
        rows += f"s{number},The first pixel?,{Image.open(folder / f's{number}.png').getpixel((0, 0))}\n"
        rows += f"s{number},How wide?,8\n"
        stand_in(folder / f"r{number}.png")
    (folder / "rows.csv").write_text(rows)
    load(challenge, folder / "rows.csv", "sample=1,public=3")
    (folder / "imagen-test").write_text(json.dumps({n: {"q": [f"a {n}", f"b {n}"]} for n in range(2)}))
    (folder / "real_mapping").write_text(json.dumps({1: ["r0", "r1"], 3: ["r2", "r3"]}))
    load(
        challenge,
        folder / "imagen-test",
        "sample=1,public=1",
        task=2,
        real_mapping=folder / "real_mapping",
    )
    return challenge
