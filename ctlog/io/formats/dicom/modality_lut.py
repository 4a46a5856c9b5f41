"""The Modality LUT Sequence, an alternative to rescale slope and intercept (PS3.3 C.11.1)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pydicom
from numpy.typing import NDArray

from ctlog.io.formats.dicom.attributes import reinterpret_sign


@dataclass(frozen=True, eq=False)
class ModalityLut:
    """A lookup table from stored values to modality values."""

    first_stored_value: int
    entries: NDArray[Any]
    output_type: str | None  # ModalityLUTType

    @classmethod
    def from_item(cls, item: pydicom.Dataset, storage_dtype: np.dtype[Any]) -> Self:
        """Parse a sequence item.

        The raw bytes are used, because the VRs of both elements are ambiguous, and exporters
        disagree on them.
        """
        word_dtype = np.dtype(np.uint16).newbyteorder(storage_dtype.byteorder)
        descriptor = np.frombuffer(item.get_item("LUTDescriptor").value, word_dtype).tolist()
        entry_count, first_stored_value = descriptor[0] or 2**16, descriptor[1]
        data = item.get_item("LUTData").value
        entry_dtype = word_dtype if len(data) >= 2 * entry_count else np.dtype(np.uint8)
        if descriptor[2] > 8 * entry_dtype.itemsize:
            raise ValueError(f"{len(data)} bytes of LUTData for {entry_count} entries")
        return cls(
            reinterpret_sign(first_stored_value, storage_dtype),
            np.frombuffer(data, entry_dtype, entry_count),  # a view, since every frame has one
            item.get("ModalityLUTType"),
        )

    def map_values(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Look up `stored`. Values outside the table map to its first or last entry."""
        return self.entries.take(stored.astype(np.intp) - self.first_stored_value, mode="clip")
