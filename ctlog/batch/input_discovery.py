"""Listing of a batch's scans, and detection of changes to their files."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from ctlog.errors import ScanError
from ctlog.io.format_detection import (
    Format,
    detect_format,
    find_detached_data_file,
    is_hidden,
    is_partial_download,
    list_files,
)
from ctlog.io.read_errors import translate_read_errors

_MAX_PROBED_FILES = 20
_MIN_SERIES_SLICES = 3


@dataclass(frozen=True)
class ScanEntry:
    """One file or directory in a batch's input directory."""

    path: Path
    data_file: Path | None = None  # if `path` is a detached header

    def compute_fingerprint(self) -> str:
        """Return the result of `compute_stat_fingerprint` for the scan's files."""
        return compute_stat_fingerprint(self.path, *filter(None, [self.data_file]))

    def has_partial_download(self) -> bool:
        """Return whether the name of any of the scan's files marks an incomplete transfer."""
        with suppress(ScanError):
            return any(map(is_partial_download, list_files(self.path)))
        return False


def compute_stat_fingerprint(*paths: Path) -> str:
    """Hash the names, sizes and times of all files, including the ctime that copying resets."""
    digest = xxhash.xxh3_64()
    for path in paths:
        try:
            for file in list_files(path):
                stat = file.stat()
                fields = (file.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                digest.update(ascii(fields).encode())
        except (OSError, ScanError) as error:  # reading the scan will report it
            digest.update(ascii(error).encode())
    return digest.hexdigest()


def list_scans(scan_directory: Path, output_directory: Path) -> list[ScanEntry]:
    """List all entries except hidden ones, headers' data files and `output_directory`."""
    with translate_read_errors(scan_directory, "a directory of scans"):
        paths = sorted(path for path in scan_directory.iterdir() if not is_hidden(path.name))
    data_files = {}
    for path in paths:
        with suppress(ScanError):
            data_files[path] = find_detached_data_file(path)
    excluded_paths = {data_file for path, data_file in data_files.items() if data_file != path}
    return [
        ScanEntry(path, data_files.get(path))
        for path in paths
        if path not in excluded_paths and not output_directory.is_relative_to(path)
    ]


def check_not_single_series(entries: list[ScanEntry]) -> None:
    """Raise `ScanError` if `entries` are the slices of one DICOM series, not one scan each."""
    positions_by_series = defaultdict(set)
    for path in [entry.path for entry in entries if entry.path.is_file()][:_MAX_PROBED_FILES]:
        with suppress(ScanError):
            if detect_format(path) is Format.DICOM:
                from ctlog.io.formats.dicom.frames import read_frames

                if len(frames := read_frames([path])) == 1:
                    positions_by_series[frames[0].series_uid].add(frames[0].position_xyz_mm)
    if any(len(positions) >= _MIN_SERIES_SLICES for positions in positions_by_series.values()):
        raise ScanError(
            f"{entries[0].path.parent}: expected one file or directory per log, found the slices "
            "of one DICOM series. Use ctlog segment, or give each log its own directory."
        )
