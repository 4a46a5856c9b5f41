"""mesh.glb: binary glTF, https://registry.khronos.org/glTF/specs/2.0/glTF-2.0.html.

VTK's exporter drops the mesh names, and importing trimesh takes longer than segmenting a log.
"""

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.labels import COLOURS_RGB, Label
from ctlog.mesh import Mesh

# The outer surfaces are translucent, so that any viewer shows the defects inside.
_OPACITIES = {Label.CLEAR: 0.25, Label.BARK: 0.12}
_UINT32, _FLOAT32 = 5125, 5126  # glTF component types
_DTYPES = {_UINT32: "<u4", _FLOAT32: "<f4"}
_FILE_HEADER_BYTES, _CHUNK_HEADER_BYTES = 12, 8
_METRES_PER_MM = 0.001  # vertices are in mm, and glTF's unit is the metre


def encode_meshes(meshes: Mapping[str, Mesh]) -> bytes:
    """Return a GLB file with one named, coloured mesh per class name in `meshes`."""
    buffer = bytearray()
    buffer_views: list[dict[str, Any]] = []
    accessors: list[dict[str, Any]] = []

    def add_accessor(values: NDArray[Any], component_type: int) -> int:
        values = np.ascontiguousarray(values, _DTYPES[component_type])
        buffer_views.append({"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes})
        buffer.extend(values.data)
        columns = values.reshape(len(values), -1).T
        accessors.append(
            {
                "bufferView": len(buffer_views) - 1,
                "componentType": component_type,
                "type": "VEC3" if values.ndim == 2 else "SCALAR",
                "count": len(values),
                "min": [column.min().item() for column in columns],
                "max": [column.max().item() for column in columns],
            }
        )
        return len(accessors) - 1

    gltf_meshes = []
    for index, (name, mesh) in enumerate(meshes.items()):
        attributes = {
            "POSITION": add_accessor(mesh.points_mm, _FLOAT32),
            "NORMAL": add_accessor(mesh.normals, _FLOAT32),
        }
        indices = add_accessor(mesh.faces.ravel(), _UINT32)
        primitive = {"attributes": attributes, "indices": indices, "material": index}
        gltf_meshes.append({"name": name, "primitives": [primitive]})
    document = {
        "asset": {"version": "2.0", "generator": "ctlog"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(meshes)))}],
        "nodes": [
            {"name": name, "mesh": index, "scale": [_METRES_PER_MM] * 3}
            for index, name in enumerate(meshes)
        ],
        "meshes": gltf_meshes,
        "materials": [_create_material(name) for name in meshes],
        "accessors": accessors,
        "bufferViews": buffer_views,
        "buffers": [{"byteLength": len(buffer)}],
    }
    json_chunk = json.dumps(document, separators=(",", ":")).encode()
    json_chunk += b" " * (-len(json_chunk) % 4)
    chunks = struct.pack("<I4s", len(json_chunk), b"JSON") + json_chunk
    chunks += struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return struct.pack("<4sII", b"glTF", 2, _FILE_HEADER_BYTES + len(chunks)) + chunks


def decode_meshes(content: bytes) -> dict[str, Mesh]:
    """Invert `encode_meshes`. This is not a general glTF parser."""
    json_start = _FILE_HEADER_BYTES + _CHUNK_HEADER_BYTES
    json_stop = json_start + struct.unpack_from("<I", content, _FILE_HEADER_BYTES)[0]
    document = json.loads(content[json_start:json_stop])

    def read_accessor(index: int) -> NDArray[Any]:
        accessor = document["accessors"][index]
        buffer_view = document["bufferViews"][accessor["bufferView"]]
        offset = json_stop + _CHUNK_HEADER_BYTES + buffer_view["byteOffset"]
        dtype = _DTYPES[accessor["componentType"]]
        return np.frombuffer(content, dtype, buffer_view["byteLength"] // 4, offset).reshape(-1, 3)

    meshes = {}
    for gltf_mesh in document["meshes"]:
        (primitive,) = gltf_mesh["primitives"]
        meshes[gltf_mesh["name"]] = Mesh(
            points_mm=read_accessor(primitive["attributes"]["POSITION"]),
            normals=read_accessor(primitive["attributes"]["NORMAL"]),
            faces=read_accessor(primitive["indices"]),
        )
    return meshes


def _create_material(class_name: str) -> dict[str, Any]:
    label = Label[class_name.upper()]
    linear_rgb = [(channel / 255) ** 2.2 for channel in COLOURS_RGB[label]]  # from sRGB
    return {
        "name": class_name,
        "alphaMode": "BLEND" if label in _OPACITIES else "OPAQUE",
        "pbrMetallicRoughness": {
            "baseColorFactor": [*linear_rgb, _OPACITIES.get(label, 1.0)],
            "metallicFactor": 0.0,
            "roughnessFactor": 0.7,
        },
    }
