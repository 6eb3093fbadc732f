"""DICOM files and series, as a viewer shows them (PS3.3, C.11). Nothing but the pixels is kept."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.misc import is_dicom
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, pixel_array

from evaluator.media import dicom_codecs
from evaluator.media.pages import (
    Page,
    Window,
    check_size,
    from_shades,
    natural_window,
    rendered,
    with_square_pixels,
)

SUFFIXES = (".dcm", ".dicom", ".ima")
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
dicom_codecs.register()
# It warns of each tag that breaks the standard, with the tag's text.
warnings.filterwarnings("ignore", module=r"pydicom\.")


class _Frame(NamedTuple):
    file: Any
    number: int
    values: Any


def read_dicom(file: IO[bytes]) -> list[Page]:
    data = dcmread(file, force=True)
    if not _has_pixels(data):
        raise ValueError("it is a DICOM file without an image")
    return _pages([data])


def files_of_series(folder: Path) -> list[Path]:
    """Other files, such as masks and notes, stay behind."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    found = [path for path in files if path.suffix.lower() in SUFFIXES or is_dicom(path)]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))


def read_series(folder: Path) -> list[Page]:
    slices = []
    for path in files_of_series(folder):
        data = dcmread(path, force=True)
        if _has_pixels(data):
            slices.append(data)
        # Reports and outlines have no rows, but a slice that was cut short may have none either.
        elif "Rows" in data or "Image" in getattr(
            data.file_meta.get("MediaStorageSOPClassUID"), "name", "Image"
        ):
            raise ValueError(f"its file {path.name} is damaged")
    if not slices:
        raise ValueError("it is a folder without DICOM images. List other images by their names")
    series = len({data.get("SeriesInstanceUID") for data in slices})
    if series > 1:
        raise ValueError(f"it holds {series} DICOM series. List a folder for each")
    return _pages(slices)


def has_burned_in_text(file: IO[bytes]) -> bool:
    """Whether its maker says that the pixels show text which identifies the patient."""
    header = dcmread(file, force=True, stop_before_pixels=True, specific_tags=["BurnedInAnnotation"])
    return str(header.get("BurnedInAnnotation", "")).strip().upper() == "YES"


def _has_pixels(data: Any) -> bool:
    return "Rows" in data and any(name in data for name in _PIXELS)


def _pages(files: Sequence[Any]) -> list[Page]:
    count = sum(int(data.get("NumberOfFrames") or 1) for data in files)
    for data in files:
        check_size(count, data.Rows, data.Columns, data.get("SamplesPerPixel", 1) * data.BitsAllocated // 8)
    frames = _in_order([frame for data in files for frame in _frames(data)])
    window = natural_window([_without_padding(frame) for frame in frames])
    shown = [_as_tagged(frame) or _plain(frame, window) for frame in frames]
    # A window that was left over from other values can miss them all.
    if all(np.ptp(np.asarray(image)) == 0 for image in shown) and any(np.ptp(f.values) for f in frames):
        shown = [_plain(frame, window) for frame in frames]
    return [
        with_square_pixels(Page(frame.values, image), _aspect(frame))
        for frame, image in zip(frames, shown, strict=True)
    ]


def _frames(data: Any) -> Iterator[_Frame]:
    if "TransferSyntaxUID" not in data.file_meta:
        known = {(True, True): uid.ImplicitVRLittleEndian, (False, True): uid.ExplicitVRLittleEndian}
        data.file_meta.TransferSyntaxUID = known.get(data.original_encoding, uid.ExplicitVRBigEndian)
    plugin = dicom_codecs.NAME if dicom_codecs.is_available(data.file_meta.TransferSyntaxUID) else ""
    stored = pixel_array(data, decoding_plugin=plugin)
    shape = (data.Rows, data.Columns, *([3] if data.get("SamplesPerPixel") == 3 else []))
    for number, plane in enumerate(stored.reshape(-1, *shape)):
        frame = _Frame(data, number, plane)
        if data.PhotometricInterpretation == "PALETTE COLOR":
            yield frame._replace(values=apply_color_lut(plane, data)[..., :3])
        else:
            yield frame._replace(values=_rescaled(frame, plane) if plane.ndim == 2 else plane)


def _tags(frame: _Frame, group: str) -> Any:
    """An enhanced file keeps them for each frame, or for all."""
    own = frame.file.get("PerFrameFunctionalGroupsSequence", [])[frame.number : frame.number + 1]
    places = (*own, *frame.file.get("SharedFunctionalGroupsSequence", []))
    return next((place.get(group)[0] for place in places if place.get(group)), frame.file)


def _rescaled(frame: _Frame, stored: Any) -> Any:
    tags = _tags(frame, "PixelValueTransformationSequence")
    if tags.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, tags)
    slope = _first(tags.get("RescaleSlope") or tags.get("DoseGridScaling") or 1)
    intercept = _first(tags.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return stored
    values = stored.astype(np.float64) * slope + intercept
    with np.errstate(all="ignore"):
        smaller = (values.astype(kind) for kind in (np.int16, np.int32, np.float32))
        return next((narrowed for narrowed in smaller if np.array_equal(narrowed, values)), values)


def _without_padding(frame: _Frame) -> Any:
    padding = frame.file.get("PixelPaddingValue")
    if not isinstance(padding, int):
        return frame.values
    return frame.values[frame.values != _rescaled(frame, np.array([padding]))[0]]


def _in_order(frames: list[_Frame]) -> list[_Frame]:
    """The largest stack of parallel slices comes first, so a localizer is last. Others go by their number."""
    frames.sort(key=lambda frame: _first(frame.file.get("InstanceNumber") or 0))
    stacks: list[tuple[Any, list[_Frame]]] = []
    unplaced = []
    for frame in frames:
        axes = _tags(frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
        if not axes or not _position(frame):
            unplaced.append(frame)
            continue
        axes = np.array(axes, float)
        parallel = [stack for own, stack in stacks if np.allclose(own, axes, atol=0.01)]
        if parallel:
            parallel[0].append(frame)
        else:
            stacks.append((axes, [frame]))
    # As in a sweep or a fan of projections, where few slices are parallel.
    if 2 * sum(len(stack) for _, stack in stacks if stack[1:]) <= len(frames):
        return frames
    stacks.sort(key=lambda stack: -len(stack[1]))
    return [*(frame for axes, stack in stacks for frame in _by_phase_and_depth(stack, axes)), *unplaced]


def _position(frame: _Frame) -> Any:
    return _tags(frame, "PlanePositionSequence").get("ImagePositionPatient")


def _by_phase_and_depth(frames: list[_Frame], axes: Any) -> list[_Frame]:
    """Where a stack was scanned several times, each pass stays whole."""
    normal = np.cross(*axes.reshape(2, 3))
    depths = (np.array(list(map(_position, frames)), float) @ normal).round(3).tolist()
    acquisitions = [_first(frame.file.get("AcquisitionNumber") or 0) for frame in frames]
    # Scanners also number the slabs of a single pass.
    if len(set(acquisitions)) > max(Counter(depths).values()):
        acquisitions = [0] * len(frames)
    seen: Counter[tuple[float, ...]] = Counter()
    places = []
    for frame, depth, acquisition in zip(frames, depths, acquisitions, strict=True):
        content = _tags(frame, "FrameContentSequence")
        time = content.get("TemporalPositionIndex") or frame.file.get("TemporalPositionIdentifier")
        phase = _first(time or 0), _first(frame.file.get("EchoNumbers") or 0), acquisition
        # Without such tags, the second slice at a depth belongs to the second pass.
        places.append((*phase, seen[*phase, depth], depth))
        seen[*phase, depth] += 1
    return [frames[position] for position in sorted(range(len(frames)), key=places.__getitem__)]


def _is_inverted(data: Any) -> bool:
    return bool(
        data.PhotometricInterpretation == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
    )


def _plain(frame: _Frame, window: Window) -> Any:
    if frame.file.get("BitsStored", 8) < 8 and frame.values.dtype == np.uint8:
        window = 0, 2**frame.file.BitsStored - 1
    return rendered(frame.values, window, is_inverted=_is_inverted(frame.file))


def _as_tagged(frame: _Frame) -> Any:
    """By the file's first table or window, if it has one."""
    tags, values = _tags(frame, "FrameVOILUTSequence"), frame.values
    if values.ndim == 3:
        return None
    if tables := tags.get("VOILUTSequence") or frame.file.get("VOILUTSequence"):
        # pydicom looks for the table at the top of a file, and for its byte order in the file's meta data.
        holder = Dataset()
        holder.VOILUTSequence, holder.file_meta = [tables[0]], frame.file.file_meta
        shades = apply_voi(np.rint(values).astype(np.int64), holder) / (2 ** tables[0].LUTDescriptor[2] - 1)
    elif tags.get("WindowCenter") not in (None, "") and (width := _first(tags.get("WindowWidth") or 0)) > 0:
        offset, function = values.astype(np.float64) - _first(tags.WindowCenter), tags.get("VOILUTFunction")
        if function == "SIGMOID":
            shades = 0.5 + 0.5 * np.tanh(2 * offset / width)
        elif function == "LINEAR_EXACT" or width <= 1 or (width < 16 and values.dtype.kind == "f"):
            shades = offset / width + 0.5
        else:
            shades = (offset + 0.5) / (width - 1) + 0.5
    else:
        return None
    return from_shades(shades, is_inverted=_is_inverted(frame.file))


def _aspect(frame: _Frame) -> float:
    spacing = _tags(frame, "PixelMeasuresSequence").get("PixelSpacing")
    sides = spacing or frame.file.get("ImagerPixelSpacing") or frame.file.get("PixelAspectRatio")
    return (
        float(sides[0] / sides[1]) if isinstance(sides, MultiValue) and len(sides) == 2 and all(sides) else 1
    )


def _first(value: Any) -> float:
    return float(value[0] if isinstance(value, MultiValue) else value)
