"""Grouping of DICOM frames into series, and removal of images that are not slices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ctlog.errors import ScanError
from ctlog.io.formats.dicom.frames import DicomFrame

_MAX_AUXILIARY_FRAME_COUNT = 3


def group_frames_by_series(frames: Sequence[DicomFrame]) -> list[list[DicomFrame]]:
    """Group frames by series UID, excluding localizers, dose reports and screen captures."""
    if frames and all(frame.is_localizer for frame in frames):
        raise ScanError(
            f"{frames[0].pixel_data.path}: expected CT slices, found only a scout (localizer) "
            "image. Pass the directory that contains the slices."
        )
    frames_by_uid = defaultdict(list)
    for frame in _remove_screen_captures([frame for frame in frames if not frame.is_localizer]):
        frames_by_uid[frame.series_uid].append(frame)
    return [
        [frame for group in _remove_auxiliary_groups(_group_by_plane(series)) for frame in group]
        for series in _remove_auxiliary_groups(frames_by_uid.values())
    ]


def _remove_screen_captures(frames: list[DicomFrame]) -> list[DicomFrame]:
    """Remove any number of images that are not slices, provided that slices remain."""
    frames = [frame for frame in frames if not frame.pixel_data.unsupported_reason] or frames
    if not any(frame.position_xyz_mm and not frame.is_screen_capture for frame in frames):
        return frames
    return [frame for frame in frames if not frame.is_screen_capture]


def _group_by_plane(frames: list[DicomFrame]) -> Iterable[list[DicomFrame]]:
    groups = defaultdict(list)
    for frame in frames:
        plane = tuple(round(cosine, 1) for cosine in frame.orientation or ())
        groups[plane, bool(frame.position_xyz_mm)].append(frame)
    return groups.values()


def _remove_auxiliary_groups(groups: Iterable[list[DicomFrame]]) -> list[list[DicomFrame]]:
    groups = list(groups)
    main_group = max(groups, key=len, default=[])
    return [group for group in groups if not _is_auxiliary(group, main_group)]


def _is_auxiliary(group: list[DicomFrame], main_group: list[DicomFrame]) -> bool:
    """Return whether `group` is a few images of `main_group` and cannot be another log."""
    if len(group) > _MAX_AUXILIARY_FRAME_COUNT or len(main_group) <= _MAX_AUXILIARY_FRAME_COUNT:
        return False
    frame, reference = group[0], main_group[len(main_group) // 2]
    if reference.position_xyz_mm and not frame.position_xyz_mm:
        return True
    return bool(abs(frame.directions[0] @ reference.directions[0]) < 0.5)
