import io
import os
import zipfile

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from evaluator.errors import Failed
from evaluator.kinds import KINDS
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import Limits
from tests.support.images import noise, png
from tests.support.repos import write_folder

LIMITS = Limits(images_per_prompt=2, image_pixels=10_000)
FIRST, SECOND = "prompt0001_img0001.png", "prompt0001_img0002.png"
GOOD = png(noise(0))


def collect(work, files, folder="generated_images_2030"):
    write_folder(work / folder, files)
    return zipfile.ZipFile(KINDS["images"].collect(work, task=2, rows=1, limits=LIMITS, decoder=Decoder()))


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("L", (16, 16), 100), (100, 100, 100)),
        (Image.fromarray(np.full((16, 16), 100 * 16, np.uint16)), (100, 100, 100)),
        (Image.fromarray(np.full((16, 16), 100 * 257, np.uint16)), (100, 100, 100)),
        (Image.new("RGBA", (16, 16), (200, 100, 0, 255)), (200, 100, 0)),
        (Image.new("RGBA", (16, 16), (200, 100, 0, 0)), (0, 0, 0)),
        (Image.new("RGB", (16, 16), (255, 0, 0)).convert("P"), (255, 0, 0)),
    ],
)
def test_any_mode_is_read_as_it_looks_and_its_text_is_dropped(tmp_path, image, colour):
    (info := PngImagePlugin.PngInfo()).add_text("team", "CANARY")
    content = collect(tmp_path, {FIRST: png(image, pnginfo=info), SECOND: GOOD, "notes.txt": ""}).read(FIRST)
    assert Image.open(io.BytesIO(content)).getpixel((3, 3)) == colour
    assert b"CANARY" not in content


@pytest.mark.parametrize(
    ("files", "reason", "words"),
    [
        ({}, "output_invalid", f"Missing: '{SECOND}'"),
        ({"prompt0000_img0002.png": GOOD}, "output_invalid", "Not expected: 'prompt0000_img0002.png'"),
        ({SECOND: GOOD[:200]}, "output_invalid", f"{SECOND} is damaged"),
        ({SECOND: png(noise(0), format="TIFF")}, "output_invalid", f"{SECOND} is damaged, or is not a PNG"),
        ({SECOND: png(Image.new("1", (20_000, 9_000)))}, "output_too_large", f"{SECOND} is 20,000 by 9,000"),
        ({SECOND: png(noise(0, (500, 16)))}, "output_invalid", "at most 8 times"),
    ],
)
def test_a_bad_image_is_refused_by_name(tmp_path, files, reason, words):
    with pytest.raises(Failed, match=words) as refusal:
        collect(tmp_path, {FIRST: GOOD} | files)
    assert refusal.value.failure.reason == reason


def test_links_to_real_images_are_not_followed(tmp_path):
    real = write_folder(tmp_path / "real", {FIRST: GOOD, SECOND: GOOD})
    (work := tmp_path / "work").mkdir()
    (work / "generated_images").symlink_to(real)
    with pytest.raises(Failed, match="must make a folder"):
        collect(work, {})
    write_folder(work / "generated_images_2030", {FIRST: GOOD})
    (work / "generated_images_2030" / SECOND).symlink_to(real / SECOND)
    with pytest.raises(Failed, match="not a link"):
        collect(work, {})


def test_an_earlier_runs_folder_in_the_repo_is_passed_over(tmp_path):
    os.utime(write_folder(tmp_path / "generated_images_old", {FIRST: b""}), (0, 0))
    assert collect(tmp_path, {FIRST: GOOD, SECOND: GOOD}).namelist() == [FIRST, SECOND]
