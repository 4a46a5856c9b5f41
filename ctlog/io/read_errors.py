"""Errors for files that cannot be read, worded identically for every format."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctlog.errors import CtlogError, ScanError

_MAX_REASON_LENGTH = 200


class NotAVolumeError(ScanError):
    """A valid file that contains no scan. Directory discovery skips such files."""


def make_not_a_volume_error(path: Path, actual: str) -> NotAVolumeError:
    """Create the error for a valid file whose content, `actual`, is not a greyscale scan."""
    return NotAVolumeError(
        f"{path}: expected a CT slice or volume with one grey value per voxel, found {actual}. "
        "Pass the scan itself, as a single greyscale volume."
    )


def make_corrupt_file_error(path: Path, expected: str, actual: str) -> ScanError:
    """Create the error for a truncated or corrupt file."""
    return ScanError(
        f"{path}: the file is incomplete or damaged: expected {expected}, found {actual}. "
        "Wait until the transfer has finished, or copy the file again."
    )


def make_wrong_format_error(path: Path, format_name: str) -> ScanError:
    """Create the error for a file that lacks the header that its suffix implies."""
    return ScanError(
        f"{path}: expected a {format_name} header, found none, so this is not a {format_name} "
        "file or is incomplete. Check that the file is the scan, and copy it again."
    )


def validate_signature(path: Path, signatures: tuple[bytes, ...], format_name: str) -> bytes:
    """Return the one of `signatures` that the file starts with, or raise `ScanError`."""
    with translate_read_errors(path, "a readable file"), path.open("rb") as stream:
        prefix = stream.read(max(map(len, signatures)))
    for signature in signatures:
        if prefix.startswith(signature):
            return signature
    raise make_wrong_format_error(path, format_name)


def silence_parser_logging() -> None:
    """Suppress the tifffile and pydicom messages that duplicate a `ScanError`.

    This changes process-wide state, so only ctlog's own entry points call it.
    """
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pydicom")


def validate_file_size(path: Path, min_bytes: int) -> None:
    """Raise `ScanError` if the file is shorter than `min_bytes`."""
    actual_bytes = path.stat().st_size
    if actual_bytes < min_bytes:
        raise make_corrupt_file_error(
            path, f"{min_bytes:,} bytes", f"a file truncated at {actual_bytes:,}"
        )


@contextmanager
def translate_read_errors(path: Path, expected: str) -> Iterator[None]:
    """Convert any exception to a `ScanError` that names `path` and the `expected` content.

    Parsers and codecs raise arbitrary exception types on invalid input.
    """
    try:
        yield
    except CtlogError:
        raise
    except MemoryError as error:
        raise ScanError(
            f"{path}: the scan is too large for the available memory. Close other programs, "
            "or save the scan uncompressed, so that it is read one slab at a time."
        ) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise ScanError(
                f'{error.filename or path}: expected {expected}, got "{error.strerror}". '
                "Check the path and its permissions, and close any program that locks the file."
            ) from error
        # pydicom reports the codec's own error on the last line.
        reason = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
        if isinstance(error, NotImplementedError):
            raise ScanError(
                f"{path}: expected {expected}, found an unsupported variant "
                f"({reason[:_MAX_REASON_LENGTH]}). Export the scan uncompressed."
            ) from error
        raise make_corrupt_file_error(
            path, expected, f"invalid data ({reason[:_MAX_REASON_LENGTH]})"
        ) from error
