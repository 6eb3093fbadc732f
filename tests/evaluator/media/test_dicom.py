from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_modality_lut, pixel_array

from evaluator.errors import InputError
from tests.support.media import imported
from tests.support.sources import from_preset, load

SAMPLES = Path(pydicom.__file__).with_name("data") / "test_files"
STORED = np.array([[0, 864, 1064, 1264, 4095]] * 4, np.uint16)


def scan(path, pixels=STORED, photometric="MONOCHROME2", **tags):
    data = Dataset()
    data.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    data.update(
        {"SOPClassUID": uid.CTImageStorage, "PatientName": "canary", "SeriesInstanceUID": "1.2"} | tags
    )
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def group(**tags):
    (data := Dataset()).update(tags)
    return [data]


WINDOW, RESCALE = (
    {"WindowCenter": [40, 0], "WindowWidth": [400, 9]},
    {"RescaleSlope": 1, "RescaleIntercept": -1024},
)
SHARED = group(FrameVOILUTSequence=group(**WINDOW), PixelValueTransformationSequence=group(**RESCALE))


@pytest.mark.parametrize(
    ("tags", "shades"),
    [
        (WINDOW | RESCALE, [0, 0, 128, 255, 255]),
        (WINDOW | RESCALE | {"photometric": "MONOCHROME1"}, [255, 255, 127, 0, 0]),
        (WINDOW | RESCALE | {"VOILUTFunction": "SIGMOID"}, [0, 30, 128, 225, 255]),
        ({"SharedFunctionalGroupsSequence": SHARED}, [0, 0, 128, 255, 255]),
        (RESCALE, [0, 54, 66, 79, 255]),
        (RESCALE | {"WindowCenter": 9000, "WindowWidth": 10}, [0, 54, 66, 79, 255]),
    ],
)
def test_a_slice_is_rescaled_and_windowed_and_loses_its_tags(tmp_path, tags, shades):
    (shown,), (values,) = imported(scan(tmp_path / "a/IM0001", **tags), media := tmp_path / "media")
    assert (shown[0, :, 0].tolist(), values[0].tolist()) == (shades, [-1024, -160, 40, 240, 3071])
    assert not any(b"canary" in path.read_bytes() for path in media.iterdir())


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda plane: imagecodecs.jpeg8_encode(plane, lossless=True, bitspersample=16)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k")),
    ],
)
@pytest.mark.parametrize("depth", ["u2", "i2"])
def test_a_compressed_slice_keeps_its_values(tmp_path, syntax, encode, depth):
    plane = np.tile(STORED.astype(int) - 1000 * (depth == "i2"), (4, 4)).astype(depth)
    data = pydicom.dcmread(scan(path := tmp_path / "a.dcm", plane))
    data.PixelData = encapsulate(
        [bytes(encode(plane if syntax == uid.JPEG2000Lossless else plane.view("u2")))]
    )
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path)
    np.testing.assert_array_equal(imported(path, tmp_path)[1], [plane])


def test_a_series_is_ordered_by_position_and_else_by_number(tmp_path):
    for name, number, height in (("a", 1, 5.0), ("b", 3, -10.0), ("c", 2, 2.5)):
        place = {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        scan(tmp_path / "placed" / name, STORED + number, InstanceNumber=number, **place)
        scan(tmp_path / "numbered" / name, STORED + number, InstanceNumber=number)
    (tmp_path / "placed/notes.txt").write_text("glioma")
    orders = [
        [plane.min() for plane in imported(tmp_path / name, tmp_path)[1]] for name in ("placed", "numbered")
    ]
    assert orders == [[3, 2, 1], [1, 2, 3]]
    scan(tmp_path / "placed/mask.dcm", SeriesInstanceUID="1.3")
    with pytest.raises(InputError, match="2 DICOM series"):
        imported(tmp_path / "placed", tmp_path)
    (tmp_path / "numbered/b").write_bytes((tmp_path / "numbered/b").read_bytes()[:420])
    with pytest.raises(InputError, match="its file b is damaged"):
        imported(tmp_path / "numbered", tmp_path)


def test_oblong_pixels_are_shown_as_such(tmp_path):
    (shown,), (values,) = imported(scan(tmp_path / "a.dcm", PixelSpacing=[2, 1]), tmp_path)
    assert (shown.shape, values.shape) == ((8, 5, 3), (4, 5))


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_samples_have_the_values_that_it_reads_or_are_refused(tmp_path):
    compared, refused = 0, {}
    for path in sorted(SAMPLES.glob("*.dcm")):
        try:
            theirs = pixel_array(data := pydicom.dcmread(path, force=True))
        except Exception:
            theirs = None
        try:
            _, ours = imported(path, tmp_path)
        except InputError as error:
            refused[path.name] = str(error)
            assert theirs is None, refused
            continue
        if theirs is not None and data.PhotometricInterpretation != "PALETTE COLOR":
            theirs = apply_modality_lut(theirs, data) * data.get("DoseGridScaling", 1)
            assert np.abs(np.reshape(ours, theirs.shape) - theirs).max() < 1e-6, path.name
            compared += 1
    assert compared > 40 and "without an image" in refused["rtplan.dcm"]


def stack(folder, slices):
    """Each slice is a height, with further tags. They are numbered as listed, and known by their values."""
    for number, (height, tags) in enumerate(slices, start=1):
        place = {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        scan(folder / "series" / str(number), STORED + number, InstanceNumber=number, **(place | tags))
    return [plane.min() for plane in imported(folder / "series", folder)[1]]


def test_a_localizer_comes_after_the_slices_and_does_not_disorder_them(tmp_path):
    localizer = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
    assert stack(tmp_path, [(0, localizer), (1, {}), (3, {}), (2, {}), (4, {})]) == [2, 4, 3, 5, 1]


@pytest.mark.parametrize("tag", ["", "AcquisitionNumber", "TemporalPositionIdentifier", "EchoNumbers"])
def test_each_phase_of_a_series_stays_whole(tmp_path, tag):
    slices = [(height, {tag: phase} if tag else {}) for height in (5, 0, 10) for phase in (1, 2)]
    assert stack(tmp_path, slices) == [3, 1, 5, 4, 2, 6]


def test_slabs_of_one_pass_are_merged_by_position(tmp_path):
    slices = [(height, {"AcquisitionNumber": 1 + height % 2}) for height in (0, 2, 1, 3)]
    assert stack(tmp_path, slices) == [1, 3, 2, 4]


def test_an_enhanced_files_table_is_applied(tmp_path):
    table = group(LUTDescriptor=[4, 0, 8])
    table[0].add_new("LUTData", "US", [255, 10, 200, 0])
    shared = group(FrameVOILUTSequence=group(VOILUTSequence=table))
    path = scan(
        tmp_path / "a.dcm", np.array([[0, 1, 2, 3]] * 2, np.uint16), SharedFunctionalGroupsSequence=shared
    )
    assert imported(path, tmp_path)[0][0][0, :, 0].tolist() == [255, 10, 200, 0]


def test_text_in_the_pixels_is_announced_at_every_import(tmp_path):
    scan(tmp_path / "marked.dcm", BurnedInAnnotation="YES")
    scan(tmp_path / "series/1", STORED + 1, BurnedInAnnotation="YES")
    scan(tmp_path / "clean.dcm", STORED + 2, BurnedInAnnotation="NO")
    rows = "".join(f"{name},Is it?,yes\n" for name in ("marked.dcm", "series", "clean.dcm"))
    (tmp_path / "rows.csv").write_text(f"image,question,answer\n{rows}")
    challenge = from_preset(tmp_path / "challenge")
    for _ in range(2):
        notes = " ".join(load(challenge, tmp_path / "rows.csv").notes)
        assert "2 DICOM images are marked BurnedInAnnotation: marked.dcm, series" in notes
