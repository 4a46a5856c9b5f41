"""Write a volume in HU as a DICOM series, with one uncompressed file per slice."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid

INTERCEPT_HU = -1024


def write_series(directory: Path, hu: NDArray[np.int16], spacing_mm: tuple[float, ...]) -> Path:
    directory.mkdir(parents=True)
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.SOPClassUID, image.Modality = uid.CTImageStorage, "CT"
    image.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
    image.StudyInstanceUID, image.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    image.SeriesNumber, image.SeriesDescription = 1, "Log"
    image.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    image.SliceThickness, image.PixelSpacing = spacing_mm[0], list(spacing_mm[1:])
    image.RescaleSlope, image.RescaleIntercept, image.RescaleType = 1, INTERCEPT_HU, "HU"
    for index, plane in enumerate(hu):
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = [0, 0, index * spacing_mm[0]]
        stored = (plane.clip(INTERCEPT_HU) - INTERCEPT_HU).astype(np.uint16)
        image.set_pixel_data(stored, "MONOCHROME2", 16)
        image.save_as(directory / f"IM{index + 1:04}.dcm", enforce_file_format=True)
    return directory
