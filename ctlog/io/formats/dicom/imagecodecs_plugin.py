"""A pydicom decoder plugin that uses imagecodecs.

pydicom's own plugins for lossless JPEG require GPL code, or GDCM, which can abort the process on
invalid data. Its pure Python RLE decoder is more than ten times slower than imagecodecs.
"""

import struct
from functools import cache
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

_CODEC_NAMES = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


@cache
def get_decoder(transfer_syntax: uid.UID) -> Decoder:
    """Return a pydicom decoder with only this plugin. pydicom's global decoders are unchanged."""
    decoder = Decoder(transfer_syntax)
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def is_available(transfer_syntax: str) -> bool:
    """Return whether the plugin supports `transfer_syntax`. pydicom requires this name."""
    return transfer_syntax == uid.RLELossless or transfer_syntax in _CODEC_NAMES


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    """Decode one greyscale frame to the bytes of `runner.pixel_dtype`."""
    if runner.transfer_syntax == uid.RLELossless:
        pixels = _decode_rle(data, runner.rows * runner.columns, runner.pixel_dtype)
    else:
        pixels = getattr(imagecodecs, _CODEC_NAMES[runner.transfer_syntax])(data)
    return pixels.astype(runner.pixel_dtype, copy=False).tobytes()


def _decode_rle(data: bytes, pixel_count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Decode one PackBits segment per byte of a pixel, most significant first (PS3.5 annex G).

    `imagecodecs.dicomrle_decode` does not validate the segment offsets, and crashes on bad ones.
    """
    segment_count, *offsets = struct.unpack_from("<16I", data)
    byte_planes = [
        np.frombuffer(imagecodecs.packbits_decode(data[start:stop]), np.uint8, pixel_count)
        for start, stop in pairwise([*offsets[:segment_count], len(data)])
    ]
    return np.stack(byte_planes, axis=-1).view(dtype.newbyteorder(">"))
