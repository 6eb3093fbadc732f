"""A video as its frames."""

from collections.abc import Iterator
from typing import IO

import av
import numpy as np
from av.stream import Disposition
from PIL import Image

from evaluator.media.pages import Page, check_size, oriented, plain_pages, with_square_pixels

# FFmpeg also reads playlists, which would have it open other files.
_CONTAINERS = "mov,avi,matroska,mpeg,asf"
_THUMBNAILS = Disposition.attached_pic | Disposition.timed_thumbnails
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}


def read_video(file: IO[bytes]) -> Iterator[Page]:
    with av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container:
        tracks = [stream for stream in container.streams.video if not stream.disposition & _THUMBNAILS]
        # Some recorders do not mark their thumbnail as one.
        tracks = [stream for stream in tracks if stream.frames != 1] or tracks
        if len(tracks) != 1:
            raise ValueError(f"it has {len(tracks)} video tracks, and must have one")
        stream = tracks[0]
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
