"""A file as a script finds it after an import."""

import numpy as np
from PIL import Image

from evaluator.items import with_arrays
from evaluator.media.formats import store_media


def imported(source, media):
    """Each page as Pillow plainly shows it, and its values."""
    pages = with_arrays(store_media(source, media))
    shown = [np.asarray(Image.open(media / image).convert("RGB")).astype(int) for image, _ in pages]
    return shown, [
        np.load(media / array) if array else np.asarray(Image.open(media / image)) for image, array in pages
    ]
