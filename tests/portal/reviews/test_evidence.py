"""What is drawn on a reviewer's image leaves the tissue's colours as they are."""

import numpy as np
import pytest
from PIL import Image

from evaluator.items import Evidence
from evaluator.media import regions

BLUE, SIZE = (20, 30, 200), (64, 64)
IMAGE = Image.new("RGB", SIZE, BLUE)


def square(kind, corners):
    picture = Image.new("L", SIZE)
    picture.paste(255, corners)
    return Evidence(kind, corners if kind == "box" else regions.pack(picture, kind))


def changed(evidence):
    return (np.asarray(regions.outlined(IMAGE, [evidence], SIZE)) != BLUE).any(axis=2)


@pytest.mark.parametrize("kind", ["mask", "box"])
def test_a_line_runs_round_what_is_marked_and_covers_none_of_it(kind):
    line = changed(square(kind, (20, 20, 40, 40)))
    assert not line[20:40, 20:40].any()
    assert line.sum() == line[18:42, 18:42].sum() == 24**2 - 20**2


@pytest.mark.parametrize("kind", ["mask", "box"])
def test_evidence_that_covers_the_whole_image_still_shows(kind):
    line = changed(square(kind, (0, 0, 64, 64)))
    assert line[0].all() and not line[2:-2, 2:-2].any()


def test_a_heatmap_is_a_picture_of_its_own():
    heatmap = square("heatmap", (20, 20, 40, 40))
    assert not changed(heatmap).any()
    (picture,) = regions.heatmaps_over_grey(IMAGE, [heatmap])
    (red, _, blue), cold = picture.getpixel((30, 30)), picture.getpixel((5, 5))
    assert red > blue + 80 and len(set(cold)) == 1
