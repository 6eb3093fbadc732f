"""The 76 real radiology images of VQA-Med 2021's second task (from MedPix), read in place."""

import json
import re
import zipfile
from pathlib import PurePosixPath

from evaluator.challenge.folder import Challenge

# The CPU build of this release is used where the machine has one.
TORCH = "torch==2.13.0"
_BESIDE_TORCH = "transformers==5.27.* diffusers peft datasets evaluate scikit-learn pillow requests tqdm pip"
# Model-written from the pictures, to exercise the pipeline. They are not medical ground truth.
_BODY_PARTS = {
    "hand": "33133 35147 36115 60492",
    "foot": "16728 18454 35146 35368",
    "chest": "22470 31435 41674",
    "knee": "27822 30374 34114 52348",
    "spine": "38585 38586 43719 55491",
    "shoulder": "14640",
}
_ULTRASOUNDS = "24645 27848 27881 28394 30379 30891 31348 38705"


def radiology_images(scoring_data):
    with zipfile.ZipFile(
        scoring_data / "real/vqa-med-2021/Task2-VQG-2021-TestSet-w-GroundTruth.zip"
    ) as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg") and "MACOSX" not in name]
        return dict(sorted((PurePosixPath(name).stem, archive.read(name)) for name in names))


def model_written_question(image):
    """The type, question and answer for an image's name."""
    number = image.removeprefix("synpic")
    for part, numbers in _BODY_PARTS.items():
        if number in numbers.split():
            return "body part", "What part of the body is this?", part
    return "yes/no", "Is this an ultrasound image?", "yes" if number in _ULTRASOUNDS.split() else "no"


def with_torch(challenge):
    """With today's transformers. It takes over a minute to build, so all tests that need torch share it."""
    config = challenge.folder / "challenge.toml"
    rest = re.sub("(?m)^base_requirements.*", "", config.read_text())
    lines = json.dumps([TORCH, *_BESIDE_TORCH.split()])
    config.write_text(f"base_requirements = {lines}\nmodels.requirements = {lines}\n{rest}")
    return Challenge(challenge.folder)
