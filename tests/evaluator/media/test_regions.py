"""Boxes and masks as people and models give them."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from evaluator.benchmarks.runs import read_both
from evaluator.errors import Failed
from evaluator.media.regions import pack, unpack
from evaluator.scoring.scores import score
from tests.support.populations import task_with

TASK = task_with(kind="explained", metrics=["dice"], rank_by="dice")
TURNED = Image.Exif()
TURNED[0x0112] = 6


def dice(folder, theirs, ours):
    (folder / "references.csv").write_text(f'id,image,question,answer,box\n1,a.jpg,What?,polyp,"{theirs}"\n')
    run = {"id": 1, "answer": "polyp", "explanation": "", "evidence": [{"type": "box", "data": ours}]}
    (folder / "run.jsonl").write_text(json.dumps(run))
    return score(TASK, *read_both(TASK, folder / "references.csv", folder / "run.jsonl", [])).scores["dice"]


def reopened(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return Image.open(buffer)


def inside(mask):
    return np.asarray(unpack(pack(mask, "mask"))[1])[..., 0] > 0


def test_a_box_in_shares_is_scaled_to_the_image_or_refused_without_one(tmp_path):
    with pytest.raises(Failed, match="in pixels, not in shares"):
        dice(tmp_path, [40, 10, 80, 40], [0.2, 0.1, 0.4, 0.4])
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    assert dice(tmp_path, [40, 10, 80, 40], [0.2, 0.1, 0.4, 0.4]) == 1


def test_boxes_and_masks_lie_on_the_upright_photo(tmp_path):
    Image.new("RGB", (120, 40)).save(tmp_path / "a.jpg", exif=TURNED)
    assert dice(tmp_path, [0, 60, 20, 100], [0, 80, 20, 120]) == 0.5
    (mask := Image.new("L", (120, 40))).paste(255, (0, 0, 30, 40))
    upright = inside(reopened(mask, "PNG", exif=TURNED))
    assert upright.shape == (120, 40) and upright[:30].all() and not upright[30:].any()


@pytest.mark.parametrize("is_converted", [False, True], ids=["JPEG", "once a JPEG"])
def test_a_masks_compression_marks_nothing(is_converted):
    rows, columns = np.ogrid[:96, :96]
    disc = (rows - 45) ** 2 + (columns - 50) ** 2 < 700
    mask = reopened(Image.fromarray(disc.astype(np.uint8) * 255), "JPEG", quality=98)
    assert np.array_equal(inside(reopened(mask, "PNG") if is_converted else mask), disc)


def test_a_mask_of_classes_keeps_its_low_numbers():
    classes = np.array([[0, 1, 2, 255]], np.uint8)
    assert inside(reopened(Image.fromarray(classes), "PNG")).tolist() == [[False, True, True, True]]
