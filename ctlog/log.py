"""`Log`: the public interface to a segmented and measured log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog import results
from ctlog.defects import Defect, Knot
from ctlog.errors import CtlogError, ResultError, ScanError
from ctlog.geometry import Geometry
from ctlog.measure.density import Wood
from ctlog.measure.label_validation import detect_label_axis, validate_labels
from ctlog.measure.measurements import measure_log
from ctlog.measure.whorls import Whorl
from ctlog.mesh import Mesh
from ctlog.reslice.density import sample_density_kg_m3
from ctlog.reslice.grain_volume import GrainVolume
from ctlog.reslice.planes import Face, sample_curved_face, sample_flat_faces, sample_plane
from ctlog.reslice.points import sample_nearest_labels
from ctlog.results.result_data import compute_section_checksums, find_edited_slices
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from ctlog.spatial import coordinates
from ctlog.spatial.log_frame import LogEnd

if TYPE_CHECKING:
    from PIL.Image import Image
    from pyvista import Plotter, PolyData

    from ctlog.scan import Scan


class Log:
    """A log's labels on the scan's grid, with their measurements.

    Create one with `Segmenter.segment`, `load_log` or `Log.from_labels`. The constructor does not
    validate `labels`. Scan positions are index × spacing in mm, in (slice, row, column) order.

    Attributes
    ----------
    labels : ndarray
        (slices, rows, columns) read-only uint8 `Label` values.
    sections : ndarray
        The same labels with the log's axis first.
    geometry : Geometry
        The position of `labels` in the scanner.
    spacing_mm : tuple of float
        The voxel size of `labels`.
    axis : int
        The axis of `labels` that is parallel to the log.
    shape : Shape
        Length, diameters, taper, sweep, ovality and bark.
    pith_mm : ndarray
        (n, 2) row and column of the pith in each cross-section; NaN where there is no wood.
    defects : tuple of Defect
        Sorted from the butt to the top.
    edited_slices : tuple of int
        The cross-sections whose labels were changed after they were first saved.
    provenance : Provenance
        The scan, model and settings that produced the labels.
    """

    def __init__(
        self,
        labels: NDArray[np.uint8],
        geometry: Geometry,
        axis: int = 0,
        metadata: SegmentationMetadata | None = None,
        provenance: Provenance | None = None,
        butt: LogEnd | None = None,
        original_checksums: Sequence[int] | None = None,
    ) -> None:
        start_s = perf_counter()
        self.geometry, self.spacing_mm, self.axis = geometry, geometry.spacing_mm, int(axis)
        self.metadata = metadata or SegmentationMetadata()
        self.provenance = replace(
            provenance or Provenance(), spacing_mm=self.spacing_mm, unit=self.metadata.unit
        )
        self.edited_slices: tuple[int, ...] = ()
        if original_checksums is not None:
            sections = np.ascontiguousarray(np.moveaxis(labels, axis, 0))
            labels = np.moveaxis(sections, 0, axis)
            self.original_checksums = original_checksums
            self.edited_slices = find_edited_slices(sections, original_checksums)

        self.measurements = measurements = measure_log(
            labels, geometry, self.axis, self.metadata, butt, self.edited_slices
        )
        self.labels, self.sections = measurements.labels, measurements.sections
        self.frame, self.encoded_labels = measurements.frame, measurements.encoded_labels
        self.shape, self.pith_mm = measurements.shape, measurements.pith_mm
        self.defects = measurements.defects
        self.timings_s = {"measure": perf_counter() - start_s, **self.provenance.timings_s}

    @classmethod
    def from_labels(
        cls,
        labels: ArrayLike,
        spacing_mm: Sequence[float],
        *,
        axis: int | None = None,
        butt: LogEnd | None = None,
    ) -> "Log":
        """Measure a copy of labels from any source.

        Parameters
        ----------
        labels
            (slices, rows, columns) `Label` values. A 2D array is one slice.
        spacing_mm
            Distance between slices, rows and columns.
        axis
            The axis of `labels` that is parallel to the log. Detected if None.
        butt
            Whether the "first" or "last" cross-section is the butt. Inferred from taper if None.

        Returns
        -------
        Log

        Raises
        ------
        ScanError
            If `labels`, `spacing_mm` or `axis` is invalid, or `labels` contains no wood.
        """
        array = validate_labels(labels)
        if axis not in (None, 0, 1, 2):
            raise ScanError(f"Expected the log's axis to be 0, 1, 2 or None, got {axis!r}.")
        geometry = Geometry(spacing_mm)  # type: ignore[arg-type]
        if axis is None:
            axis = detect_label_axis(array, geometry.spacing_mm)
        sections = np.moveaxis(array, axis, 0).astype(np.uint8, order="C")
        return cls(np.moveaxis(sections, 0, axis), geometry, axis, butt=butt)

    def __repr__(self) -> str:
        return f"<Log of {self.shape.length_mm:.0f} mm with {len(self.defects)} defects>"

    @property
    def knots(self) -> tuple[Knot, ...]:
        """The knots among `defects`."""
        return self.measurements.knots

    @property
    def whorls(self) -> tuple[Whorl, ...]:
        """The whorls, from the butt to the top. Empty if the branches are scattered."""
        return self.measurements.whorls

    @property
    def diameter_mm(self) -> NDArray[np.float64]:
        """(n,) diameter under bark of each cross-section; NaN where the field truncates it."""
        return self.measurements.diameter_mm

    @property
    def outline_mm(self) -> NDArray[np.float64]:
        """(n, 72, 2) row and column of each outline under bark; NaN where there is no wood."""
        return self.measurements.outline_mm

    @property
    def volumes_mm3(self) -> dict[str, float]:
        """The volume of each class except background, by class name."""
        return self.measurements.volumes_mm3

    @property
    def wood(self) -> Wood:
        """Mean density and heartwood diameter, where the scan shows them."""
        return self.measurements.wood

    @property
    def warnings(self) -> tuple[str, ...]:
        """Conditions that make the result uncertain, or the log unsuitable for sawing."""
        return (*self.provenance.warnings, *self.measurements.warnings)

    @cached_property
    def original_checksums(self) -> Sequence[int]:
        """The checksum of each cross-section before any edit."""
        return compute_section_checksums(self.sections)

    @cached_property
    def grain_volume(self) -> GrainVolume:
        """The labels in the memory layout that `faces`, `cut` and sawing use."""
        return GrainVolume(self.measurements)

    @cached_property
    def meshes(self) -> dict[str, Mesh]:
        """`surfaces` as plain arrays."""
        from ctlog.render.mesh import build_meshes

        return build_meshes(self.measurements.aligned)

    @cached_property
    def surfaces(self) -> "dict[str, PolyData]":
        """A PyVista surface for each class present, by name, in the scanner's x, y, z in mm."""
        from ctlog.render.plotter import to_polydata

        return {name: to_polydata(mesh) for name, mesh in self.meshes.items()}

    def sample(self, points_mm: ArrayLike) -> NDArray[np.uint8]:
        """Look up the nearest label at scan positions.

        Parameters
        ----------
        points_mm
            (..., 3) scan positions.

        Returns
        -------
        ndarray
            (...) labels; background outside the scan.
        """
        return sample_nearest_labels(self.labels, self.spacing_mm, points_mm)

    def faces(
        self,
        origin_mm: ArrayLike,
        along_mm: ArrayLike,
        across_mm: ArrayLike,
        pixel_mm: ArrayLike = (10, 1),
    ) -> NDArray[np.uint8]:
        """Sample the labels on any number of rectangles.

        Parameters
        ----------
        origin_mm
            (..., 3) scan position of one corner of each rectangle.
        along_mm, across_mm
            (..., 3) vectors of its two sides.
        pixel_mm
            Pixel size along and across.

        Returns
        -------
        ndarray
            (..., along, across) labels.

        Raises
        ------
        CtlogError
            If an argument has the wrong shape or is not finite.
        """
        return sample_flat_faces(self.grain_volume, origin_mm, along_mm, across_mm, pixel_mm)

    def curved_face(
        self, path_mm: ArrayLike, across_mm: ArrayLike, pixel_mm: ArrayLike = (10, 1)
    ) -> NDArray[np.uint8]:
        """Sample the labels on the face that a saw opens along a curved path.

        Parameters
        ----------
        path_mm
            (n, 3) scan positions of one edge of the face.
        across_mm
            The vector from that edge to the other.
        pixel_mm
            Pixel size along and across.

        Returns
        -------
        ndarray
            (along, across) labels.

        Raises
        ------
        CtlogError
            If an argument has the wrong shape or is not finite.
        """
        return sample_curved_face(self.grain_volume, path_mm, across_mm, pixel_mm)

    def cut(self, point_mm: ArrayLike, normal: ArrayLike, pixel_mm: ArrayLike = (10, 1)) -> Face:
        """Sample the whole face that a plane opens.

        Parameters
        ----------
        point_mm, normal
            A scan position on the plane, and the plane's normal vector.
        pixel_mm
            Pixel size along and across the log.

        Returns
        -------
        Face
            Its first row is at the butt.

        Raises
        ------
        CtlogError
            If an argument has the wrong shape or is not finite.
        """
        return sample_plane(self.grain_volume, point_mm, normal, pixel_mm)

    def defects_in(self, low_mm: ArrayLike, high_mm: ArrayLike) -> tuple[Defect, ...]:
        """Find the defects whose bounding boxes intersect a box.

        Parameters
        ----------
        low_mm, high_mm
            Scan positions of two opposite corners.

        Returns
        -------
        tuple of Defect
        """
        boxes_mm = self.measurements.defect_boxes_mm
        indices = coordinates.find_intersecting_boxes(boxes_mm, low_mm, high_mm)
        return tuple(self.defects[index] for index in indices)

    def outline_at(self, height_mm: ArrayLike) -> NDArray[np.float64]:
        """Interpolate the outline under bark.

        Parameters
        ----------
        height_mm
            Distances from the butt.

        Returns
        -------
        ndarray
            (..., 72, 3) scan positions; NaN beyond the log's ends.
        """
        aligned = self.measurements.aligned
        return coordinates.interpolate_outlines(aligned.frame, aligned.outline_mm, height_mm)

    def centre_line_at(self, height_mm: ArrayLike) -> NDArray[np.float64]:
        """Interpolate the centres of the cross-sections under bark.

        Parameters
        ----------
        height_mm
            Distances from the butt.

        Returns
        -------
        ndarray
            (..., 3) scan positions; NaN beyond the log's ends.
        """
        aligned = self.measurements.aligned
        centres_mm = aligned.encoded_labels.centre_mm[:, None]
        return coordinates.interpolate_outlines(aligned.frame, centres_mm, height_mm)[..., 0, :]

    def sample_density(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Interpolate the density in the reduced scan that the log keeps.

        Parameters
        ----------
        points_mm
            (..., 3) scan positions.

        Returns
        -------
        ndarray
            Densities in kg/m³ of shape (...); NaN outside the scan.

        Raises
        ------
        CtlogError
            If the log has no calibrated scan, or a position is not finite.
        """
        return sample_density_kg_m3(self.metadata, self.frame, self.sections.shape, points_mm)

    def to_scan_mm(
        self, height_mm: ArrayLike, azimuth_deg: ArrayLike, radius_mm: ArrayLike
    ) -> NDArray[np.float64]:
        """Convert log coordinates to scan positions.

        Parameters
        ----------
        height_mm, azimuth_deg, radius_mm
            Distance from the butt, and polar coordinates about the pith. They are broadcast.

        Returns
        -------
        ndarray
            (..., 3) scan positions.
        """
        aligned = self.measurements.aligned
        return coordinates.cylindrical_to_scan(
            aligned.frame, aligned.pith_mm, height_mm, azimuth_deg, radius_mm
        )

    def from_scan_mm(self, points_mm: ArrayLike) -> tuple[NDArray[np.float64], ...]:
        """Convert scan positions to log coordinates.

        Parameters
        ----------
        points_mm
            (..., 3) scan positions.

        Returns
        -------
        height_mm, azimuth_deg, radius_mm : ndarray
        """
        aligned = self.measurements.aligned
        return coordinates.scan_to_cylindrical(aligned.frame, aligned.pith_mm, points_mm)

    def plot(self, **options: Any) -> "Plotter":
        """Create a 3D view for a notebook or a desktop window.

        Parameters
        ----------
        **options
            Passed to `pyvista.Plotter`.

        Returns
        -------
        pyvista.Plotter
            Call its `show` method.
        """
        from ctlog.render.plotter import create_plotter

        aligned = self.measurements.aligned
        return create_plotter(self.surfaces, aligned.frame, aligned.pith_mm, **options)

    def preview(self) -> "Image":
        """Render the image that `save` writes as preview.png."""
        from ctlog.render.preview import render_preview

        return render_preview(self.measurements.aligned, self.meshes, self.warnings)

    def summary(self) -> dict[str, Any]:
        """Return the content of log.json."""
        return results.serialize_summary(self)

    def to_geometry(self) -> dict[str, Any]:
        """Return the content of geometry.json."""
        return results.serialize_geometry(self.measurements)

    def save(self, folder: results.PathLike, scan: "Scan | None" = None) -> None:
        """Write a result directory atomically.

        Parameters
        ----------
        folder
            A new or empty directory, or a previous result with unedited labels. Any table of that
            result that a user has edited is kept as a backup.
        scan
            The scan that was segmented, to store at full resolution instead of the reduced scan.
            This lets training use every voxel of a scan that has no file of its own.

        Raises
        ------
        ResultError
            If `folder` contains edited labels or other files, or cannot be written, or if `scan`
            is not the one that was segmented.
        """
        results.write_result(folder, self if scan is None else self._copy_with_full_scan(scan))

    def _copy_with_full_scan(self, scan: "Scan") -> "Log":
        from ctlog.inference.protocols import to_numpy

        if scan.shape != self.labels.shape:
            raise ResultError(f"Expected a scan of shape {self.labels.shape}, got {scan.shape}.")
        values = np.moveaxis(to_numpy(scan.values), self.axis, 0)
        reduced_values = values[tuple(slice(None, None, step) for step in self.metadata.strides)]
        expected_values = reduced_values if self.metadata.reduced is None else self.metadata.reduced
        if not np.array_equal(reduced_values.astype(expected_values.dtype), expected_values):
            raise ResultError(
                "Expected the scan that was segmented, got one with other values. Save the log "
                "before the scan's array is reused."
            )
        metadata = replace(
            self.metadata,
            reduced=values.astype(expected_values.dtype, copy=False),
            strides=(1, 1, 1),
            unit=scan.unit,
            density_transform=scan.density_transform,
        )
        butt = self.shape.butt if self.shape.butt_known_by == "user" else None
        return Log(
            self.labels,
            self.geometry,
            self.axis,
            metadata,
            self.provenance,
            butt,
            self.original_checksums,
        )


def load_log(folder: results.PathLike) -> Log:
    """Read a result directory and measure its current labels, including any edits.

    Parameters
    ----------
    folder
        A directory that `Log.save` or ``ctlog segment`` wrote.

    Returns
    -------
    Log

    Raises
    ------
    ResultError
        If a file is missing, damaged or of an unknown format version.
    """
    result_data = results.read_result(folder)
    try:
        return Log(**vars(result_data))
    except CtlogError as error:
        raise ResultError(f"{folder}: {error}") from error
