"""Directory traversal, and detection of each file's format."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from ctlog.io.formats.registry import ZIP_SUFFIXES, Format
from ctlog.io.read_errors import translate_read_errors
from ctlog.io.scan_data import RawLayout
from ctlog.io.size_limits import validate_directory_depth, validate_file_count

NIFTI_HEADER_SUFFIXES = (".hdr", ".hdr.gz")

_NIFTI_PAIR_SUFFIXES = (*NIFTI_HEADER_SUFFIXES, ".img", ".img.gz")
# The header size, in either byte order, or gzip. ENVI and Interfile also use the suffix .hdr.
_NIFTI_HEADER_SIGNATURES = (
    *(struct.pack(f"{byte_order}i", size) for size in (348, 540) for byte_order in "<>"),
    b"\x1f\x8b",
)
_PARTIAL_DOWNLOAD_PATTERN = re.compile(
    r".*\.(part|partial|filepart|crdownload|download)|\.[^_].*\.[A-Za-z0-9]{6}"
)
_RESULT_FILE_NAMES = {"log.json", "labels.seg.nrrd", "defects.csv"}
_SYSTEM_FILE_NAMES = {
    "__macosx",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "lost+found",
    "@eadir",
}
_DICOM_PREAMBLE_BYTES = 128
# The groups and elements with which a DICOM file without a preamble can start.
_DICOM_FIRST_GROUPS = (0x0002, 0x0008)
_DICOM_FIRST_ELEMENTS = (0x00, 0x01, 0x02, 0x05, 0x08, 0x12, 0x16)


def is_hidden(name: str) -> bool:
    """Return whether `name` is a dot-file (including AppleDouble) or operating system metadata."""
    return name.startswith(".") or name.lower() in _SYSTEM_FILE_NAMES


def is_partial_download(path: Path) -> bool:
    """Return whether `path` has the temporary name of a browser, WinSCP or rsync transfer."""
    return bool(_PARTIAL_DOWNLOAD_PATTERN.fullmatch(path.name))


def strip_format_suffix(path: Path) -> str:
    """Return the file name without its format suffix, which may be double, as in ".nii.gz"."""
    suffixes = (
        *(suffix for file_format in Format for suffix in file_format.suffixes),
        *_NIFTI_PAIR_SUFFIXES,
        *ZIP_SUFFIXES,
    )
    suffix = next(filter(path.name.lower().endswith, suffixes), "")
    return path.name[: len(path.name) - len(suffix)]


def detect_format(path: Path) -> Format | None:
    """Detect a file's format from its signature, or otherwise from its suffix."""
    prefix = _read_prefix(path)
    if prefix.startswith(b"DICM", _DICOM_PREAMBLE_BYTES):
        return Format.DICOM
    name = path.name.lower()
    suffix_format = next((option for option in Format if name.endswith(option.suffixes)), None)
    if suffix_format is Format.RAW:  # voxel values can match any signature
        return suffix_format
    header_path = find_pair_file(path, ".hdr")
    if header_path and _read_prefix(header_path).startswith(_NIFTI_HEADER_SIGNATURES):
        return Format.NIFTI
    for file_format in Format:
        if prefix.startswith(file_format.signatures):
            return file_format
    is_dicom = any(_starts_with_dicom_elements(prefix, byte_order) for byte_order in "<>")
    return Format.DICOM if is_dicom else suffix_format


def find_pair_file(path: Path, suffix: str) -> Path | None:
    """Return the existing ".hdr" or ".img" file of the NIfTI pair that includes `path`."""
    own_suffix = next(filter(path.name.lower().endswith, _NIFTI_PAIR_SUFFIXES), None)
    if own_suffix is None or own_suffix.startswith(suffix):
        return path if own_suffix else None
    stem = path.name[: -len(own_suffix)]
    suffixes = (suffix, f"{suffix}.gz", suffix.upper(), f"{suffix.upper()}.GZ")
    return next(filter(Path.is_file, (path.with_name(stem + option) for option in suffixes)), None)


def find_detached_data_file(path: Path) -> Path | None:
    """Return the data file of a .nhdr, .mhd or .hdr header, even if it is missing, else None."""
    is_header = path.name.lower().endswith((".nhdr", ".mhd", *NIFTI_HEADER_SUFFIXES))
    file_format = detect_format(path) if is_header else None
    if file_format is None:
        return None
    with translate_read_errors(path, "a valid header"):
        return file_format.create_reader(path, RawLayout()).find_data_file(path)


def list_files(path: Path) -> list[Path]:
    """List the files under a directory recursively, or return `[path]` for a file.

    Symbolic links are followed. Result directories and hidden files are skipped, except for
    partial downloads.
    """
    return list(_iter_files(path)) if path.is_dir() else [path]


def _read_prefix(path: Path) -> bytes:
    with translate_read_errors(path, "a readable file"), path.open("rb", buffering=0) as stream:
        return stream.read(2 * _DICOM_PREAMBLE_BYTES)


def _starts_with_dicom_elements(prefix: bytes, byte_order: str) -> bool:
    """Check two consecutive tags, because one alone also matches a small binary integer."""
    if len(prefix) < 12:
        return False
    group, element, vr, length = struct.unpack_from(f"{byte_order}2H2sH", prefix)
    if group not in _DICOM_FIRST_GROUPS or element not in _DICOM_FIRST_ELEMENTS:
        return False
    if vr == b"OB":
        length = 4 + struct.unpack_from(f"{byte_order}I", prefix, 8)[0]
    elif not (vr.isalpha() and vr.isupper()):  # implicit VR
        length = struct.unpack_from(f"{byte_order}I", prefix, 4)[0]
    if (element == 0 and length != 4) or len(prefix) < 12 + length:
        return False
    next_tag = struct.unpack_from(f"{byte_order}2H", prefix, 8 + length)
    return (
        next_tag[0] in _DICOM_FIRST_GROUPS and (group, element) < next_tag and next_tag[1] < 0x100
    )


def _iter_files(root: Path) -> Iterator[Path]:
    visited, entry_count = {root.resolve()}, 0
    pending = [(root, 0)]
    while pending:
        directory, depth = pending.pop()
        validate_directory_depth(root, depth)
        with (
            translate_read_errors(directory, "a readable directory"),
            os.scandir(directory) as listing,
        ):
            entries = sorted(listing, key=lambda entry: entry.name)
        entry_count += len(entries)
        validate_file_count(root, entry_count)
        if depth and {entry.name for entry in entries} >= _RESULT_FILE_NAMES:
            continue
        for entry in entries:
            path = directory / entry.name
            if is_hidden(entry.name) and not (is_partial_download(path) and entry.is_file()):
                continue
            if entry.is_file():
                yield path
            elif entry.is_dir() and path.resolve() not in visited:
                visited.add(path.resolve())
                pending.append((path, depth + 1))
