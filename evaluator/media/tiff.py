"""TIFF files of any depth, with their pages, slices and channels."""

from collections.abc import Iterator
from itertools import groupby
from typing import IO, Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile

from evaluator.media.pages import Page, Window, check_size, is_opacity, oriented, plain_pages
from evaluator.media.pictures import in_srgb, read_picture

# A slide's label often names the patient.
_NOT_THE_IMAGE = ("thumbnail", "label", "macro", "overview")
_ALPHA = (1, 2)


def read_tiff(file: IO[bytes]) -> list[Page]:
    with TiffFile(file) as tiff:
        parts = _parts(tiff)
        if any(_is_for_pillow(part.keyframe) for part in parts):
            file.seek(0)
            return read_picture(file)
        count, planes = 0, []
        for part in parts:
            first = part.keyframe
            count += part.size // (first.imagelength * first.imagewidth * first.samplesperpixel)
            check_size(
                count, first.imagelength, first.imagewidth, first.samplesperpixel * part.dtype.itemsize
            )
            planes += [(first, plane) for plane in _planes(first, part.asarray())]
        pages = []
        for _, run in groupby(planes, key=lambda pair: _look(pair[0])):
            frames, values = zip(*run, strict=True)
            is_inverted = frames[0].photometric == PHOTOMETRIC.MINISWHITE
            own = plain_pages(values, _window(tiff, frames[0]), is_inverted=is_inverted)
            pages += [_as_tagged(page, frame) for page, frame in zip(own, frames, strict=True)]
        return pages


def _parts(tiff: Any) -> list[Any]:
    """Without previews. Left to guess, tifffile sorts pages by their size and takes small ones for levels."""
    is_guessed = all(series.kind in ("generic", "uniform") for series in tiff.series)
    every = (
        [page.aspage() for page in tiff.pages]
        if is_guessed
        else [series for series in tiff.series if series.name.lower() not in _NOT_THE_IMAGE]
    )
    return [part for part in every if not (part.keyframe.is_reduced or part.keyframe.is_mask)] or every


def _is_for_pillow(frame: Any) -> bool:
    is_decoded_to_rgb = frame.photometric == PHOTOMETRIC.YCBCR and frame.compression == 7
    if frame.photometric <= PHOTOMETRIC.PALETTE or is_decoded_to_rgb:
        return False
    if frame.bitspersample != 8:
        raise ValueError("it has more than 8 bits, and is neither grey nor RGB")
    return True


def _planes(frame: Any, data: Any) -> Iterator[Any]:
    if data.dtype.kind not in "buif":
        raise ValueError(f"its values are of the type {data.dtype}")
    separate, _, height, width, together = frame.shaped
    stack = np.moveaxis(data.reshape(-1, *frame.shaped), 1, -1)
    colours = 3 if frame.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
    has_alpha = len(frame.extrasamples) == 1 and frame.extrasamples[0] in _ALPHA
    last = stack.reshape(-1, separate * together)[:, -1]
    shown = colours + (has_alpha and (is_opacity(last) or not last.any()))
    for plane in stack.reshape(-1, height, width, separate * together):
        plane = plane.view(np.uint8) if plane.dtype == bool else plane
        if frame.photometric == PHOTOMETRIC.PALETTE:
            palette = frame.colormap.T
            yield (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[plane[..., 0]]
            continue
        yield plane[..., 0] if shown == 1 else plane[..., :shown]
        # Further channels, as of fluorescence, are pages of their own.
        yield from np.moveaxis(plane[..., shown:], -1, 0)


def _look(frame: Any) -> tuple[int, int, int]:
    return frame.photometric, frame.bitspersample, frame.sampleformat


def _window(tiff: Any, frame: Any) -> Window | None:
    if frame.photometric == PHOTOMETRIC.PALETTE:
        return None
    if frame.bitspersample < 8:
        return 0, 2**frame.bitspersample - 1
    saved = tiff.imagej_metadata or {}
    # With several channels, ImageJ's range is that of the one last looked at.
    if saved.get("channels", 1) == 1 and saved.get("min", 0) < saved.get("max", -np.inf):
        return saved.get("min", 0), saved["max"]
    return None


def _as_tagged(page: Page, frame: Any) -> Page:
    page = page._replace(shown=in_srgb(page.shown, frame.iccprofile) or page.shown)
    return oriented(page, int(frame.tags.valueof("Orientation", 1)))
