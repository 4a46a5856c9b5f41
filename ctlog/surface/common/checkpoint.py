"""The photo model file format: an `.npz` of arrays and a JSON header, without pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.resources import as_file, files
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ctlog.errors import ModelError
from ctlog.surface.common.array_types import NamedArrays
from ctlog.utils.atomic_write import atomic_write

MAX_UNCOMPRESSED_BYTES = 2**30
_LATEST_VERSION_BY_KIND = {"species": 2, "crops": 1, "boards": 1}
_TRAINING_COMMAND_BY_KIND = {
    "species": "ctlog species train",
    "crops": "ctlog boards train",
    "boards": "ctlog boards train",
}
_CORRUPT_FILE_ERRORS = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, MemoryError),
    *(RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error),
)


def locate_default_board_model() -> AbstractContextManager[Path]:
    return as_file(files("ctlog.models") / "boards.npz")


def write_checkpoint(
    path: str | PathLike[str], kind: str, header: dict[str, Any], arrays: NamedArrays
) -> None:
    """Write a model file, in the latest version of `kind` unless `header` has a `version`."""
    defaults = {"version": _LATEST_VERSION_BY_KIND[kind], "kind": kind, "arrays": sorted(arrays)}
    header_json = json.dumps(defaults | header)
    with atomic_write(Path(path)) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=np.array(header_json), **arrays)


@contextmanager
def open_checkpoint(path: str | PathLike[str], *kinds: str) -> Iterator[tuple[Any, NamedArrays]]:
    """Yield the header and arrays. An error raised in the block is reported as a corrupt file."""
    expectation = f"{path}: expected a model from `{_TRAINING_COMMAND_BY_KIND[kinds[0]]}`"
    if not Path(path).is_file():
        raise ModelError(f"{expectation}, found no such file. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise ValueError(f"uncompressed size exceeds {MAX_UNCOMPRESSED_BYTES // 2**20} MB")
        with np.load(path, allow_pickle=False) as file:
            header = json.loads(str(file["header"]))
            if header.get("kind") not in kinds:
                raise ModelError(
                    f"{path}: expected a model for {' or '.join(kinds)}, got one for "
                    f"{header.get('kind', 'CT scans')}. Specify another model."
                )
            latest_version = _LATEST_VERSION_BY_KIND[header["kind"]]
            if header["version"] not in range(1, latest_version + 1):
                raise ModelError(
                    f"{path}: expected model format {latest_version} at most, got "
                    f"{header['version']}. Upgrade ctlog."
                )
            arrays = {name: file[name] for name in header["arrays"]}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("the weights contain NaN or infinity")
        yield header, arrays
    except _CORRUPT_FILE_ERRORS as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(
            f"{expectation}, got a corrupt or unrelated file ({cause}). Copy it again."
        ) from error


def read_checkpoint_kind(path: str | PathLike[str], *kinds: str) -> str:
    with open_checkpoint(path, *kinds) as (header, _):
        return str(header["kind"])
