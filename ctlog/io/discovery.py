"""Selection of one scan from the files under a path."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from ctlog.errors import ScanError
from ctlog.io.format_detection import detect_format, is_partial_download, list_files
from ctlog.io.formats.registry import SUPPORTED_FORMATS_TEXT, Format
from ctlog.io.read_errors import make_corrupt_file_error
from ctlog.io.scan_data import RawLayout, ScanCandidate, ScanData
from ctlog.io.slice_sequence import get_name_pattern
from ctlog.io.source_files import compute_file_digest
from ctlog.io.zip_archive import ZipExtractor

_MAX_LISTED_SCANS = 8
_VOLUME_FORMATS = (Format.NRRD, Format.METAIMAGE, Format.NIFTI, Format.TIFF, Format.NPY)

type PathsByFormat = defaultdict[Format | None, list[Path]]


def find_scan(
    path: Path, series: str | None, raw_layout: RawLayout, extractor: ZipExtractor
) -> ScanData:
    """Find and open the only scan in a file, directory or zip archive.

    Parameters
    ----------
    path
        The input path. For a file, other files in its directory are not searched.
    series
        Selects one of several scans. See `ScanCandidate.names`.
    raw_layout
        Describes headerless data.
    extractor
        Owns the temporary directories of extracted archives.

    Raises
    ------
    ScanError
        If `path` contains no scan, several matching scans, or an invalid file.
    """
    if not path.exists():
        raise ScanError(
            f"{path}: expected a scan, found no such file or directory. Check the path."
        )
    if not path.is_dir() and not path.is_file():
        raise ScanError(f"{path}: expected a file or a directory, found a device or a pipe.")
    files = extractor.expand_archives(list_files(path))
    if partial_file := next(filter(is_partial_download, files), None):
        raise make_corrupt_file_error(
            partial_file, "a complete file", "the temporary name of a file still being copied"
        )
    paths_by_format = _group_by_format(path, files, raw_layout)
    dicom_candidates = _find_candidates(path, paths_by_format, raw_layout, Format.DICOM)
    candidates = dicom_candidates + _find_other_candidates(
        path, paths_by_format, raw_layout, has_dicom=bool(dicom_candidates)
    )
    if not candidates:
        actual = f"no scan among its {len(files)} files" if files else "an empty directory"
        raise ScanError(
            f"{path}: expected {SUPPORTED_FORMATS_TEXT}, found {actual}. Pass the scan's directory."
        )
    # One `series` applies to a whole batch, in which some inputs may be plain volume files.
    if len(candidates) == 1 and (series is None or not dicom_candidates):
        return candidates[0].open_scan()
    scan = _open_selected_scan(path, candidates, series)
    # A result records `scan.series`, which must select the same scan again for training.
    match_count = sum(scan.series in candidate.names for candidate in candidates)
    return scan if len(candidates) == 1 or match_count == 1 else replace(scan, series=series)


def _group_by_format(input_path: Path, files: list[Path], raw_layout: RawLayout) -> PathsByFormat:
    paths_by_format: PathsByFormat = defaultdict(list)
    if files == [input_path]:
        paths_by_format[_detect_input_format(input_path, raw_layout)] = files
        return paths_by_format
    for path in files:
        if not path.name.endswith(".seg.nrrd"):
            paths_by_format[detect_format(path)].append(path)
    _validate_unrecognised_files(paths_by_format)
    return paths_by_format


def _detect_input_format(path: Path, raw_layout: RawLayout) -> Format:
    if path.stat().st_size == 0:
        raise ScanError(f"{path}: expected a scan, found an empty file. Copy it again.")
    file_format = detect_format(path) or (Format.RAW if raw_layout.shape else None)
    if file_format is None:
        raise ScanError(
            f"{path}: expected {SUPPORTED_FORMATS_TEXT}, but this is not a format that ctlog "
            "recognises. For raw data, pass --shape and --dtype."
        )
    return file_format


def _validate_unrecognised_files(paths_by_format: PathsByFormat) -> None:
    """Reject a headerless file that is named like a slice: skipping it would shorten the log."""
    if not paths_by_format[None]:
        return
    slice_patterns = {
        (path.parent, get_name_pattern(path))
        for file_format, paths in paths_by_format.items()
        if file_format
        for path in paths
    }
    for path in paths_by_format[None]:
        if (path.parent, get_name_pattern(path)) in slice_patterns:
            raise make_corrupt_file_error(path, "a slice, as its name implies", "no header")


def _find_candidates(
    input_path: Path, paths_by_format: PathsByFormat, raw_layout: RawLayout, *formats: Format
) -> list[ScanCandidate]:
    return [
        candidate
        for file_format in formats
        if (paths := paths_by_format[file_format])
        for candidate in file_format.create_reader(input_path, raw_layout).find_scans(paths)
    ]


def _find_other_candidates(
    input_path: Path, paths_by_format: PathsByFormat, raw_layout: RawLayout, has_dicom: bool
) -> list[ScanCandidate]:
    """Find the scans that are not DICOM.

    Next to a volume, raster images are previews, raw files are its data, and single slices are
    exports. All of these are skipped.
    """

    def has_volume() -> bool:
        return has_dicom or any(candidate.slice_count > 1 for candidate in candidates)

    candidates = _find_candidates(input_path, paths_by_format, raw_layout, *_VOLUME_FORMATS)
    if not has_volume():
        candidates += _find_candidates(input_path, paths_by_format, raw_layout, Format.RASTER_IMAGE)
        if raw_layout.shape or not candidates:
            candidates += _find_candidates(input_path, paths_by_format, raw_layout, Format.RAW)
    if has_volume():
        candidates = [candidate for candidate in candidates if candidate.slice_count > 1]
    return _remove_copies(candidates)


def _remove_copies(candidates: list[ScanCandidate]) -> list[ScanCandidate]:
    """Remove each candidate whose files are all copies of another candidate's files."""
    if len(candidates) == 1:
        return candidates
    get_size = cache(lambda path: path.stat().st_size)
    get_digest = cache(compute_file_digest)

    def is_copy(candidate: ScanCandidate, original: ScanCandidate) -> bool:
        return all(
            set(map(get_key, candidate.files)) <= set(map(get_key, original.files))
            for get_key in (get_size, get_digest)
        )

    originals: list[ScanCandidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.slice_count):
        if not any(is_copy(candidate, original) for original in originals):
            originals.append(candidate)
    return originals


def _match_series(candidates: list[ScanCandidate], series: str) -> list[ScanCandidate]:
    query = series.strip().casefold()
    return [
        candidate for candidate in candidates if query in map(str.casefold, candidate.names)
    ] or [candidate for candidate in candidates if query in candidate.names[-1].casefold()]


def _open_selected_scan(
    path: Path, candidates: list[ScanCandidate], series: str | None
) -> ScanData:
    matches = candidates if series is None else _match_series(candidates, series)
    if series and not matches:  # "2+4+6" selects the passes of one reconstruction
        term_matches = [_match_series(candidates, term) for term in series.split("+")]
        if all(term_matches):
            matches = [item for item in candidates if any(item in term for term in term_matches)]
    if not matches:
        raise ScanError(
            f"{path}: expected a series that matches {series!r}, found only "
            f"{_format_candidates(candidates)}. Select one with --series, by its number or "
            "description."
        )
    first, *others = matches
    if scan := first.open_joined(others) if others else first.open_scan():
        return scan
    raise ScanError(
        f"{path}: expected one scan, found several: {_format_candidates(matches)}. For a "
        "directory of logs, use ctlog batch. Otherwise select one with --series, by its number, "
        "UID, description or file name, or select the passes of one log, as in --series 2+4."
    )


def _format_candidates(candidates: list[ScanCandidate]) -> str:
    labels = [candidate.label for candidate in candidates[:_MAX_LISTED_SCANS]]
    return "; ".join(labels) + ("; …" if len(candidates) > _MAX_LISTED_SCANS else "")
