import io

import numpy as np
import pytest
from PIL import Image

from evaluator.audit.findings import audit
from evaluator.demo.scans import draw_scan
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from tests.support.radiology import radiology_images


def recompressed(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


DISGUISES = {
    "the same": lambda image: image,
    "half the size": lambda image: image.reduce(2),
    "squared": lambda image: image.resize((224, 224), Image.Resampling.BILINEAR),
    "enlarged": lambda image: image.resize((image.width * 3 // 2, image.height * 3 // 2)),
    "recompressed": lambda image: recompressed(image, 40),
    "both": lambda image: recompressed(image.resize((image.width * 2 // 3, image.height * 2 // 3)), 70),
}


def copies_among(challenge, splits):
    for split, images in splits.items():
        items = [
            Item(
                f"{split}{name}",
                name,
                split,
                {"question": "Is it?"},
                ("yes",),
                media=(store_image(image, challenge.media),),
            )
            for name, image in images.items()
        ]
        challenge.write_split(1, split, items)
    found = audit(challenge, [one.id for one in challenge.test_sets(1)]).near_copies
    return {(one.image, one.other_image) for one in found}


@pytest.mark.slow
def test_resized_and_recompressed_copies_of_real_images_are_found_and_no_other(scoring_data, challenge):
    images = [Image.open(io.BytesIO(data)).convert("RGB") for data in radiology_images(scoring_data).values()]
    names = list(DISGUISES) * 6
    train = {str(n): image for n, image in enumerate(images[:36])}
    public = {f"{n} {name}": DISGUISES[name](images[n]) for n, name in enumerate(names)}
    private = {str(n): image for n, image in enumerate(images) if n >= 36}
    found = copies_among(challenge, {Split.TRAIN: train, Split.PUBLIC: public, Split.PRIVATE: private})
    assert found == {(f"{n} {name}", str(n)) for n, name in enumerate(names)}


def test_scans_that_look_alike_are_not_copies(challenge):
    random = np.random.default_rng(0)
    public, private = ({f"{kind}{n}": draw_scan(random)[0] for n in range(120)} for kind in "ab")
    private |= {f"copy{n}": DISGUISES[name](public[f"a{n}"]) for n, name in enumerate(DISGUISES)}
    found = copies_among(challenge, {Split.PUBLIC: public, Split.PRIVATE: private})
    assert found == {(f"copy{n}", f"a{n}") for n in range(len(DISGUISES))}
