"""On the 76 real radiology images."""

import hashlib
import io
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from evaluator import encoders
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.scoring.copy_check import find_neighbours
from evaluator.scoring.outputs import Output, score_output
from tests.support.images import DINOV2, TASK, add_image_task, noise, output_of, png
from tests.support.needs import need
from tests.support.radiology import radiology_images
from tests.support.repos import write_folder
from tests.support.sources import load

FEATURES = f"""
metrics = ["fidelity_all", "fbd_all", "diversity_all", "ssim"]
encoder = "{DINOV2.partition("@")[0]}"
"""


def split_in_two(scoring_data, challenge, tmp_path, task):
    """Half are the references of two prompts. The other half are returned with them."""
    files = radiology_images(scoring_data)
    write_folder(tmp_path, {f"{name}.jpg": data for name, data in files.items()})
    rows = "".join(f"{position % 2},{name}\n" for position, name in enumerate(list(files)[::2]))
    (tmp_path / "real.csv").write_text(f"prompt,image\n{rows}")
    with (challenge.folder / "challenge.toml").open("a") as config:
        config.write(task.replace("images_per_prompt = 2", "images_per_prompt = 19"))
    load(challenge := Challenge(challenge.folder), tmp_path / "real.csv", task=2)
    images = [Image.open(io.BytesIO(data)).convert("RGB") for data in files.values()]
    return challenge, images[::2], images[1::2]


def run_of(challenge, images):
    test_sets, content = (
        challenge.test_sets(2),
        output_of([images[: len(images) // 2], images[len(images) // 2 :]], challenge.config.task(2).limits),
    )
    return challenge, test_sets, Output(test_sets[0].asked, content)


def neighbours_of(challenge, images):
    return find_neighbours(challenge, 2, run_of(challenge, images)[2].content)


def recompressed(image, quality):
    return Image.open(io.BytesIO(png(image, format="JPEG", quality=quality)))


@pytest.mark.slow
@pytest.mark.heavy
def test_held_out_real_images_beat_blurred_ones_which_beat_noise(scoring_data, challenge, tmp_path):
    need(encoders.has_vision(), "the vision extra is not installed")
    task = TASK.replace('metrics = ["ssim"]', FEATURES)
    challenge, _, held_out = split_in_two(scoring_data, challenge, tmp_path, task)
    assert len(list(challenge.folder.glob("data/features/*.npz"))) == 1
    assert challenge.test_sets(2)[0].encoder == DINOV2
    blurred = [image.filter(ImageFilter.GaussianBlur(image.width / 60)) for image in held_out]
    real, soft, noisy = (
        score_output(*run_of(challenge, images))[Split.PUBLIC].scores
        for images in (held_out, blurred, [noise(seed, (224, 224)) for seed in range(38)])
    )
    print(real, soft, noisy, sep="\n")
    assert real["fidelity_all"] > soft["fidelity_all"] > noisy["fidelity_all"]
    assert real["fbd_all"] < soft["fbd_all"] < noisy["fbd_all"]
    assert real["ssim"] > noisy["ssim"]


@pytest.mark.slow
def test_planted_copies_are_flagged_and_honest_images_are_not(scoring_data, challenge, tmp_path):
    challenge, references, held_out = split_in_two(scoring_data, challenge, tmp_path, TASK)
    honest = neighbours_of(challenge, held_out)
    print("honest", [one.similarity for one in honest[:6]], honest[0])
    disguises = {
        "half the size": lambda image: image.reduce(2),
        "a small square": lambda image: image.resize((128, 128)),
        "recompressed": lambda image: recompressed(image, 30),
        "all at once": lambda image: ImageOps.mirror(recompressed(image.resize((256, 256)), 50)),
    }
    for name, disguise in disguises.items():
        planted = neighbours_of(challenge, [disguise(image) for image in references])
        print(name, planted[-1].similarity)
        assert all(one.is_copy for one in planted), name
        assert len({one.source_name for one in planted}) == 38
    assert not any(one.is_copy for one in honest)


@pytest.mark.slow
@pytest.mark.heavy
def test_fid_comes_from_the_librarys_inception_and_only_with_the_standard_weights(
    challenge, tmp_path, monkeypatch
):
    """Seeded weights stand in for the standard ones. The library's Inception uses nothing of torchvision."""
    need(encoders.has_vision(), "the vision extra is not installed")
    import torch

    for name in ("", ".datasets", ".transforms", ".transforms.functional"):
        monkeypatch.setitem(
            sys.modules, f"torchvision{name}", MagicMock(CIFAR10=object, CIFAR100=object, STL10=object)
        )
    from torch_fidelity import FeatureExtractorInceptionV3
    from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric

    torch.manual_seed(0)
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, weights := tmp_path / "weights.pth")
        model = FeatureExtractorInceptionV3("seeded", ["2048"], weights)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(model.state_dict(), weights)
    monkeypatch.setenv("MEDVQA_INCEPTION_WEIGHTS", str(weights))
    challenge = add_image_task(challenge, TASK.replace('["ssim"]', '["ssim", "fid"]'))
    ours = [noise(seed, (64, 64)) for seed in range(10, 14)]
    run = run_of(challenge, ours)
    with pytest.raises(InputError, match="not the standard Inception"):
        score_output(*run)

    monkeypatch.setattr(encoders, "_STANDARD_INCEPTION", hashlib.sha256(weights.read_bytes()).hexdigest()[:8])
    fid = score_output(*run)[Split.PUBLIC].scores["fid"]
    encoders.load_encoder.cache_clear()
    statistics = (
        fid_features_to_statistics(model(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))[0])
        for images in (ours, [noise(seed) for seed in range(4)])
    )
    assert [fid] == pytest.approx(list(fid_statistics_to_metric(*statistics, False).values()), rel=1e-3)
