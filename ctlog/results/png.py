"""PNG encoding of previews and drawings."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image


def encode_png(image: "Image") -> bytes:
    """Return `image` as PNG, at a compression level that favours speed."""
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)
    return buffer.getvalue()
