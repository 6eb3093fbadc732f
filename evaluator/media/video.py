"""A video as its frames, or as a file that holds nothing else."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from PIL import Image

from evaluator.media.pages import Page, check_size, oriented, plain_pages, with_square_pixels

# FFmpeg also reads playlists, which would have it open other files.
_CONTAINERS = "mov,avi,matroska,mpeg,asf"
_THUMBNAILS = Disposition.attached_pic | Disposition.timed_thumbnails
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}


def bare_video(path: Path) -> bytes:
    """Its track in a new MP4, as it was encoded, without sound, titles or dates."""
    content = io.BytesIO()
    with (
        av.open(str(path), "r", options={"format_whitelist": _CONTAINERS}) as source,
        av.open(content, "w", format="mp4", container_options={"fflags": "+bitexact"}) as target,
    ):
        track = _only_track(source)
        copy = target.add_stream_from_template(track)
        for packet in source.demux(track):
            # The demuxer ends with an empty one.
            if packet.dts is not None:
                packet.stream = copy
                target.mux(packet)
    return content.getvalue()


def _only_track(container: InputContainer) -> VideoStream:
    tracks = [stream for stream in container.streams.video if not stream.disposition & _THUMBNAILS]
    # Some recorders do not mark their thumbnail as one.
    tracks = [stream for stream in tracks if stream.frames != 1] or tracks
    if len(tracks) != 1:
        raise ValueError(f"it has {len(tracks)} video tracks, and must have one")
    return tracks[0]


def read_video(file: IO[bytes]) -> Iterator[Page]:
    with av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container:
        stream = _only_track(container)
        check_size(stream.frames, 1, 1, 1)
        for count, frame in enumerate(container.decode(stream), start=1):
            check_size(count, 1, 1, 1)
            check_size(1, frame.height, frame.width, 6)
            if frame.format.components[0].bits > 8:
                is_grey = len(frame.format.components) == 1
                (page,) = plain_pages(
                    [frame.to_ndarray(format="gray16le" if is_grey else "rgb48le")], (0, 65535)
                )
            else:
                values = np.ascontiguousarray(frame.to_ndarray(format="rgb24"))
                page = Page(values, Image.fromarray(values))
            page = with_square_pixels(page, 1 / float(stream.sample_aspect_ratio or 1))
            yield oriented(page, _ORIENTATIONS.get(round(frame.rotation) % 360, 1))
