"""Simulated logs on disk: a scan, and a result directory with its true labels."""

from pathlib import Path

from ctlog.geometry import Geometry
from ctlog.log import Log
from ctlog.results import write_scan
from ctlog.scan import read_scan
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from ctlog.simulate import SimulatedLog

_PREVIEW_STRIDE = 3


def save_simulated_log(log: SimulatedLog, scan_path: Path, truth_directory: Path) -> None:
    write_scan(scan_path, log.values, Geometry(log.spacing_mm), log.unit)
    scan = read_scan(scan_path)
    metadata = SegmentationMetadata(
        log.pith_mm,
        reduced=log.values[:, ::_PREVIEW_STRIDE, ::_PREVIEW_STRIDE],
        strides=(1, _PREVIEW_STRIDE, _PREVIEW_STRIDE),
        unit=log.unit,
        density_transform=scan.density_transform,
    )
    Log(log.labels, scan.geometry, 0, metadata, Provenance(scan.source), "first").save(
        truth_directory
    )
