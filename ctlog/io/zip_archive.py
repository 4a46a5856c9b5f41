"""Extraction of zip archives to temporary directories."""

import copy
import shutil
import tempfile
import weakref
import zipfile
from pathlib import Path, PurePosixPath

from ctlog.errors import ScanError
from ctlog.io import size_limits
from ctlog.io.format_detection import list_files
from ctlog.io.formats.registry import ZIP_SUFFIXES
from ctlog.io.read_errors import translate_read_errors, validate_signature
from ctlog.utils.atomic_write import make_temporary_path

_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"
_ENCRYPTED_FLAG = 0x1
_DEFLATE64_METHOD = 9
_SUPPORTED_METHOD_NAMES = {
    0: "stored",
    8: "Deflate",
    9: "Deflate64",
    12: "bzip2",
    14: "LZMA",
    93: "Zstandard",
}


class ZipExtractor:
    """Extracts archives to temporary directories, which are deleted with this object."""

    def __init__(self) -> None:
        self._archive_by_directory: dict[Path, Path] = {}
        self._total_bytes = 0
        self._total_file_count = 0

    def expand_archives(self, paths: list[Path], depth: int = 0) -> list[Path]:
        """Return `paths` with each archive replaced by its extracted files, recursively."""
        files = []
        for path in paths:
            if not path.name.lower().endswith(ZIP_SUFFIXES):
                files.append(path)
            elif depth == size_limits.MAX_ZIP_DEPTH:
                raise ScanError(
                    f"{path}: expected zip archives nested at most {size_limits.MAX_ZIP_DEPTH} "
                    "deep, found more levels. Extract the scan, and pass its directory."
                )
            else:
                files += self.expand_archives(list_files(self._extract_archive(path)), depth + 1)
        return files

    def restore_archive_paths(self, message: str) -> str:
        """Replace each temporary directory in `message` with the path of its archive."""
        for directory, archive_path in reversed(self._archive_by_directory.items()):
            message = message.replace(str(directory), str(archive_path))
        return message

    def _extract_archive(self, path: Path) -> Path:
        if not zipfile.is_zipfile(path):  # the directory is at the end, and lost if it is truncated
            validate_signature(path, (b"PK",), "zip")
        with (
            translate_read_errors(path, "a complete zip archive"),
            zipfile.ZipFile(path) as archive,
        ):
            members = archive.infolist()
            # A corrupt length field hides the later entries, and zipfile ignores the entry count.
            if any(_CENTRAL_DIRECTORY_SIGNATURE in info.extra + info.comment for info in members):
                raise zipfile.BadZipFile("corrupt central directory")
            self._validate_members(path, members)
            directory = Path(tempfile.mkdtemp(prefix="ctlog-"))
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            self._archive_by_directory[directory] = path
            # zipfile confines members to the directory, and limits each to its declared size.
            for member in members:
                if member.compress_type == _DEFLATE64_METHOD and not member.is_dir():
                    _extract_deflate64(archive, member, directory)
                else:
                    archive.extract(member, directory)
        return directory

    def _validate_members(self, path: Path, members: list[zipfile.ZipInfo]) -> None:
        size_bytes = sum(member.file_size for member in members)
        self._total_bytes += size_bytes
        self._total_file_count += len(members)
        size_limits.validate_file_count(path, self._total_file_count)
        depths = (len(PurePosixPath(member.filename).parent.parts) for member in members)
        size_limits.validate_directory_depth(path, max(depths, default=0))
        ratio = size_bytes / path.stat().st_size
        if self._total_bytes > size_limits.MAX_EXTRACTED_BYTES or (
            self._total_bytes > size_limits.ZIP_RATIO_THRESHOLD_BYTES
            and ratio > size_limits.MAX_ZIP_RATIO
        ):
            raise ScanError(
                f"{path}: the zip archive would expand {ratio:,.0f} times, to {size_bytes:,} "
                f"bytes, which is too large. Expected at most {size_limits.MAX_ZIP_RATIO} times "
                f"and {size_limits.MAX_EXTRACTED_BYTES:,} bytes. If you trust the archive, "
                "extract it and pass the directory."
            )
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise ScanError(
                f"{path}: expected an unencrypted zip archive, found an encrypted one. "
                "Extract it with its password, and pass the directory."
            )
        for member in members:
            if member.compress_type not in _SUPPORTED_METHOD_NAMES:
                raise ScanError(
                    f"{path}: expected one of the compression methods "
                    f"{', '.join(_SUPPORTED_METHOD_NAMES.values())}, found the unsupported method "
                    f"{member.compress_type}. Extract the archive, and pass the directory."
                )
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        if size_bytes > free_bytes:
            raise ScanError(
                f"{path}: extraction needs {size_bytes:,} bytes in {tempfile.gettempdir()}, which "
                f"has {free_bytes:,} free. Free disk space, or set TMPDIR to a larger disk."
            )


def _extract_deflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo, directory: Path) -> None:
    """Have zipfile extract the compressed bytes, which sanitises the name, and decompress them."""
    from ctlog.io.deflate64 import decompress_file

    stored_member = copy.copy(member)
    stored_member.compress_type, stored_member.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored_member.CRC  # it applies to the decompressed data
    path = Path(archive.extract(stored_member, directory))
    compressed_path = path.replace(make_temporary_path(path, "partial"))
    decompress_file(compressed_path, path, member.file_size, member.CRC)
    compressed_path.unlink()
