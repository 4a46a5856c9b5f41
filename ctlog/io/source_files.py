"""The files that a scan was read from, and their content hash."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ctlog.io.read_errors import translate_read_errors


@dataclass(frozen=True)
class SourceFiles:
    """The origin of a scan.

    Attributes
    ----------
    path
        Absolute path of the file, directory or zip archive that the user passed.
    format
        Display name of the file format.
    series
        The `series` argument that selects this scan again. For DICOM, this is usually the
        series number and description.
    files
        The files that contain the scan, in slice order.
    extractor
        Keeps the extracted files of a zip archive on disk while it is referenced.
    """

    path: Path
    format: str
    series: str | None
    files: tuple[Path, ...] = field(repr=False)
    extractor: object = field(default=None, repr=False)

    @cached_property
    def digest(self) -> str:
        """Hash of the files' content, which renaming, moving or zipping does not change."""
        import xxhash

        digests = b"".join(compute_file_digest(path) for path in self.files)
        return f"xxh128:{xxhash.xxh3_128_hexdigest(digests)}"


def compute_file_digest(path: Path) -> bytes:
    """Compute the XXH3-128 digest of a file. SHA-256 would take longer than reading the scan."""
    import xxhash

    with translate_read_errors(path, "a readable file"), path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).digest()
