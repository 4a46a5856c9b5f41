"""The supported scan formats, with their file suffixes, signatures and readers."""

import pkgutil
from enum import Enum
from pathlib import Path

from ctlog.io.formats.base import ScanReader
from ctlog.io.scan_data import RawLayout

ZIP_SUFFIXES = (".zip", ".npz")
SUPPORTED_FORMATS_TEXT = "DICOM, NRRD, NIfTI, MetaImage, TIFF, PNG, JPEG, BMP or .npy"


class Format(Enum):
    """A scan format.

    Attributes
    ----------
    reader_name
        "module:class" of the `ScanReader`, relative to this package. It is imported on first
        use, so that reading one format does not load the libraries of the others.
    suffixes
        Lower-case file name suffixes.
    signatures
        Byte strings that identify the format at offset 0.
    """

    DICOM = "dicom.reader:DicomReader", (".dcm", ".dicom", ".ima")
    NRRD = "nrrd:NrrdReader", (".nrrd", ".nhdr"), (b"NRRD000",)
    METAIMAGE = "metaimage:MetaImageReader", (".mha", ".mhd")
    NIFTI = "nifti:NiftiReader", (".nii", ".nii.gz")
    TIFF = (
        "tiff.reader:TiffReader",
        (".tif", ".tiff", ".btf", ".companion.ome", ".ome"),
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    )
    RASTER_IMAGE = (
        "raster_image:RasterImageReader",
        (".png", ".jpg", ".jpeg", ".bmp"),
        (b"\x89PNG", b"\xff\xd8\xff"),
    )
    NPY = "npy:NpyReader", (".npy",), (b"\x93NUMPY",)
    RAW = "raw:RawReader", (".raw", ".vol", ".bin")

    def __init__(
        self, reader_name: str, suffixes: tuple[str, ...], signatures: tuple[bytes, ...] = ()
    ) -> None:
        self.reader_name = reader_name
        self.suffixes = suffixes
        self.signatures = signatures

    def create_reader(self, input_path: Path, raw_layout: RawLayout) -> ScanReader:
        """Import and instantiate the reader of this format."""
        reader_class: type[ScanReader] = pkgutil.resolve_name(f"{__package__}.{self.reader_name}")
        return reader_class(input_path, raw_layout)
