"""Any file that an organizer brings, stored as scripts get it. Its content decides how it is read."""

import errno
import hashlib
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import av
from PIL import UnidentifiedImageError

from evaluator.errors import InputError, without_folders
from evaluator.items import VIDEO_SUFFIX
from evaluator.media import dicom, volumes
from evaluator.media.images import store_page
from evaluator.media.pages import Page
from evaluator.media.pictures import read_picture
from evaluator.media.tiff import read_tiff
from evaluator.media.video import bare_video, read_video
from evaluator.paths import write_whole

_FORMATS = (
    "PNG, JPEG, JPEG 2000, TIFF, BMP, GIF, WebP, PGM, PPM, DICOM, NIfTI, "
    "MP4, MOV, AVI, MKV, WebM, MPEG or WMV"
)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_VIDEO = re.compile(
    rb"....(ftyp(?!hei|hev|mif|msf|avi)|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|\0\0\x01\xba|0&\xb2u",
    re.DOTALL,
)
# An old file has no preamble, and starts with a tag of group 8.
_DICOM = re.compile(rb".{128}DICM|\x08\0[\0-\x20]\0", re.DOTALL)


def store_media(source: Path | bytes, media: Path) -> tuple[str, ...]:
    """The stored files of each page, in order. Raises `InputError` with what is wrong."""
    try:
        if isinstance(source, Path) and source.is_dir():
            return _store_pages(dicom.read_series(source), media)
        if isinstance(source, Path) and source.name.lower().endswith(volumes.SUFFIXES):
            return (volumes.store_volume(source, media),)
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            return _store_pages(_read(file), media)
    except UnidentifiedImageError:
        raise InputError(f"unreadable: it is not {_FORMATS}") from None
    # Each decoder fails in its own ways on a damaged file.
    except Exception as error:
        # A full disk is not the image's fault.
        if type(error).__module__ == "builtins" and getattr(error, "errno", 0) in _DISK_ERRORS:
            raise
        raise InputError(f"unreadable: {' '.join(without_folders(error).split())[:160]}") from None


def store_video(path: Path, media: Path) -> str:
    """As one file, for what `store_media` has read. Raises `InputError` if an MP4 cannot hold it."""
    try:
        content = bare_video(path)
    except (ValueError, av.FFmpegError):
        raise InputError("not a video that an MP4 file can hold") from None
    name = hashlib.sha256(content).hexdigest()[:32] + VIDEO_SUFFIX
    write_whole(media / name, content)
    return name


def has_burned_in_text(source: Path | bytes) -> bool:
    """Of what has been stored without an error."""
    if isinstance(source, Path) and source.is_dir():
        return any(map(has_burned_in_text, dicom.files_of_series(source)))
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        is_dicom = _DICOM.match(file.read(132))
        file.seek(0)
        return bool(is_dicom) and dicom.has_burned_in_text(file)


def _read(file: IO[bytes]) -> Iterable[Page]:
    start = file.read(132)
    file.seek(0)
    if _DICOM.match(start):
        return dicom.read_dicom(file)
    if start.startswith(_TIFF):
        return read_tiff(file)
    return read_video(file) if _VIDEO.match(start) else read_picture(file)


def _store_pages(pages: Iterable[Page], media: Path) -> tuple[str, ...]:
    names = tuple(name for page in pages for name in store_page(page, media))
    if not names:
        raise ValueError("it holds no image")
    return names
