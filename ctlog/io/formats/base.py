"""The interface that every format reader implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ctlog.io.read_errors import NotAVolumeError
from ctlog.io.scan_data import RawLayout, ScanCandidate, ScanData
from ctlog.io.slice_sequence import concatenate_slices, group_numbered_slices


class ScanReader(ABC):
    """Finds the scans in files of one format.

    Parameters
    ----------
    input_path
        The file, directory or zip archive that the user passed.
    raw_layout
        The user's description of headerless data.
    """

    def __init__(self, input_path: Path, raw_layout: RawLayout) -> None:
        self.input_path = input_path
        self.raw_layout = raw_layout

    @abstractmethod
    def find_scans(self, paths: Sequence[Path]) -> list[ScanCandidate]:
        """Read the headers of `paths`, and group the files into scans.

        A file that contains no scan is skipped, unless it is `input_path` itself.

        Raises
        ------
        ScanError
            If a file is invalid, or if `input_path` is a file that contains no scan.
        """

    def find_data_file(self, path: Path) -> Path | None:
        """Return the separate data file of the header `path`, or None if the data is attached."""
        return None


class FileReader(ScanReader):
    """Base class for formats that store either a volume or one numbered slice per file."""

    @abstractmethod
    def read_file(self, path: Path) -> ScanData:
        """Read the header of one file. Raise `NotAVolumeError` if it contains no scan."""

    def find_scans(self, paths: Sequence[Path]) -> list[ScanCandidate]:
        """Return one candidate per volume, and one per sequence of numbered slices."""
        if list(paths) == [self.input_path]:
            return [self._create_candidate([self.read_file(self.input_path)])]
        scans, visited = [], set[Path]()
        for path in paths:
            if path not in visited:  # one scan may consist of several files of this format
                with suppress(NotAVolumeError):
                    scans.append(self.read_file(path))
                    visited.update(scans[-1].files)
        volumes = [[scan] for scan in scans if scan.volume.shape[0] > 1]
        sequences = group_numbered_slices(scan for scan in scans if scan.volume.shape[0] == 1)
        return [self._create_candidate(sequence) for sequence in volumes + sequences]

    def _create_candidate(self, sequence: list[ScanData]) -> ScanCandidate:
        path = sequence[0].files[0]
        if self.input_path in path.parents:
            name = path.relative_to(self.input_path).as_posix()
        else:
            name = f"{path.parent.name}/{path.name}"
        return ScanCandidate(
            label=name if len(sequence) == 1 else f"{name} and {len(sequence) - 1} more slices",
            names=(path.name, name),
            files=tuple(path for scan in sequence for path in scan.files),
            slice_count=sum(scan.volume.shape[0] for scan in sequence),
            open_scan=partial(concatenate_slices, sequence),
        )
