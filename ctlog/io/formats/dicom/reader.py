"""Reader for DICOM series and multi-frame files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.geometry import to_float_triple
from ctlog.io.formats.base import ScanReader
from ctlog.io.formats.dicom.frames import DicomFrame, read_frames
from ctlog.io.formats.dicom.grouping import group_frames_by_series
from ctlog.io.formats.dicom.modality_values import read_frame, read_frame_into, select_output_dtype
from ctlog.io.formats.dicom.passes import are_consecutive_passes, join_passes, sort_series
from ctlog.io.formats.dicom.series import FrameStack, get_series_path
from ctlog.io.lazy_volume import LazyVolume, clip_to_dtype, create_slice_reader, to_volume_shape
from ctlog.io.scan_data import ScanCandidate, ScanData


class DicomReader(ScanReader):
    """Groups DICOM files by series, regardless of their names and directories."""

    def find_scans(self, paths: Sequence[Path]) -> list[ScanCandidate]:
        """Return one candidate per series, excluding localizers, reports and screen captures."""
        series = group_frames_by_series(read_frames(paths))
        if not series and list(paths) == [self.input_path]:
            raise ScanError(
                f"{self.input_path}: expected a DICOM image, found a file with no image, such as "
                "a DICOMDIR or a report. Pass the directory that contains the slices."
            )
        return [_create_candidate(frames) for frames in series]


@dataclass(frozen=True, eq=False)
class _SeriesCandidate(ScanCandidate):
    frames: list[DicomFrame]

    def open_joined(self, others: Sequence[ScanCandidate]) -> ScanData | None:
        series = [item.frames for item in (self, *others) if isinstance(item, _SeriesCandidate)]
        if len(series) <= len(others) or not self.frames[0].frame_of_reference_uid:
            return None
        if not are_consecutive_passes(series):
            return None
        joined = join_passes([sort_series(frames) for frames in series])
        if joined is None:
            return None
        format_name = f"DICOM in {len(series)} passes"
        return replace(_create_scan_data(joined), format_name=format_name, series=None)


def _create_candidate(frames: list[DicomFrame]) -> ScanCandidate:
    first = frames[0]
    location = "/".join(get_series_path(frames).parts[-2:])
    return _SeriesCandidate(
        label=f"DICOM series {first.series_number or first.series_uid} "
        f'"{first.series_description}" ({len(frames)} slices in {location})',
        names=(first.series_name, first.series_number, first.series_uid, first.series_description),
        files=_list_frame_files(frames),
        slice_count=len(frames),
        open_scan=lambda: _create_scan_data(sort_series(frames)),
        frames=frames,
    )


def _list_frame_files(frames: list[DicomFrame]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(frame.pixel_data.path for frame in frames))


def _create_scan_data(stack: FrameStack) -> ScanData:
    frames, first = stack.frames, stack.frames[0]
    # Passes with differently centred fields of view are placed on the union of their grids.
    offsets = np.array(stack.pixel_offsets or [(0, 0)] * len(frames))
    min_offset = offsets.min(axis=0)
    offsets -= min_offset
    plane_shape = (offsets.max(axis=0) + first.shape).tolist()
    shape = to_volume_shape(get_series_path(frames), (len(frames), *plane_shape))
    output_dtype = select_output_dtype(frames)

    def create_volume(padding_value: float | None) -> LazyVolume:
        dtype = output_dtype
        if padding_value is not None:
            dtype = np.dtype(np.float32) if np.isnan(padding_value) else dtype
            padding_value = clip_to_dtype(padding_value, dtype)

        def read_slice_into(index: int, out: NDArray[Any]) -> None:
            if out.shape == first.shape:
                read_frame_into(frames[index], out, padding_value)
                return
            values = read_frame(frames[index], padding_value, dtype)
            out[...] = values.min() if padding_value is None else padding_value
            row, column = offsets[index]
            out[row : row + len(values), column : column + values.shape[1]] = values

        return create_slice_reader(shape, dtype, read_slice_into)

    pixel_mm, directions = first.pixel_spacing_mm, first.directions
    origin_xyz_mm = first.position_xyz_mm or (0.0, 0.0, 0.0)
    if pixel_mm and min_offset.any():
        origin_xyz_mm = to_float_triple(min_offset * pixel_mm @ directions[1:] + origin_xyz_mm)
    slice_axis, row_axis, column_axis = map(to_float_triple, directions)
    has_padding = offsets.any() or any(frame.pixel_data.padding_range for frame in frames)
    return ScanData(
        format_name="DICOM",
        volume=create_volume(None),
        files=_list_frame_files(frames),
        spacing_mm=(abs(stack.step_mm), *pixel_mm) if stack.step_mm and pixel_mm else None,
        unit=next((frame.unit for frame in frames if frame.unit), None),
        origin_xyz_mm=origin_xyz_mm,
        directions=(slice_axis, row_axis, column_axis),
        warnings=stack.warnings,
        series=first.series_name or None,
        fill_padding=create_volume if has_padding else None,
    )
