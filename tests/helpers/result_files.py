"""A segmented log with all of its metadata, and edits to its result directory."""

from pathlib import Path

import nrrd
import numpy as np
from scipy.spatial.transform import Rotation

from ctlog import Label, Log, results
from ctlog.geometry import Geometry
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from tests.helpers.log_phantom import make_asymmetric_phantom

HU_BY_LABEL = (-1000, -200, -400, 150, -600, -900, 3000)
DICOM_DIRECTIONS = np.eye(3)[::-1]
OBLIQUE_DIRECTIONS = Rotation.from_euler("xyz", (20, -35, 70), degrees=True).apply(DICOM_DIRECTIONS)


def make_segmented_log(directions=DICOM_DIRECTIONS, axis=0, scan_path=Path("scans/é =1")):
    """Return the asymmetric phantom with the metadata and provenance of a segmentation."""
    phantom = make_asymmetric_phantom()
    values = np.array(HU_BY_LABEL, np.int16)[phantom.labels]
    patches = [(*voxel, 1, 0.75) for voxel in np.argwhere(phantom.labels > 2)[::7]]
    metadata = SegmentationMetadata(
        pith_mm=phantom.pith_mm,
        patches=np.array(patches, np.float32),
        reduced=values[::2, ::2, ::3],
        strides=(2, 2, 3),
        unit="HU",
        is_refined=True,
        density_transform=(1, 1000),
    )
    provenance = Provenance(
        source=results.RecordedSource(scan_path.absolute(), "xxh128:12"),
        model="default",
        model_digest="34",
        calibration={"name": "mill\n2", "gain": 1.0},
        warnings=("An input warning.",),
        timings_s={"classify": 0.5},
    )
    spacing_mm = np.insert(phantom.spacing_mm[1:], axis, phantom.spacing_mm[0])
    geometry = Geometry(spacing_mm, (-31.5, 12.25, 400), directions)
    return Log(np.moveaxis(phantom.labels, 0, axis), geometry, axis, metadata, provenance, "last")


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def compute_xyz_mm(log, voxel_indices):
    steps_mm = np.array(log.geometry.directions) * np.array(log.spacing_mm)[:, None]
    return np.asarray(voxel_indices) @ steps_mm + log.geometry.origin_xyz_mm


def save_as_slicer(
    directory, log, labels, layered=False, flipped=False, extra_segment=None, clear_mask=None
):
    """Write `labels` cropped, renumbered, with capitalised names, and in RAS if `flipped`.

    `extra_segment` is the name of a segment that is not a class, and whether it is painted.
    `clear_mask` is added to the clear segment, which has its own layer if `layered`.
    """
    low, high = np.argwhere(labels).min(axis=0) - (1, 0, 0), np.argwhere(labels).max(axis=0) + 1
    region = tuple(map(slice, low + 1, high + 1))
    crop = np.pad(labels, 1)[region]  # starts before the scan
    steps_mm = compute_xyz_mm(log, np.eye(3)) - compute_xyz_mm(log, (0, 0, 0))
    header = {"space": "left-posterior-superior", "space origin": compute_xyz_mm(log, low)}
    if flipped:
        crop, steps_mm = crop[::-1], steps_mm * [[-1], [1], [1]] * (-1, -1, 1)
        origin_mm = compute_xyz_mm(log, (high[0] - 1, *low[1:])) * (-1, -1, 1)
        header = {"space": "right-anterior-superior", "space origin": origin_mm}
    masks = {label.name.title(): crop == label for label in list(Label)[:0:-1]}
    if clear_mask is not None:
        masks["Clear"] |= np.pad(clear_mask, 1)[region][:: -1 if flipped else 1]
    if extra_segment:
        name, is_painted = extra_segment
        masks[name] = np.zeros_like(crop, bool)
        masks[name][2, 40, 40] = is_painted
    layers = np.zeros((*crop.shape, 1 + layered), np.uint8)
    for index, (name, mask) in enumerate(masks.items()):
        layer_index, value = (1, 1) if layered and name == "Clear" else (0, index + 1)
        layers[mask, layer_index] = value
        header |= {
            f"Segment{index}_ID": f"Segment_{index}",
            f"Segment{index}_Name": name,
            f"Segment{index}_Layer": layer_index,
            f"Segment{index}_LabelValue": value,
        }
    header["space directions"] = np.vstack([np.full((int(layered), 3), np.nan), steps_mm[::-1]])
    header["kinds"] = ["list"] * layered + ["domain"] * 3
    voxels = layers if layered else layers[..., 0]
    path = directory / results.LABELS_FILE
    nrrd.write(str(path), voxels, header, index_order="C", compression_level=1)
