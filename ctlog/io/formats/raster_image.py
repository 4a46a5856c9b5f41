"""Reader for PNG, JPEG and BMP images, with one greyscale slice per file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ImageFile, JpegImagePlugin, PngImagePlugin

from ctlog.io.formats.base import FileReader
from ctlog.io.lazy_volume import LazyVolume, to_volume_shape
from ctlog.io.read_errors import make_not_a_volume_error, translate_read_errors, validate_signature
from ctlog.io.scan_data import ScanData

_DTYPE_BY_GREY_MODE = {
    "L": np.uint8,
    "I;16": np.uint16,
    "I;16B": np.uint16,
    "I": np.int32,
    "F": np.float32,
}
# Used instead of Image.open, whose own size limit is below ctlog's and reports an attack.
_IMAGE_CLASS_BY_SIGNATURE: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_PNG_BIT_DEPTH_OFFSET = 24
# As a fraction of full scale. JPEG artefacts and coloured captions are below this limit.
_MAX_MEAN_CHROMA = 8 / 255


class RasterImageReader(FileReader):
    """Reads greyscale images, including those stored as RGB or with an alpha channel."""

    def read_file(self, path: Path) -> ScanData:
        """Read the image header."""
        signature = validate_signature(path, tuple(_IMAGE_CLASS_BY_SIGNATURE), "PNG, JPEG or BMP")
        image_class = _IMAGE_CLASS_BY_SIGNATURE[signature]
        with translate_read_errors(path, "a valid image header"), image_class(path) as image:
            shape = to_volume_shape(path, (image.height, image.width))
            if getattr(image, "is_animated", False):
                raise make_not_a_volume_error(path, "an animation")
            dtype = np.dtype(_DTYPE_BY_GREY_MODE.get(image.mode, np.uint8))
            is_16_bit_multichannel = image.mode in ("RGB", "RGBA", "LA") and _is_16_bit_png(
                path, image
            )
        if is_16_bit_multichannel:
            dtype = np.dtype(np.uint16)

        def read_slab(start: int, stop: int) -> NDArray[Any]:
            with translate_read_errors(path, "a complete image"):
                plane = _decode_image(path, image_class, is_16_bit_multichannel)
            return plane.astype(dtype, copy=False)[np.newaxis][start:stop]

        return ScanData("image", LazyVolume(shape, dtype, read_slab), (path,), unit="grey")


def convert_to_grey(path: Path, channels: NDArray[Any]) -> NDArray[Any]:
    """Extract the grey values of a (row, column, channel) image.

    Raises
    ------
    NotAVolumeError
        If the colour channels differ.
    """
    if channels.shape[-1] < 3:
        return channels[..., 0]
    rgb = channels[..., :3]
    full_scale = 255 if rgb.itemsize == 1 else max(float(rgb.max()), 1.0)
    if np.ptp(rgb[::4, ::4], axis=-1).mean() > _MAX_MEAN_CHROMA * full_scale:
        raise make_not_a_volume_error(path, "a colour image")
    return rgb[..., 1]


def _is_16_bit_png(path: Path, image: ImageFile.ImageFile) -> bool:
    with path.open("rb") as stream:
        return image.format == "PNG" and stream.read(_PNG_BIT_DEPTH_OFFSET + 1)[-1] == 16


def _decode_image(
    path: Path, image_class: type[ImageFile.ImageFile], is_16_bit_multichannel: bool
) -> NDArray[Any]:
    with image_class(path) as image:
        image.verify()  # decoding skips the PNG checksums; verify() invalidates the image object
    if is_16_bit_multichannel:  # Pillow would discard the low byte
        import imagecodecs

        return convert_to_grey(path, imagecodecs.png_decode(path.read_bytes()))
    with image_class(path) as image:
        if image.mode in _DTYPE_BY_GREY_MODE:
            return np.array(image)
        return convert_to_grey(path, np.array(image.convert("RGBA")))
