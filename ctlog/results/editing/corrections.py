"""corrections.npz: the voxels that a user painted in the viewer, and the slices they approved."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ResultError
from ctlog.labels import UNKNOWN_LABEL, Label
from ctlog.results.error_translation import translate_read_errors
from ctlog.results.file_names import CORRECTIONS_FILE
from ctlog.utils.atomic_write import atomic_write

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Corrections:
    """A sparse record of edits. The edited labels themselves are in labels.seg.nrrd.

    Attributes
    ----------
    voxel_indices
        The painted voxels, as sorted flat indices into the labels with the log's axis first.
    painted_labels
        The label that the user gave to each of them.
    model_labels
        The label that each of them had before it was first painted.
    approved_slices
        The cross-sections whose labels the user confirmed completely.
    """

    voxel_indices: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    painted_labels: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    model_labels: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    approved_slices: frozenset[int] = frozenset()

    def look_up(
        self, voxel_indices: NDArray[np.int64], current_labels: NDArray[np.uint8]
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the painted labels (`UNKNOWN_LABEL` if none) and the model's labels of voxels."""
        painted_labels, model_labels = (
            np.full_like(current_labels, UNKNOWN_LABEL),
            current_labels.copy(),
        )
        is_painted, positions = self._find_entries(voxel_indices)
        painted_labels[is_painted] = self.painted_labels[positions]
        model_labels[is_painted] = self.model_labels[positions]
        return painted_labels, model_labels

    def update_voxels(
        self,
        voxel_indices: NDArray[np.int64],
        painted_labels: NDArray[np.uint8],
        current_labels: NDArray[np.uint8],
    ) -> "Corrections":
        """Return a copy with the sorted `voxel_indices` painted, or removed for `UNKNOWN_LABEL`."""
        _, model_labels = self.look_up(voxel_indices, current_labels)
        _, replaced_positions = self._find_entries(voxel_indices)
        is_added = painted_labels != UNKNOWN_LABEL
        remaining_indices = np.delete(self.voxel_indices, replaced_positions)
        insert_positions = np.searchsorted(remaining_indices, voxel_indices[is_added])

        def merge_values(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
            return np.insert(np.delete(old, replaced_positions), insert_positions, new[is_added])

        return replace(
            self,
            voxel_indices=merge_values(self.voxel_indices, voxel_indices),
            painted_labels=merge_values(self.painted_labels, painted_labels),
            model_labels=merge_values(self.model_labels, model_labels),
        )

    def expand_slice(
        self, sections: NDArray[np.uint8], slice_index: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the painted labels and the model's labels of a cross-section, as images.

        A voxel that no longer has its painted label, because another program changed it or a save
        was interrupted, counts as not painted.
        """
        section = sections[slice_index]
        start = slice_index * section.size
        entries = slice(*np.searchsorted(self.voxel_indices, [start, start + section.size]))
        pixel_indices = self.voxel_indices[entries] - start
        painted_labels, model_labels = (
            np.full(section.shape, UNKNOWN_LABEL, np.uint8),
            section.copy(),
        )
        painted_labels.flat[pixel_indices] = self.painted_labels[entries]
        model_labels.flat[pixel_indices] = self.model_labels[entries]
        painted_labels[painted_labels != section] = UNKNOWN_LABEL
        return painted_labels, model_labels

    def list_painted_slices(self, sections: NDArray[np.uint8]) -> list[int]:
        """Return the indices of the cross-sections that contain painted voxels."""
        boundaries = np.searchsorted(
            self.voxel_indices, np.arange(len(sections) + 1) * sections[0].size
        )
        return np.flatnonzero(np.diff(boundaries)).tolist()

    def _find_entries(
        self, voxel_indices: NDArray[np.int64]
    ) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Return which of `voxel_indices` are painted, and their positions in this record."""
        positions = np.searchsorted(self.voxel_indices, voxel_indices)
        is_painted = np.append(self.voxel_indices, -1)[positions] == voxel_indices
        return is_painted, positions[is_painted]


def read_corrections(directory: Path, sections_shape: tuple[int, ...]) -> Corrections:
    """Read a result's corrections, which are empty if it has no corrections.npz.

    Raises
    ------
    ResultError
        If the file is damaged, of an unknown format version, or for another grid.
    """
    path = directory / CORRECTIONS_FILE
    if not path.exists():
        return Corrections()
    with translate_read_errors(path, "the viewer's corrections"), path.open("rb") as file:
        arrays = dict(np.load(file))
        if (version := arrays["format_version"].item()) != FORMAT_VERSION:
            raise ResultError(
                f"{path}: expected format version {FORMAT_VERSION}, found {version!r}. "
                "Use the version of ctlog that wrote it."
            )
        if tuple(arrays["sections_shape"]) != tuple(sections_shape):
            raise ValueError("it belongs to labels of another size")
        indices, approved = arrays["voxel_indices"].astype(np.int64), arrays["approved_slices"]
        labels = np.stack([arrays["painted_labels"], arrays["model_labels"]]).astype(np.uint8)
        if (
            labels.shape != (2, *indices.shape)
            or labels.max(initial=0) > max(Label)
            or (np.diff(indices, prepend=-1, append=np.prod(sections_shape)) <= 0).any()
            or ((approved < 0) | (approved >= sections_shape[0])).any()
        ):
            raise ValueError("values out of range")
        return Corrections(indices, labels[0], labels[1], frozenset(approved.tolist()))


def write_corrections(
    directory: Path, corrections: Corrections, sections_shape: tuple[int, ...]
) -> None:
    """Write corrections.npz atomically, or delete it if `corrections` is empty."""
    path = directory / CORRECTIONS_FILE
    if not (len(corrections.voxel_indices) or corrections.approved_slices):
        path.unlink(missing_ok=True)
        return
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            sections_shape=sections_shape,
            voxel_indices=corrections.voxel_indices,
            painted_labels=corrections.painted_labels,
            model_labels=corrections.model_labels,
            approved_slices=np.array(sorted(corrections.approved_slices), np.int64),
        )
