"""Reader for plain, ImageJ, OME and MiCROTEC TIFF files."""

from pathlib import Path

import tifffile

from ctlog.io.formats.base import FileReader
from ctlog.io.formats.registry import Format
from ctlog.io.formats.tiff import imagej, microtec, ome
from ctlog.io.formats.tiff.pages import create_page_reader, list_pages
from ctlog.io.formats.tiff.photometric import Page
from ctlog.io.lazy_volume import to_volume_shape
from ctlog.io.read_errors import translate_read_errors, validate_signature
from ctlog.io.scan_data import ScanData


class TiffReader(FileReader):
    """Reads TIFF files with one or more slices."""

    def read_file(self, path: Path) -> ScanData:
        """Read the page directory and the metadata."""
        if path.suffix.lower() == ome.COMPANION_SUFFIX:
            with translate_read_errors(path, "OME-XML"):
                return ome.read_ome(path, path.read_bytes(), None)
        validate_signature(path, Format.TIFF.signatures, "TIFF")
        with translate_read_errors(path, "a valid TIFF file"), tifffile.TiffFile(path) as tiff:
            pages = list_pages(path, tiff)
            if microtec.has_settings_page(pages):
                return microtec.read_microtec(path, pages)
            if tiff.imagej_metadata is not None:
                return imagej.read_imagej(path, pages, tiff.imagej_metadata)
            volume = create_page_reader(path, pages, _get_declared_slice_count(path, pages[0]))
            if tiff.ome_metadata:
                return ome.read_ome(path, tiff.ome_metadata, volume)
            return ScanData("TIFF", volume, (path,))


def _get_declared_slice_count(path: Path, page: Page) -> int:
    """Return the slice count in tifffile's own shape description, or 0 if there is none."""
    if not page.is_shaped or page.samplesperpixel > 1:
        return 0
    lengths = tifffile.tifffile.shaped_description_metadata(page.shaped_description)["shape"]
    return to_volume_shape(path, tuple(length for length in lengths if length > 1))[0]
