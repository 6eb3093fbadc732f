"""The everyday formats, which Pillow reads."""

import io
from contextlib import suppress
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import Image, ImageCms, ImageSequence
from PIL.ExifTags import Base

from evaluator.media.pages import Page, check_size, oriented, plain_pages

_FORMATS = ["PNG", "JPEG", "JPEG2000", "BMP", "GIF", "WEBP", "PPM", "TIFF"]
_PNG_DEPTH_AT = 24


def read_picture(file: IO[bytes]) -> list[Page]:
    content = file.read()
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        # A camera's further pictures are previews and gain maps.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_size(frames, image.height, image.width, len(image.getbands()))
        deep = _deep_values(image, content)
        if deep is not None:
            if frames > 1:
                raise ValueError("it is an animation with 16 bits. Save it as TIFF")
            return [oriented(page, _orientation(image)) for page in plain_pages([deep])]
        return [
            page_of(frame) for frame, _ in zip(ImageSequence.Iterator(image), range(frames), strict=False)
        ]


def page_of(image: Image.Image) -> Page:
    image.load()
    if image.mode.startswith(("I", "F")):
        return oriented(plain_pages([np.asarray(image)])[0], _orientation(image))
    plain = image
    if image.mode not in ("L", "LA", "RGB", "RGBA") or "transparency" in image.info:
        plain = image.convert("RGBA" if image.has_transparency_data else "RGB")
    values = np.asarray(plain)
    if plain.has_transparency_data and values[..., -1].min() < 255:
        (page,) = plain_pages([values])
    else:
        page = Page(values, in_srgb(image, image.info.get("icc_profile")) or plain.copy())
    return oriented(page, _orientation(image))


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image | None:
    """None where that changes nothing. Viewers ignore a profile that they cannot read, and so do we."""
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        with suppress(ImageCms.PyCMSError, OSError):
            own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(own):
                return ImageCms.profileToProfile(image, own, ImageCms.createProfile("sRGB"), outputMode="RGB")
    return None


def _deep_values(image: Any, content: bytes) -> Any:
    """Where Pillow would drop bits or signs."""
    if image.format == "PNG" and content[_PNG_DEPTH_AT] == 16:
        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000" and (values := imagecodecs.jpeg2k_decode(content)).dtype != np.uint8:
        return values
    if image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode != "1":
        most = image.tile[0].args[-1]
        if most > 255 and image.mode != "I":
            raise ValueError("it is a colour PPM file with more than 8 bits. Save it as PNG or TIFF")
        if most > 255:
            return np.rint(np.asarray(image) * (most / 65535)).astype(np.uint16)
    return None


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF as it loads it.
    found = 1 if image.format == "TIFF" else image.getexif().get(Base.Orientation)
    return found if isinstance(found, int) else 1
