"""The remote procedures that edit labels. Each takes the name of a log first."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ctlog import results
from ctlog.errors import CtlogError
from ctlog.labels import UNKNOWN_LABEL, Label
from ctlog.model import Model
from ctlog.utils.file_access import check_writable
from ctlog.viewer.api.log_repository import DirectoryLogRepository
from ctlog.viewer.api.serialization import (
    JsonObject,
    decode_array,
    encode_array,
    escape_surrogates,
    round_values,
)
from ctlog.viewer.editing.file_updater import DerivedFileUpdater
from ctlog.viewer.editing.scan_slices import ScanSliceReader
from ctlog.viewer.editing.uncertainty import suggest_slices

_MAX_SESSION_COUNT = 2  # each has a copy of its log's labels
_MAX_HISTORY_VOXELS = 30_000_000  # 12 bytes each; older edits can no longer be undone
_LABELS_BY_KIND = {
    None: Label.CLEAR,
    "knot": Label.KNOT,
    "decay": Label.DECAY,
    "split": Label.SPLIT,
    "bark_pocket": Label.BARK,
    "foreign": Label.FOREIGN,
}


@dataclass(frozen=True)
class _Session:
    editor: results.LabelEditor
    scan_reader: ScanSliceReader


class EditingService:
    """Applies the edits of all tabs, and keeps the history from which each tab undoes its own."""

    def __init__(self, repository: DirectoryLogRepository) -> None:
        self._repository = repository
        self._updater = DerivedFileUpdater(repository)
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        self._history: OrderedDict[tuple[str, str], results.Edit] = OrderedDict()  # by log and id
        self._session_lock, self._history_lock = threading.Lock(), threading.Lock()

    def open_editor(self, name: str) -> JsonObject:
        """Return the grid of the log, and the display settings of its scan."""
        check_writable(self._repository.find_directory(name))
        with self._session_lock:
            self._sessions.pop(name, None)  # the result or its scan may have been replaced
        log = self._repository.open_log(name)[1].log
        return self._get_session(name).scan_reader.get_description() | {
            "shape": log.sections.shape,
            "spacing_mm": log.frame.spacing_mm,
            "is_mirrored": log.frame.azimuth_sign < 0,
            "is_reversed": log.frame.height_sign < 0,
            "heights_mm": round_values(
                log.frame.compute_height_mm(np.arange(len(log.sections)) * log.frame.spacing_mm[0])
            ),
            "bounds_mm": round_values(
                [np.nanmin(log.outline_mm, axis=(0, 1)), np.nanmax(log.outline_mm, axis=(0, 1))]
            ),
        }

    def close_editor(self, name: str) -> None:
        """Start the pending update of the log's derived files."""
        self._updater.skip_delay(name)

    def get_status(self, name: str) -> JsonObject:
        """Return the revision of the labels, and the slices that have corrections or approvals."""
        with self._get_session(name).editor.open_transaction() as editor:
            return {
                "revision": editor.revision,
                "version": results.get_result_version(editor.directory),
                "painted_slices": editor.corrections.list_painted_slices(editor.sections),
                "approved_slices": sorted(editor.corrections.approved_slices),
                "external_slices": sorted(editor.external_slices),
                "update_error": escape_surrogates(self._updater.get_error(name)),
            }

    def get_suggestions(self, name: str, excluded_slices: list[int]) -> list[int]:
        """Return the slices where the model is least certain."""
        return suggest_slices(self._repository.open_log(name)[1].log, excluded_slices)

    def get_slice_scan(self, name: str, slice_index: int) -> JsonObject:
        """Return the scan values of a cross-section."""
        session = self._get_session(name)
        with session.editor.open_transaction() as editor:
            _validate_slice_index(editor, slice_index)
        return session.scan_reader.encode_slice(slice_index)

    def get_slice_labels(self, name: str, slice_index: int) -> JsonObject:
        """Return the current, painted and model's labels of a cross-section."""
        with self._get_session(name).editor.open_transaction() as editor:
            _validate_slice_index(editor, slice_index)
            painted_labels, model_labels = editor.corrections.expand_slice(
                editor.sections, slice_index
            )
            planes = np.stack([editor.sections[slice_index], painted_labels, model_labels])
            return {"revision": editor.revision, "planes": encode_array(planes, "uint8", True)}

    def paint_stroke(self, name: str, slice_index: int, stroke: JsonObject) -> JsonObject:
        """Apply a stroke: its `pixel_indices`, their new `labels`, and the tab's `seen_labels`."""
        pixel_indices = decode_array(stroke["pixel_indices"], "uint32").astype(np.int64)
        labels, seen_labels = (
            decode_array(stroke[key], "uint8") for key in ("labels", "seen_labels")
        )

        def paint_voxels(editor: results.LabelEditor) -> results.Edit:
            _validate_slice_index(editor, slice_index)
            pixel_count = editor.sections[0].size
            if not (
                len(pixel_indices) == len(labels) == len(seen_labels)
                and (pixel_indices < pixel_count).all()
                and np.isin(labels, [*Label, UNKNOWN_LABEL]).all()
            ):
                raise CtlogError("Expected a stroke of valid labels within the slice, got another.")
            return editor.paint_voxels(
                slice_index * pixel_count + pixel_indices, labels, seen_labels
            )

        return self._run_edit(name, paint_voxels)

    def relabel_defect(
        self, name: str, version: str, defect_id: int, kind: str | None
    ) -> JsonObject:
        """Change the kind of a defect of the log's `version`. A `kind` of None rejects it."""
        log = self._repository.open_log(name, version)[1].log
        sections = log.sections
        if kind not in _LABELS_BY_KIND or not 1 <= defect_id <= len(log.defects):
            raise CtlogError(
                f"Expected a listed defect and a kind, got {defect_id!r} and {kind!r}."
            )
        indices = np.ravel_multi_index(
            log.measurements.find_defect_voxels(defect_id - 1), sections.shape
        )
        labels = np.full(len(indices), _LABELS_BY_KIND[kind], np.uint8)
        seen_labels = sections.reshape(-1)[indices]
        return self._run_edit(
            name, lambda editor: editor.paint_voxels(indices, labels, seen_labels)
        )

    def set_approval(self, name: str, slice_index: int, is_approved: bool) -> JsonObject:
        """Approve a cross-section, or remove its approval."""

        def apply_approval(editor: results.LabelEditor) -> results.Edit:
            _validate_slice_index(editor, slice_index)
            return editor.set_approval(slice_index, is_approved)

        return self._run_edit(name, apply_approval)

    def restore_labels(self, name: str, slice_index: int | None, seen_revision: str) -> JsonObject:
        """Restore the model's labels of a cross-section, or of all, unless the tab is outdated."""

        def restore_if_current(editor: results.LabelEditor) -> results.Edit:
            if editor.revision != seen_revision:
                raise results.EditConflictError
            return editor.restore_model_labels(slice_index)

        return self._run_edit(name, restore_if_current)

    def revert_edit(self, name: str, edit_id: str) -> JsonObject:
        """Undo an edit. Reverting the returned edit is a redo."""
        with self._history_lock:
            edit = self._history.get((name, edit_id))
        if edit is None:
            raise CtlogError("This edit is too old to undo. Restore the slice instead.")
        return self._run_edit(name, lambda editor: editor.apply_edit(edit.invert()))

    def segment_again(self, name: str, model: Model) -> None:
        """Replace the model's labels with those of another model, keeping all verified labels."""
        from ctlog.segmenter import Segmenter  # deferred, because it would delay the first frame
        from ctlog.training.annotations import load_source_scan

        directory, log = (
            self._repository.find_directory(name),
            self._repository.open_log(name)[1].log,
        )
        if log.provenance.model is None:
            raise CtlogError("Expected labels from a model, found supplied labels. They are kept.")
        butt = log.shape.butt if log.shape.butt_known_by == "user" else None
        new_log = Segmenter(model).segment(load_source_scan(directory, log), butt=butt)
        if log.provenance.source is not None:  # a scan that is stored whole is not read from there
            new_log.provenance = replace(
                new_log.provenance, source=log.provenance.source, series=log.provenance.series
            )
        with self._updater.update_lock, self._get_session(name).editor.open_transaction() as editor:
            editor.replace_model_labels(new_log)
        self._updater.schedule_update(name)

    def close(self) -> None:
        """Finish the pending updates of derived files."""
        self._updater.close()

    def _get_session(self, name: str) -> _Session:
        with self._session_lock:
            if name not in self._sessions:
                directory = self._repository.find_directory(name)
                scan_reader = ScanSliceReader(directory, self._repository.open_log(name)[1].log)
                self._sessions[name] = _Session(results.LabelEditor(directory), scan_reader)
                if len(self._sessions) > _MAX_SESSION_COUNT:
                    self._sessions.popitem(last=False)
            self._sessions.move_to_end(name)
            return self._sessions[name]

    def _run_edit(
        self, name: str, edit_labels: Callable[[results.LabelEditor], results.Edit]
    ) -> JsonObject:
        with self._get_session(name).editor.open_transaction() as editor:
            previous_revision = editor.revision
            edit = edit_labels(editor)
            revision, pixel_count = editor.revision, editor.sections[0].size
        if (edit.new_labels != edit.old_labels).any():
            self._updater.schedule_update(name)
        edit_id = uuid.uuid4().hex
        with self._history_lock:
            self._history[name, edit_id] = edit
            voxel_count = sum(len(item.voxel_indices) for item in self._history.values())
            while voxel_count > _MAX_HISTORY_VOXELS and len(self._history) > 1:
                voxel_count -= len(self._history.popitem(last=False)[1].voxel_indices)
        slice_indices = {*np.unique(edit.voxel_indices // pixel_count).tolist()}
        return {
            "edit_id": edit_id,
            "slice_indices": sorted(slice_indices | edit.added_approvals | edit.removed_approvals),
            "previous_revision": previous_revision,
            "revision": revision,
        }


def _validate_slice_index(editor: results.LabelEditor, slice_index: int) -> None:
    if not (isinstance(slice_index, int) and 0 <= slice_index < len(editor.sections)):
        raise CtlogError(
            f"Expected a slice index from 0 to {len(editor.sections) - 1}, got {slice_index!r}."
        )
