"""Atomic edits to the labels of a result directory, with detection of concurrent changes."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ctlog.errors import ResultError
from ctlog.labels import UNKNOWN_LABEL, Label
from ctlog.results.directory import read_result, write_result
from ctlog.results.editing.corrections import Corrections, read_corrections, write_corrections
from ctlog.results.editing.ground_truth import find_complete_slices
from ctlog.results.error_translation import translate_write_errors
from ctlog.results.file_names import APPROVED_FILE, CORRECTIONS_FILE, LABELS_FILE
from ctlog.results.result_data import MeasuredLog
from ctlog.results.slicer_segmentation import write_labels
from ctlog.results.transaction import replace_edited_result
from ctlog.utils.atomic_write import atomic_write, make_temporary_path
from ctlog.utils.hashing import hash_bytes

type _Indices = NDArray[np.int64]
type _Labels = NDArray[np.uint8]

_WOOD_LABELS = (Label.CLEAR, Label.KNOT, Label.DECAY)


class EditConflictError(ResultError):
    """The voxels of an edit were changed by someone else since its author saw them."""

    def __init__(self) -> None:
        super().__init__(
            "This edit was not saved, because another tab or program changed the same labels. "
            "Check the current labels, and repeat the edit if it is still needed."
        )


@dataclass(frozen=True, eq=False)
class Edit:
    """A reversible change to the labels, the painted labels and the approvals."""

    voxel_indices: _Indices  # sorted flat indices into the sections
    old_labels: _Labels
    new_labels: _Labels
    old_painted_labels: _Labels  # `UNKNOWN_LABEL` where not painted
    new_painted_labels: _Labels
    added_approvals: frozenset[int] = frozenset()
    removed_approvals: frozenset[int] = frozenset()

    def invert(self) -> "Edit":
        """Return the edit that undoes this one."""
        return Edit(
            self.voxel_indices,
            *(self.new_labels, self.old_labels, self.new_painted_labels, self.old_painted_labels),
            *(self.removed_approvals, self.added_approvals),
        )


class LabelEditor:
    """The labels of one result in memory. Each edit is on disk when its method returns.

    Use the attributes and methods inside `open_transaction`.

    Attributes
    ----------
    sections
        The current labels, with the log's axis first.
    corrections
        The painted voxels, and the slices approved in the viewer.
    external_slices
        The cross-sections that are listed in approved.txt or were edited by another program.
    revision
        A string that changes whenever any of these changes on disk.
    """

    sections: _Labels
    corrections: Corrections
    external_slices: set[int]

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.revision: str | None = None
        self._thread_lock = threading.Lock()
        # The lock file is not in the result, because that directory can be replaced.
        digest = hash_bytes(os.fsencode(Path.home()) + os.fsencode(directory.resolve()))
        self._process_lock = FileLock(Path(tempfile.gettempdir(), f"ctlog-{digest}.lock"))

    @contextmanager
    def open_transaction(self) -> Iterator["LabelEditor"]:
        """Exclude other threads and viewers, and load any changes made by other programs."""
        with self._thread_lock, self._process_lock:
            if (revision := self.read_revision()) != self.revision:
                self._load_result()
                self.revision = revision
            yield self

    def read_revision(self) -> str:
        """Return the revision on disk. This needs no transaction."""
        revision = ""
        for name in (LABELS_FILE, CORRECTIONS_FILE, APPROVED_FILE):
            with suppress(FileNotFoundError):
                status = (self.directory / name).stat()
                revision += f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}:"
        return revision

    def paint_voxels(self, voxel_indices: _Indices, labels: _Labels, seen_labels: _Labels) -> Edit:
        """Give `labels` to voxels, or the model's label where `labels` is `UNKNOWN_LABEL`.

        Raises
        ------
        EditConflictError
            If this would overwrite a label that differs from the one in `seen_labels`.
        """
        voxel_indices, order = np.unique(voxel_indices, return_index=True)
        edit = self._prepare_edit(voxel_indices, labels[order])
        if ((edit.old_labels != seen_labels[order]) & (edit.old_labels != edit.new_labels)).any():
            raise EditConflictError
        return self.apply_edit(edit)

    def set_approval(self, slice_index: int, is_approved: bool) -> Edit:
        """Mark all labels of a cross-section as verified, or remove that mark."""
        edit = self._prepare_edit(np.empty(0, np.int64), np.empty(0, np.uint8))
        slices, approved_slices = frozenset([slice_index]), self.corrections.approved_slices
        if is_approved:
            return self.apply_edit(replace(edit, added_approvals=slices - approved_slices))
        return self.apply_edit(replace(edit, removed_approvals=slices & approved_slices))

    def restore_model_labels(self, slice_index: int | None = None) -> Edit:
        """Remove the corrections and the approval of one cross-section, or of all."""
        voxel_indices, approvals = self.corrections.voxel_indices, self.corrections.approved_slices
        if slice_index is not None:
            voxel_indices = voxel_indices[voxel_indices // self.sections[0].size == slice_index]
            approvals &= {slice_index}
        edit = self._prepare_edit(
            voxel_indices, np.full(len(voxel_indices), UNKNOWN_LABEL, np.uint8)
        )
        return self.apply_edit(replace(edit, removed_approvals=approvals))

    def apply_edit(self, edit: Edit) -> Edit:
        """Apply and save `edit`, and return it.

        Raises
        ------
        EditConflictError
            If its voxels no longer have their old labels.
        ResultError
            If it would remove all wood, or saving fails. The labels on disk are then unchanged.
        """
        indices, voxels = edit.voxel_indices, self.sections.reshape(-1)
        painted_labels, _ = self.corrections.look_up(indices, voxels[indices])
        if (voxels[indices] != edit.old_labels).any() or (
            painted_labels != edit.old_painted_labels
        ).any():
            raise EditConflictError
        corrections = replace(
            self.corrections.update_voxels(indices, edit.new_painted_labels, edit.old_labels),
            approved_slices=self.corrections.approved_slices - edit.removed_approvals
            | edit.added_approvals,
        )
        self.revision = None  # if saving fails, the next transaction loads the files again
        voxels[indices] = edit.new_labels
        if not any(np.isin(section, _WOOD_LABELS).any() for section in self.sections):
            raise ResultError("This edit was not saved, because it would remove all of the wood.")
        with translate_write_errors(self.directory):
            self._save_edit(edit, corrections)
        self.corrections, self.revision = corrections, self.read_revision()
        return edit

    def replace_model_labels(self, log: MeasuredLog) -> None:
        """Replace the result with another segmentation of its scan, keeping all verified labels.

        Files that are not part of a new result, such as a plan, are kept.
        """
        if log.measurements.sections.shape != self.sections.shape:
            raise ResultError(
                f"{self.directory}: expected new labels of shape {self.sections.shape}, got "
                f"{log.measurements.sections.shape}. Segment the scan into another directory."
            )
        voxels = self.sections.reshape(-1)
        complete_slices = self.external_slices | self.corrections.approved_slices
        is_current = voxels[self.corrections.voxel_indices] == self.corrections.painted_labels
        index_arrays = [self.corrections.voxel_indices[is_current]]
        for index in complete_slices:
            is_different = self.sections[index] != log.measurements.sections[index]
            index_arrays.append(index * is_different.size + np.flatnonzero(is_different))
        indices = np.unique(np.concatenate(index_arrays))

        target = self.directory.resolve()
        staging_directory = make_temporary_path(target, "partial")
        try:
            write_result(staging_directory, log)
            with LabelEditor(staging_directory).open_transaction() as staged:
                edit = staged._prepare_edit(indices, voxels[indices])
                staged.apply_edit(replace(edit, added_approvals=frozenset(complete_slices)))
            with translate_write_errors(self.directory):
                if self.read_revision() != self.revision:
                    raise EditConflictError
                replace_edited_result(staging_directory, target)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def _load_result(self) -> None:
        data = read_result(self.directory)
        self._geometry, self._axis = data.geometry, data.axis
        self.sections = np.require(np.moveaxis(data.labels, data.axis, 0), requirements=["C", "W"])
        self.corrections = read_corrections(self.directory, self.sections.shape)
        unapproved = replace(self.corrections, approved_slices=frozenset())
        self.external_slices = find_complete_slices(
            self.directory, self.sections, data.original_checksums, unapproved
        )

    def _prepare_edit(self, voxel_indices: _Indices, painted_labels: _Labels) -> Edit:
        old_labels = self.sections.reshape(-1)[voxel_indices]
        old_painted_labels, model_labels = self.corrections.look_up(voxel_indices, old_labels)
        new_labels = np.where(painted_labels == UNKNOWN_LABEL, model_labels, painted_labels)
        return Edit(voxel_indices, old_labels, new_labels, old_painted_labels, painted_labels)

    def _save_edit(self, edit: Edit, corrections: Corrections) -> None:
        """Write the files in an order that is safe to interrupt.

        A voxel is recorded before its label changes, and its record is removed only afterwards.
        Otherwise the model's label could be lost, and the slice would count as edited externally.
        """
        is_added = edit.new_painted_labels != UNKNOWN_LABEL
        if is_added.any():
            indices, labels = edit.voxel_indices[is_added], edit.new_painted_labels[is_added]
            superset = self.corrections.update_voxels(indices, labels, edit.old_labels[is_added])
            write_corrections(self.directory, superset, self.sections.shape)
        if (edit.new_labels != edit.old_labels).any():
            revision = self.read_revision()
            with atomic_write(self.directory / LABELS_FILE) as temporary_path:
                write_labels(
                    temporary_path, np.moveaxis(self.sections, 0, self._axis), self._geometry
                )
                if self.read_revision() != revision:  # 3D Slicer does not take the lock
                    raise EditConflictError
        if not is_added.all() or edit.added_approvals or edit.removed_approvals:
            write_corrections(self.directory, corrections, self.sections.shape)
