"""How each kind of stored file changes, and an organizer's own variants."""

import io

import av
import nibabel
import numpy as np
import pytest
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_hidden
from evaluator.errors import InputError
from evaluator.media.formats import store_media
from evaluator.perturbing.examples import examples_sheet
from evaluator.perturbing.files import changed_file
from evaluator.perturbing.names import PERTURBATIONS
from evaluator.running.trial import read_rows
from evaluator.scoring.readiness import check_challenge
from portal.backup.challenge import challenge_files, gather_for_runners
from tests.support.deeptumor import deeptumor_folder
from tests.support.sources import from_preset, load, stand_in


def blobs():
    """In Hounsfield units, with a bright square in its upper left corner."""
    rows, columns = np.mgrid[:64, :80]
    values = 300 * np.sin(rows / 5) * np.cos(columns / 7) - 200
    values[1:9, 1:9] = 900
    return values.astype(np.int16)


def changed(path, name, seed=7):
    return changed_file(path, f"{name}-{seed}-v1")


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_exact_values_and_volumes_change_with_their_picture_and_keep_their_form(tmp_path, name):
    values = blobs()
    np.save(tmp_path / "values.npy", values)
    Image.fromarray(((values + 500) / 1400 * 255).astype(np.uint8)).save(tmp_path / "picture.png")
    volume = nibabel.Nifti1Image(np.dstack([values] * 3), np.diag([0.7, 0.7, 5, 1]))
    volume.header.set_slope_inter(2, -1000)
    nibabel.save(volume, tmp_path / "volume.nii.gz")
    picture = np.asarray(Image.open(io.BytesIO(changed(tmp_path / "picture.png", name))))
    exact = np.load(io.BytesIO(changed(tmp_path / "values.npy", name)))
    (tmp_path / "new.nii.gz").write_bytes(changed(tmp_path / "volume.nii.gz", name))
    new = nibabel.load(tmp_path / "new.nii.gz")
    assert exact.dtype == values.dtype and not np.array_equal(exact, values) and exact.shape == picture.shape
    assert np.corrcoef(exact.ravel(), picture.ravel())[0, 1] > 0.97
    assert np.array_equal(new.get_fdata(), np.dstack([exact] * 3) * 2.0 - 1000)
    assert new.header.get_zooms() == pytest.approx((0.7, 0.7, 5))
    # Nothing is mirrored or cut off.
    bright = np.argwhere(exact > 550)
    assert len(bright) > 40 and bright.mean(axis=0).max() < 16
    assert changed(tmp_path / "picture.png", name) == changed(tmp_path / "picture.png", name)


def test_noise_changes_a_scan_that_is_nearly_all_background(tmp_path):
    values = np.zeros((100, 100), np.int16)
    values[50:54, 50:54] = 1000
    np.save(tmp_path / "values.npy", values)
    assert np.load(io.BytesIO(changed(tmp_path / "values.npy", "noise"))).std() > 1.2 * values.std()


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_no_hue_changes_and_even_a_flat_picture_gets_other_pixels(tmp_path, name):
    for colour in ((128, 128, 128), (170, 90, 80)):
        image = Image.new("RGB", (32, 32), colour)
        image.save(tmp_path / "flat.png")
        new = Image.open(io.BytesIO(changed(tmp_path / "flat.png", name)))
        assert new.tobytes() != image.tobytes()
    hues = [np.median(np.asarray(own.convert("HSV"))[..., 0]) for own in (image, new)]
    assert abs(hues[0] - hues[1]) <= 4


def test_a_video_changes_with_its_frames_and_an_agent_with_no_image_gets_no_changed_rows(tmp_path):
    challenge = from_preset(tmp_path / "c", "deeptumorvqa", "tool_steps = 4", 'perturbations = ["turn"]')
    load(challenge, deeptumor_folder(tmp_path / "source", cases=4), "sample=1,public=3")
    challenge = Challenge(challenge.folder)
    folder = plan_hidden(challenge, challenge.test_sets(11), tmp_path).shards[-1].lay_out()
    row = read_rows(folder)[0]
    with av.open(str(folder / row["video_name"])) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    pictures = [np.asarray(Image.open(folder / name).convert("RGB")) for name in row["file_names"]]
    assert frames[0].shape[0] > 16 and np.abs(np.array(frames, float) - pictures).max() <= 4
    assert challenge.test_sets(13)[0].changed_rows == []


def test_an_organizers_own_variants_take_the_same_role(tmp_path):
    table = "image,question,answer,Blurred\n"
    for number in range(12):
        stand_in(tmp_path / f"{number}.png")
        stand_in(tmp_path / f"soft/{number}b.png")
        table += f"{number}.png,Is it?,yes,{f'soft/{number}b.png' if number != 5 else ''}\n"
    (tmp_path / "rows.csv").write_text(table)
    challenge = from_preset(tmp_path / "c", "custom", "number = 1", 'number = 1\nperturbations = ["blurred"]')
    load(challenge, tmp_path / "rows.csv", "sample=1,public=11")
    check_challenge(challenge)
    (test_set,) = challenge.test_sets(1)
    expected = {
        store_media(tmp_path / f"soft/{item.key}b.png", tmp_path / "m")[0]
        for item in test_set.items
        if item.key != "5"
    }
    scored, apart = plan_hidden(challenge, [test_set], tmp_path / "inputs").shards
    assert set(apart.manifest.files.values()) == expected and "soft" not in scored.manifest.metadata
    assert {f"data/media/{name}" for name in expected} <= challenge_files(challenge).keys()
    gather_for_runners(challenge)
    assert {path.name for path in challenge.folder.glob("data/for-runners/*-variants/*")} == expected
    assert Image.open(io.BytesIO(examples_sheet(challenge, challenge.config.task(1)))).width == 6 * 326

    (tmp_path / "soft/3b.png").unlink()
    with pytest.raises(InputError, match=r"soft/3b\.png: not found"):
        load(challenge, tmp_path / "rows.csv", "sample=1,public=11")
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text().replace('"blurred"', '"jpg"'))
    with pytest.raises(InputError, match="'jpg' of task 1 is not one of jpeg, noise"):
        check_challenge(Challenge(challenge.folder))
