"""A plugin for pydicom that decodes the JPEG family with imagecodecs, which TIFF needs anyway."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

NAME = "imagecodecs"
DECODER_DEPENDENCIES = {
    syntax: (NAME,)
    for syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
    if syntax not in (uid.JPEG2000MCLossless, uid.JPEG2000MC)
}


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(content: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(content)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(content)
    else:
        # The tags say what the channels are, and pydicom converts them.
        space = "YCbCr" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
    if runner.samples_per_pixel == 3:
        runner.set_option("planar_configuration", int(values.shape[-1] != 3))
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return np.ascontiguousarray(values).tobytes()


def register() -> None:
    for syntax in DECODER_DEPENDENCIES:
        get_decoder(syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
