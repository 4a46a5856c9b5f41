"""Fast extraction of the DICOM attributes that the reader uses."""

from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue

from ctlog.utils.number_parsing import parse_decimal

type Attributes = dict[str, Any]

_KEYWORDS = """
    ImageType SOPClassUID Modality SeriesInstanceUID SeriesNumber SeriesDescription InstanceNumber
    ImagePositionPatient ImageOrientationPatient SliceLocation SliceThickness SpacingBetweenSlices
    FrameOfReferenceUID AcquisitionNumber ImagesInAcquisition
    FloatPixelPaddingValue FloatPixelPaddingRangeLimit
    DoubleFloatPixelPaddingValue DoubleFloatPixelPaddingRangeLimit
    PixelSpacing NominalScannedPixelSpacing SliceLocationVector
    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation
    BitsAllocated BitsStored PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit
    RescaleSlope RescaleIntercept RescaleType ModalityLUTSequence
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
""".split()  # noqa: SIM905
_KEYWORD_BY_TAG = {keyword_dict[keyword]: keyword for keyword in _KEYWORDS}
_FUNCTIONAL_GROUP_KEYWORDS = (
    "PixelMeasuresSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
    "PixelValueTransformationSequence",
)
REQUIRED_TAGS = list(_KEYWORD_BY_TAG)


class AttributeExtractor:
    """Converts raw data elements to Python values, with a cache.

    pydicom takes longer to convert a value than to parse it, and nearly all values are identical
    in the files of a series.
    """

    def __init__(self) -> None:
        self._cache: dict[tuple[Any, ...], Any] = {}

    def extract_attributes(self, dataset: pydicom.Dataset) -> Attributes:
        """Return the non-empty values of `REQUIRED_TAGS`, by keyword."""
        attributes = {}
        for element in list(dataset.values()):
            if keyword := _KEYWORD_BY_TAG.get(int(element.tag)):
                value = self._convert_element(dataset, element)
                if value is not None and value != "":
                    attributes[keyword] = value
        return attributes

    def extract_functional_groups(self, groups: pydicom.Dataset) -> Attributes:
        """Return the attributes in one item of a functional groups sequence."""
        attributes: Attributes = {}
        for keyword in _FUNCTIONAL_GROUP_KEYWORDS:
            for item in groups.get(keyword) or ():
                attributes |= self.extract_attributes(item)
        return attributes

    def extract_transfer_syntax(self, dataset: pydicom.Dataset) -> uid.UID:
        """Return the declared transfer syntax, or an uncompressed one if there is no file meta."""
        element = dataset.file_meta.get_item(keyword_dict["TransferSyntaxUID"])
        if element is None or not element.value:
            return uid.ImplicitVRLittleEndian
        transfer_syntax: uid.UID = self._convert_element(dataset.file_meta, element)
        return transfer_syntax

    def _convert_element(self, dataset: pydicom.Dataset, element: Any) -> Any:
        if not isinstance(element, RawDataElement):
            return element.value
        key = (int(element.tag), element.value, element.is_little_endian)
        if key not in self._cache:
            # Some exporters write decimal commas. Implicit VR files do not store the VR.
            if dictionary_VR(element.tag) == "DS" and element.value:
                tokens = element.value.strip(b" \0").decode("ascii").split("\\")
                self._cache[key] = [
                    parse_decimal(token) for token in tokens if token.strip()
                ] or None
            else:
                self._cache[key] = dataset[element.tag].value
        return self._cache[key]


def get_numbers(attributes: Attributes, keyword: str) -> list[float]:
    """Return the values of a numeric attribute, or an empty list if it is absent."""
    value = attributes.get(keyword, [])
    return [float(item) for item in (value if isinstance(value, list | MultiValue) else [value])]


def get_number(attributes: Attributes, keyword: str) -> float | None:
    """Return the first value of a numeric attribute, or None if it is absent."""
    return next(iter(get_numbers(attributes, keyword)), None)


def reinterpret_sign(value: int, dtype: np.dtype[Any]) -> int:
    """Give a 16-bit value the signedness of `dtype`: exporters confuse the VRs US and SS."""
    return (value + 2**15) % 2**16 - 2**15 if dtype.kind == "i" else value % 2**16
