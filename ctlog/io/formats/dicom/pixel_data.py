"""Reading of the stored values of DICOM frames.

Uncompressed frames are read directly into the output array. pydicom decodes all others.
"""

import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread, encaps, uid

from ctlog.errors import ScanError
from ctlog.io.formats.dicom import imagecodecs_plugin
from ctlog.io.lazy_volume import read_into_array
from ctlog.io.read_errors import (
    make_corrupt_file_error,
    make_not_a_volume_error,
    translate_read_errors,
    validate_file_size,
)

_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_HEADER_BYTES = 8
_EMPTY_OFFSET_TABLE = struct.pack("<2HI", 0xFFFE, 0xE000, 0)


@dataclass(frozen=True)
class PixelData:
    """The location and encoding of the frames in one file."""

    path: Path
    transfer_syntax: uid.UID
    offset_bytes: int
    length_bytes: int
    frame_count: int
    row_count: int
    column_count: int
    dtype: np.dtype[Any]
    bits_stored: int
    padding_range: tuple[float, float] | None  # inclusive, in stored values
    unsupported_reason: str | None  # why the pixels cannot be read as a scan

    def validate(self) -> None:
        """Raise `ScanError` if the data is truncated or unsupported, without decoding it."""
        if self.unsupported_reason:
            raise make_not_a_volume_error(self.path, self.unsupported_reason)
        if self._is_deflated:
            return  # parsing the header decompressed the whole file
        if not self._is_encapsulated:
            expected_bytes = self.frame_count * self._frame_bytes
            validate_file_size(
                self.path, self.offset_bytes + min(expected_bytes, self.length_bytes)
            )
            if not 0 <= self.length_bytes - expected_bytes < self._frame_bytes:
                raise ScanError(
                    f"{self.path}: expected {expected_bytes:,} bytes of pixel data for "
                    f"{self.frame_count} frames of {self.row_count} × {self.column_count}, found "
                    f"{self.length_bytes:,}. The header is inconsistent; export the scan again."
                )
        elif imagecodecs_plugin.is_available(self.transfer_syntax):
            validate_file_size(self.path, self._frame_offsets[-1] + _ITEM_HEADER_BYTES)
        else:
            raise ScanError(
                f"{self.path}: expected pixel data that is uncompressed, or compressed with RLE, "
                "JPEG, JPEG-LS or JPEG 2000, found compressed data with the transfer syntax "
                f"{self.transfer_syntax.name}. Export the scan uncompressed."
            )

    def read_stored_values(self, index: int, out: NDArray[Any]) -> None:
        """Read frame `index` into `out`, whose data type must be `dtype`."""
        with translate_read_errors(self.path, "DICOM pixel data"):
            if self._is_deflated:
                frames = _load_deflated_frames(self.path, self.path.stat().st_mtime_ns)
                out[...] = frames.reshape(-1, *out.shape)[index]
            elif self._is_encapsulated:
                out[...] = self._decode_frame(index)
            else:
                with self.path.open("rb", buffering=0) as stream:
                    stream.seek(self.offset_bytes + index * self._frame_bytes)
                    read_into_array(self.path, stream, out)

    @property
    def _is_deflated(self) -> bool:
        return self.transfer_syntax == uid.DeflatedExplicitVRLittleEndian

    @property
    def _is_encapsulated(self) -> bool:
        # The length is more reliable than the transfer syntax, which exporters may not update.
        return self.length_bytes == _UNDEFINED_LENGTH

    @property
    def _frame_bytes(self) -> int:
        return self.row_count * self.column_count * self.dtype.itemsize

    @cached_property
    def _frame_offsets(self) -> list[int]:
        """The file offset of each frame's first fragment, and of the end of the last fragment.

        Without an offset table, pydicom would scan all fragments again for every frame.
        """
        path, frame_count = self.path, self.frame_count
        with translate_read_errors(path, "compressed DICOM pixel data"), path.open("rb") as stream:
            stream.seek(self.offset_bytes)
            _, *offsets = encaps.parse_fragments(stream)[1]  # the first item is the offset table
            stream.seek(offsets[-1] + 4)
            offsets.append(
                offsets[-1] + _ITEM_HEADER_BYTES + int.from_bytes(stream.read(4), "little")
            )
            if frame_count == 1:
                return [offsets[0], offsets[-1]]
            if len(offsets) - 1 > frame_count:
                stream.seek(self.offset_bytes)
                frames = encaps.generate_fragmented_frames(stream, number_of_frames=frame_count)
                offsets = [offsets[index] for index in accumulate(map(len, frames), initial=0)]
        if len(offsets) - 1 < frame_count:
            raise make_corrupt_file_error(path, f"{frame_count} frames", str(len(offsets) - 1))
        return offsets

    def _decode_frame(self, index: int) -> NDArray[Any]:
        start, stop = self._frame_offsets[index : index + 2]
        with self.path.open("rb") as stream:
            stream.seek(start)
            fragments = stream.read(stop - start)
        options: dict[str, Any] = {
            "rows": self.row_count,
            "columns": self.column_count,
            "number_of_frames": 1,
            "samples_per_pixel": 1,
            "photometric_interpretation": "MONOCHROME2",
            "bits_allocated": 8 * self.dtype.itemsize,
            "bits_stored": self.bits_stored,
            "pixel_representation": int(self.dtype.kind == "i"),
            "pixel_keyword": "PixelData",
            "correct_unused_bits": False,  # padding values may use these bits
        }
        values, _ = imagecodecs_plugin.get_decoder(self.transfer_syntax).as_array(
            _EMPTY_OFFSET_TABLE + fragments, index=0, raw=True, validate=False, **options
        )
        return values


@lru_cache(maxsize=1)
def _load_deflated_frames(path: Path, mtime_ns: int) -> NDArray[Any]:
    """Load and cache all frames, because a deflated file has no random access."""
    dataset = dcmread(path)
    dataset.pixel_array_options(raw=True, correct_unused_bits=False)
    return np.asarray(dataset.pixel_array)
