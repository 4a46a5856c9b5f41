"""Parsing of DICOM headers into per-frame metadata."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.filereader import read_partial

from ctlog.geometry import Triple, to_float_triple
from ctlog.io.formats.dicom.attributes import (
    REQUIRED_TAGS,
    AttributeExtractor,
    Attributes,
    get_number,
    get_numbers,
    reinterpret_sign,
)
from ctlog.io.formats.dicom.modality_lut import ModalityLut
from ctlog.io.formats.dicom.pixel_data import PixelData
from ctlog.io.read_errors import make_corrupt_file_error, translate_read_errors
from ctlog.io.size_limits import validate_shape
from ctlog.units import parse_value_unit

AXIAL_ORIENTATION = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

_PIXEL_DATA_TAG = 0x7FE00010
_FLOAT_PIXEL_DATA_TAGS = (0x7FE00008, 0x7FE00009)
_PADDING_KEYWORDS = ("PixelPaddingValue", "PixelPaddingRangeLimit")
_SCREEN_CAPTURE_TYPES = {"SCREEN SAVE", "SCREEN CAPTURE", "SCREENSHOT", "DOSE_INFO", "CT_SOM5 PROT"}


@dataclass(frozen=True)
class _PixelElement:
    """The header of the pixel data element, as it is actually encoded."""

    tag: int
    offset_bytes: int
    length_bytes: int


@dataclass(frozen=True, slots=True)
class DicomFrame:
    """The metadata of one slice. None means that the header omits a value."""

    pixel_data: PixelData
    index: int  # within the file
    series_uid: str
    series_number: str
    series_description: str
    frame_of_reference_uid: str
    acquisition_number: str
    declared_image_count: float | None  # ImagesInAcquisition
    is_localizer: bool
    is_screen_capture: bool  # or another rendering, such as a dose report or a label map
    instance_number: float | None
    position_xyz_mm: Triple | None
    orientation: tuple[float, ...] | None  # ImageOrientationPatient
    pixel_spacing_mm: tuple[float, float] | None
    thickness_mm: float | None
    declared_step_mm: float | None  # SpacingBetweenSlices
    slope: float
    intercept: float
    lut: ModalityLut | None  # replaces the slope and intercept
    unit: str | None

    @property
    def name(self) -> str:
        """The file name, with the frame number if the file has several frames."""
        name = self.pixel_data.path.name
        return name if self.pixel_data.frame_count == 1 else f"frame {self.index + 1} of {name}"

    @property
    def shape(self) -> tuple[int, int]:
        """Number of rows and columns."""
        return self.pixel_data.row_count, self.pixel_data.column_count

    @property
    def series_name(self) -> str:
        """The series number and description, which a result records."""
        return f"{self.series_number} {self.series_description}".strip()

    @property
    def directions(self) -> NDArray[np.float64]:
        """Unit vectors along which the slice, row and column indices increase."""
        column_axis, row_axis = np.reshape(self.orientation or AXIAL_ORIENTATION, (2, 3))
        axes = np.array([np.cross(column_axis, row_axis), row_axis, column_axis])
        return np.asarray(axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-12))


def read_frames(paths: Iterable[Path]) -> list[DicomFrame]:
    """Parse the headers of `paths`. Files without an image, such as a DICOMDIR, are skipped."""
    extractor = AttributeExtractor()
    frames = []
    for path in paths:
        with translate_read_errors(path, "a valid DICOM header"), path.open("rb") as stream:
            frames += _read_file_frames(path, stream, extractor)
    return frames


def _read_file_frames(
    path: Path, stream: BinaryIO, extractor: AttributeExtractor
) -> list[DicomFrame]:
    dataset, element = _read_header(stream)
    attributes = extractor.extract_attributes(dataset)
    if "Rows" not in attributes or element is None:
        sop_class = attributes.get("SOPClassUID") or dataset.file_meta.get(
            "MediaStorageSOPClassUID"
        )
        if sop_class and _is_non_image_class(uid.UID(sop_class)):
            return []
        raise make_corrupt_file_error(
            path, "a DICOM image", "a file truncated before its pixel data, or not a DICOM file"
        )

    syntax = extractor.extract_transfer_syntax(dataset)
    byte_order = "<" if dataset.original_encoding[1] else ">"
    pixel_data = _create_pixel_data(path, attributes, syntax, element, byte_order)

    for groups in attributes.get("SharedFunctionalGroupsSequence", ()):
        attributes |= extractor.extract_functional_groups(groups)
    per_frame_groups = attributes.get("PerFrameFunctionalGroupsSequence")
    frame_count = pixel_data.frame_count
    if not per_frame_groups or pixel_data.unsupported_reason:
        return [_create_frame(pixel_data, index, attributes) for index in range(frame_count)]
    if len(per_frame_groups) != frame_count:
        raise make_corrupt_file_error(
            path, f"functional groups for {frame_count} frames", str(len(per_frame_groups))
        )
    return [
        _create_frame(pixel_data, index, attributes | extractor.extract_functional_groups(groups))
        for index, groups in enumerate(per_frame_groups)
    ]


def _read_header(stream: BinaryIO) -> tuple[Dataset, _PixelElement | None]:
    """Parse up to the pixel data, whose offset depends on the VR encoding that pydicom detects."""
    element = None

    def is_pixel_data(tag: int, vr: str | None, length: int) -> bool:
        nonlocal element
        if tag >> 16 == 0x7FE0 and int(tag) in (_PIXEL_DATA_TAG, *_FLOAT_PIXEL_DATA_TAGS):
            element = _PixelElement(int(tag), stream.tell(), length)
            return True
        return False

    return read_partial(stream, is_pixel_data, force=True, specific_tags=REQUIRED_TAGS), element


def _is_non_image_class(sop_class: uid.UID) -> bool:
    if sop_class.is_private:  # a truncated UID also counts as private
        return not uid.CTImageStorage.startswith(sop_class)
    return "Storage" in sop_class.name and "Image" not in sop_class.name


def _create_pixel_data(
    path: Path, attributes: Attributes, syntax: uid.UID, element: _PixelElement, byte_order: str
) -> PixelData:
    frame_count = int(attributes.get("NumberOfFrames") or 1)
    validate_shape(path, (frame_count, attributes["Rows"], attributes["Columns"]))
    bits_allocated = attributes["BitsAllocated"]
    photometric = attributes.get("PhotometricInterpretation", "MONOCHROME2")
    unsupported_reason = None
    if attributes.get("SamplesPerPixel", 1) != 1 or not photometric.startswith("MONOCHROME"):
        unsupported_reason = "a colour image"
    elif bits_allocated not in (8, 16, 32, 64):
        unsupported_reason, bits_allocated = f"{bits_allocated}-bit pixels", 8
    is_float = element.tag in _FLOAT_PIXEL_DATA_TAGS
    kind = "f" if is_float else "i" if attributes.get("PixelRepresentation") else "u"
    dtype = np.dtype(f"{byte_order}{kind}{bits_allocated // 8}")
    prefix = ("Float" if bits_allocated == 32 else "DoubleFloat") if is_float else ""
    padding_values = [
        value if is_float else reinterpret_sign(int(value), dtype)
        for keyword in _PADDING_KEYWORDS
        if isinstance(value := attributes.get(prefix + keyword), int | float)
    ]
    return PixelData(
        path=path,
        transfer_syntax=syntax,
        offset_bytes=element.offset_bytes,
        length_bytes=element.length_bytes,
        frame_count=frame_count,
        row_count=attributes["Rows"],
        column_count=attributes["Columns"],
        dtype=dtype,
        bits_stored=min(attributes.get("BitsStored") or bits_allocated, bits_allocated),
        padding_range=(min(padding_values), max(padding_values)) if padding_values else None,
        unsupported_reason=unsupported_reason,
    )


def _is_screen_capture(attributes: Attributes) -> bool:
    image_type = attributes.get("ImageType", ())
    if any(name in image_type for name in _SCREEN_CAPTURE_TYPES):
        return True
    has_geometry = "ImagePositionPatient" in attributes or "PixelSpacing" in attributes
    is_secondary_capture = attributes.get("SOPClassUID", "").startswith(
        uid.SecondaryCaptureImageStorage
    )
    return attributes.get("Modality") == "SEG" or (is_secondary_capture and not has_geometry)


def _get_position_xyz_mm(
    pixel_data: PixelData, index: int, attributes: Attributes
) -> Triple | None:
    position = get_numbers(attributes, "ImagePositionPatient")
    if pixel_data.frame_count > 1 and not attributes.get("PerFrameFunctionalGroupsSequence"):
        locations = get_numbers(attributes, "SliceLocationVector")[index : index + 1]
        position = [0, 0, *locations] if locations else position
    elif not position:
        position = [0, 0, *get_numbers(attributes, "SliceLocation")]
    return to_float_triple(position) if len(position) == 3 else None


def _create_frame(pixel_data: PixelData, index: int, attributes: Attributes) -> DicomFrame:
    orientation = get_numbers(attributes, "ImageOrientationPatient")
    spacing_mm = get_numbers(attributes, "PixelSpacing") or get_numbers(
        attributes, "NominalScannedPixelSpacing"
    )
    slope = get_number(attributes, "RescaleSlope")
    intercept = get_number(attributes, "RescaleIntercept")
    unit, lut = parse_value_unit(attributes.get("RescaleType")), None
    if lut_items := attributes.get("ModalityLUTSequence"):
        lut = ModalityLut.from_item(lut_items[0], pixel_data.dtype)
        slope, intercept, unit = 1, 0, parse_value_unit(lut.output_type)
    elif intercept is None and attributes.get("PhotometricInterpretation") == "MONOCHROME1":
        slope, intercept = -1, -1 if pixel_data.dtype.kind == "i" else 2**pixel_data.bits_stored - 1
    # The modality CT implies HU, but industrial scanners also use it for uncalibrated values.
    implies_hu = attributes.get("Modality") == "CT" and "RescaleType" not in attributes
    if implies_hu and intercept is not None and -1100 <= intercept <= -1000:
        unit = "HU"
    return DicomFrame(
        pixel_data=pixel_data,
        index=index,
        series_uid=attributes.get("SeriesInstanceUID", ""),
        series_number=str(attributes.get("SeriesNumber", "")),
        series_description=str(attributes.get("SeriesDescription", "")),
        frame_of_reference_uid=attributes.get("FrameOfReferenceUID", ""),
        acquisition_number=str(attributes.get("AcquisitionNumber", "")),
        declared_image_count=get_number(attributes, "ImagesInAcquisition"),
        is_screen_capture=_is_screen_capture(attributes),
        is_localizer="LOCALIZER" in attributes.get("ImageType", ()),
        instance_number=get_number(attributes, "InstanceNumber"),
        position_xyz_mm=_get_position_xyz_mm(pixel_data, index, attributes),
        orientation=tuple(orientation) if len(orientation) == 6 and any(orientation) else None,
        pixel_spacing_mm=(spacing_mm[0], spacing_mm[-1]) if spacing_mm else None,
        thickness_mm=get_number(attributes, "SliceThickness"),
        declared_step_mm=get_number(attributes, "SpacingBetweenSlices"),
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        lut=lut,
        unit=unit,
    )
