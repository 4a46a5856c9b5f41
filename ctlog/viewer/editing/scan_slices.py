"""The scan values that the editor shows under the labels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import CtlogError
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.scan import Scan
from ctlog.viewer.api.serialization import JsonObject, encode_array

_SAMPLED_SLICE_COUNT = 8
_MAX_CODE = 2**16 - 1


class ScanSliceReader:
    """Reads cross-sections from the source scan, or else from the result's reduced scan."""

    def __init__(self, result_directory: Path, log: Log) -> None:
        # The segmenter's imports are deferred, because they would delay the first frame.
        from ctlog.training.annotations import load_source_scan

        self._metadata, self._axis, self._shape = log.metadata, log.axis, log.sections.shape
        self._scan: Scan | None = None
        self._warning = ""
        try:
            self._scan = load_source_scan(result_directory, log)
        except (CtlogError, OSError):  # the message has paths, which the page must not receive
            shown = "only labels are" if log.metadata.reduced is None else "a reduced copy is"
            self._warning = (
                f"The source scan is missing or has changed, so {shown} shown. "
                "Fine-tuning needs the scan at its original path."
            )
        indices = np.linspace(
            log.frame.wood_slices.start, log.frame.wood_slices.stop - 1, _SAMPLED_SLICE_COUNT
        )
        indices = np.unique(indices.astype(int))
        values = np.stack([self._read_values(index)[::2, ::2] for index in indices])
        is_wood = np.isin(log.sections[indices, ::2, ::2], [Label.CLEAR, Label.KNOT])
        self._air_value = float(np.percentile(values, 2))
        self._wood_range = np.percentile(values[is_wood] if is_wood.any() else values, [1, 99.5])

    def get_description(self) -> JsonObject:
        """Return the unit of the values, two display windows, and any warning."""
        low, high = self._wood_range.tolist()
        span = max(high - self._air_value, 1e-6)
        margin = max(0.25 * (high - low), 0.02 * span)
        return {
            "value_unit": "kg/m³" if self._metadata.density_transform else "grey",
            "windows": {
                "full": [self._air_value, self._air_value + 1.12 * span],
                "wood": [low - margin, high + margin],
            },
            "scan_warning": self._warning,
        }

    def encode_slice(self, slice_index: int) -> JsonObject:
        """Return the values of a cross-section as `offset` + `scale` × a 16-bit code."""
        values = self._read_values(slice_index)
        offset = float(values.min())
        scale = max(float(values.max()) - offset, 1e-6) / _MAX_CODE
        codes = np.rint((values - offset) / scale).clip(0, _MAX_CODE)
        return {"offset": offset, "scale": scale, "codes": encode_array(codes, "uint16")}

    def _read_values(self, slice_index: int) -> NDArray[Any]:
        from ctlog.segmenter import read_sections

        if self._scan is not None:
            values = read_sections(self._scan, self._axis, slice_index, slice_index + 1)[0]
        elif (reduced := self._metadata.reduced) is not None:
            slices, rows, columns = (
                np.minimum((np.arange(size) + stride // 2) // stride, reduced_size - 1)
                for size, stride, reduced_size in zip(
                    self._shape, self._metadata.strides, reduced.shape, strict=True
                )
            )
            values = reduced[slices[slice_index]][np.ix_(rows, columns)]
        else:
            values = np.zeros(self._shape[1:])
        gain, offset = self._metadata.density_transform or (1, 0)
        return np.nan_to_num(values.astype(np.float32) * gain + offset, posinf=0, neginf=0)
