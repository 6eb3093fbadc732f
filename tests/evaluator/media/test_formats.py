"""Import keeps every value, and a script's plain `convert("RGB")` shows what the file shows."""

import io

import av
import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms, ImageOps

from evaluator.errors import InputError
from evaluator.media.formats import store_media
from evaluator.media.images import is_intact
from tests.support.images import png
from tests.support.media import imported

RAMP = np.tile(np.linspace(0, 1, 32), (8, 1))
DEPTHS = ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"]
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)


def tiff(data, **options):
    tifffile.imwrite(buffer := io.BytesIO(), data, **{"photometric": "minisblack"} | options)
    return buffer.getvalue()


@in_one_folder
@given(st.data(), st.integers(1, 3), st.sampled_from(["grey", "rgb", "planar", "channels"]), st.booleans())
@pytest.mark.parametrize("depth", DEPTHS)
def test_a_tiff_keeps_every_value(tmp_path, depth, data, pages, layout, is_described):
    stack = data.draw(arrays(depth, (pages, 2, 5, *([] if layout == "grey" else [3]))))
    options = {
        "byteorder": data.draw(st.sampled_from("<>")),
        "compression": data.draw(st.sampled_from([None, "lzw", "zlib"])),
        "photometric": "rgb" if layout in ("rgb", "planar") else "minisblack",
        "planarconfig": {"grey": None, "planar": "separate"}.get(layout, "contig"),
        "metadata": {} if is_described else None,
    }
    _, values = imported(
        tiff(np.moveaxis(stack, -1, 1) if layout == "planar" else stack, **options), tmp_path
    )
    wanted = np.moveaxis(stack, -1, 1).reshape(-1, 2, 5) if layout == "channels" else stack
    np.testing.assert_array_equal(values, wanted, strict=True)


@in_one_folder
@given(st.data(), st.sampled_from(["u1", "u2"]), st.sampled_from([(), (2,), (3,), (4,)]))
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.jpeg2k_encode])
def test_png_and_jpeg_2000_keep_every_value(tmp_path, encode, data, depth, channels):
    plane = data.draw(arrays(depth, (5, 6, *channels)))
    np.testing.assert_array_equal(imported(encode(plane), tmp_path)[1], [plane], strict=True)


@pytest.mark.parametrize(
    "content",
    [
        tiff(RAMP.astype("f4")),
        tiff(RAMP * 1e-6),
        tiff((RAMP * 2000 - 1000).astype("i2")),
        tiff((RAMP * 1e9).astype("u4")),
        tiff(((1 - RAMP) * 4095).astype("u2"), photometric="miniswhite"),
        tiff(np.fliplr(RAMP), extratags=[(274, "H", 1, 2)]),
        tiff((RAMP * 100).astype("u2").clip(0, 100), imagej=True, metadata={"min": 0, "max": 100}),
        tiff(
            np.rint(RAMP * 255).astype("u1")[:, ::-1],
            photometric="palette",
            colormap=[np.arange(255, -1, -1, "u2") * 257] * 3,
        ),
        imagecodecs.png_encode((RAMP * 4095).astype("u2")),
        imagecodecs.png_encode((RAMP * 400 + 32768).astype("u2")),
        imagecodecs.png_encode((np.dstack([RAMP] * 3) * 4095).astype("u2")),
        imagecodecs.jpeg2k_encode((RAMP * 2000 - 1000).astype("i2")),
        b"P5 32 8 4095\n" + (RAMP * 4095).astype(">u2").tobytes(),
        png(Image.fromarray((RAMP * 255).astype("u1")).convert("CMYK"), format="TIFF"),
    ],
    ids=range(14),
)
def test_a_ramp_is_shown_from_black_to_white(tmp_path, content):
    (shown,), _ = imported(content, tmp_path)
    assert np.abs(shown[..., 0] - RAMP * 255).max() < 4
    assert all(map(is_intact, tmp_path.iterdir()))


def test_a_fill_value_or_a_nan_does_not_flatten_the_rest(tmp_path):
    plane = np.tile(RAMP, (8, 1)).astype("f4")
    plane[0, :3] = -3e38, np.nan, np.inf
    (shown,), _ = imported(tiff(plane), tmp_path)
    assert np.abs(shown[1:, :, 0] - plane[1:] * 255).max() < 4


def test_pages_share_their_range_and_keep_their_order_and_previews_are_left_out(tmp_path):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        for value, side, is_preview in ((-100, 64, 0), (0, 32, 0), (7, 8, 1), (100, 64, 0)):
            file.write(np.full((side, side), value, "i2"), metadata=None, subfiletype=is_preview)
    assert [page.max() for page in imported(buffer.getvalue(), tmp_path)[0]] == [0, 128, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_viewers_turn_it(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    content = png(Image.fromarray(np.arange(18, dtype="u1").reshape(2, 3, 3)), exif=exif)
    assert np.array_equal(
        imported(content, tmp_path)[0][0], ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    )


def test_padding_and_an_unused_alpha_channel_hide_nothing(tmp_path):
    padded = np.vstack([RAMP, np.full((4, 32), -9999)])
    unused = np.dstack([RAMP * 255] * 3 + [RAMP * 0]).astype("u1")
    for content in (tiff(padded), png(Image.fromarray(unused))):
        assert np.abs(imported(content, tmp_path)[0][0][:8, :, 0] - RAMP * 255).max() < 4


def test_a_dark_drawing_on_nothing_is_shown_on_white(tmp_path):
    (drawing := Image.new("RGBA", (4, 1))).putpixel((0, 0), (0, 0, 0, 255))
    assert imported(png(drawing), tmp_path)[0][0][0, :, 0].tolist() == [0, 255, 255, 255]


def test_a_colour_profile_is_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    renamed = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    (shown,), (values,) = imported(png(Image.new("RGB", (1, 1), "red"), icc_profile=renamed), tmp_path)
    assert (shown[0, 0].argmax(), values[0, 0].tolist()) == (2, [255, 0, 0])


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "mp4", "avi", "matroska"])
def test_an_animation_or_a_video_becomes_its_frames(tmp_path, kind):
    frames, buffer = [Image.new("RGB", (32, 16), (shade,) * 3) for shade in (0, 200, 100)], io.BytesIO()
    if kind.isupper():
        frames[0].save(buffer, kind, save_all=True, append_images=frames[1:])
    else:
        with av.open(buffer, "w", format=kind) as video:
            video.metadata["title"] = "canary"
            stream = video.add_stream("mpeg4", rate=5, width=32, height=16)
            for frame in (*map(av.VideoFrame.from_image, frames), None):
                video.mux(stream.encode(frame))
    assert [page.mean() for page in imported(buffer.getvalue(), tmp_path)[0]] == pytest.approx(
        [0, 200, 100], abs=4
    )
    assert not any(b"canary" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7", "not PNG, JPEG, .* DICOM"),
        (b"NRRD0004\n", "not PNG"),
        (b"#EXTM3U\n#EXTINF:1,\nother.ts\n", "not PNG"),
        (b"", "not PNG"),
        (tiff(RAMP.astype("c8")), "complex"),
        (tiff(np.stack([RAMP] * 5))[:5000], "unreadable"),
        (tiff(np.stack([RAMP] * 5), metadata=None)[:-300], "unreadable"),
        (b"\0\0\0\x18ftypmp42 cut short", "unreadable"),
    ],
    ids=range(8),
)
def test_anything_else_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        store_media(content, tmp_path)


def test_a_videos_thumbnail_is_no_second_track(tmp_path):
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as video:
        film = video.add_stream("mpeg4", rate=5, width=32, height=16)
        cover = video.add_stream("mjpeg", rate=5, width=16, height=16, pix_fmt="yuvj420p")
        for stream, count in ((film, 3), (cover, 1)):
            frames = [av.VideoFrame.from_image(Image.new("RGB", (stream.width, 16))) for _ in range(count)]
            for frame in (*frames, None):
                video.mux(stream.encode(frame))
    assert [page.shape for page in imported(buffer.getvalue(), tmp_path)[0]] == [(16, 32, 3)] * 3


@pytest.mark.parametrize("codes", [(1, 1), (1, 0), (0, 4)])
def test_a_volume_keeps_both_its_transforms(tmp_path, codes):
    square, sheared = np.diag([2.0, 2, 3, 1]), np.diag([2.0, 2, 3, 1])
    sheared[1, 2] = 0.5
    volume = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.int16), None)
    volume.set_qform(square, codes[0])
    volume.set_sform(sheared, codes[1])
    volume.to_filename(tmp_path / "a.nii")
    source, stored = (
        nibabel.load(tmp_path / name) for name in ("a.nii", *store_media(tmp_path / "a.nii", tmp_path))
    )
    for transform in ("get_qform", "get_sform"):
        np.testing.assert_equal(
            getattr(stored, transform)(coded=True), getattr(source, transform)(coded=True)
        )
