"""JSON encodings of arrays and images, for both the websocket and an exported page."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from isal import igzip
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ctlog.mesh import Mesh

type JsonObject = dict[str, Any]
type Handlers = dict[str, Callable[..., Any]]  # remote procedures, by name


def encode_array(values: ArrayLike, dtype: str, compress: bool = False) -> JsonObject:
    """Encode `values` for `decodeArray` in array-codec.js, or with gzip for `decompressBase64`."""
    array = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<"))
    content = igzip.compress(array.tobytes(), 1, mtime=0) if compress else array.data
    return {"dtype": dtype, "base64": base64.b64encode(content).decode()}


def decode_array(encoded: JsonObject, dtype: str) -> NDArray[Any]:
    """Decode a flat array from `encodeArray` in array-codec.js."""
    return np.frombuffer(base64.b64decode(encoded["base64"]), np.dtype(dtype).newbyteorder("<"))


def encode_mesh(mesh: Mesh) -> JsonObject:
    """Encode the arrays of `mesh` in the layout of vtk.js."""
    polys = np.insert(mesh.faces, 0, 3, axis=1)  # each VTK cell starts with its point count
    return {
        "points": encode_array(mesh.points_mm, "float32"),
        "normals": encode_array(np.rint(mesh.normals * 127), "int8"),
        "polys": encode_array(polys, "uint16" if len(mesh.points_mm) <= 2**16 else "uint32"),
    }


def encode_data_url(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_image_data_url(image: Image.Image) -> str:
    """Encode `image` as WebP if it has alpha, else as JPEG. Both keep the colour of thin lines."""
    options: dict[str, Any] = (
        {"format": "webp", "quality": 92, "method": 0}
        if image.mode == "RGBA"
        else {"format": "jpeg", "quality": 82, "subsampling": 0}
    )
    buffer = io.BytesIO()
    image.save(buffer, **options)
    return encode_data_url(buffer.getvalue(), f"image/{options['format']}")


def escape_surrogates(text: str) -> str:
    """Escape the undecodable bytes of a file name, which cannot be sent as UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def round_values(values: ArrayLike) -> Any:
    """Return `values` as nested lists, rounded to two decimals."""
    return np.round(np.asarray(values, float), 2).tolist()
