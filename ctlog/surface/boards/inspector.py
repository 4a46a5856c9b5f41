"""Board inspection: from a photo of a sawn board to its defects, cross-cuts and grade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from ctlog import grading
from ctlog.errors import ModelError
from ctlog.surface import face
from ctlog.surface.boards.board import Board, BoardDefect
from ctlog.surface.boards.camera import Camera, Pair, validate_pixel_mm
from ctlog.surface.boards.detection.box_ops import Detections
from ctlog.surface.boards.detection.metrics import compute_detection_metrics
from ctlog.surface.boards.detection.protocol import Detector, TrainingExample
from ctlog.surface.boards.detection.yolo_dataset import read_yolo_dataset
from ctlog.surface.boards.image_geometry import (
    BoardImageGeometry,
    align_axes,
    estimate_image_geometry,
    get_image_size,
)
from ctlog.surface.boards.localization import detect_grain_axis
from ctlog.surface.common.array_types import FloatArray, Pixels
from ctlog.surface.common.checkpoint import (
    locate_default_board_model,
    open_checkpoint,
    write_checkpoint,
)
from ctlog.surface.common.image_io import (
    ErrorCallback,
    Photo,
    PhotoError,
    emit_warning,
    map_skipping_errors,
    read_photo,
)
from ctlog.surface.common.superpixels import compute_polygon_area, find_defect_outline
from ctlog.surface.cuts import CutRules, compute_cut_positions, find_clear_pieces
from ctlog.utils.progress import Progress, ignore_progress

DEFAULT_MIN_SCORE = 0.3
DEFAULT_CUT_RULES = CutRules()
# Imported on use, because the dependencies of the ELM take a second to import.
_DETECTOR_BY_METHOD = {
    "default": "ctlog.surface.boards.detection.network_detector:NetworkDetector",
    "elm": "ctlog.surface.boards.detection.elm_detector:ElmDetector",
}


@dataclass(frozen=True, eq=False, repr=False)
class BoardInspector:
    """A defect detector for photos of sawn boards. Create one with `load` or `train`.

    Attributes
    ----------
    name
        The name of the model file or of the training directory.
    classes
        The defect class names.
    """

    name: str
    classes: tuple[str, ...]
    camera: Camera
    method_name: str
    detector: Detector

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None, backbone: str | None = None) -> Self:
        """Read the shipped model, or a model that `save` wrote.

        Parameters
        ----------
        path
            The `.npz` file. None or "default" selects the shipped model.
        backbone
            The current location of an `elm` model's backbone, if it has moved since training.

        Returns
        -------
        Self
            The inspector.

        Raises
        ------
        ModelError
            If the file is missing, corrupt, of another kind or of a later version.
        """
        if path is None or path == "default":
            with locate_default_board_model() as default_path:
                return cls.load(default_path)
        with open_checkpoint(path, "boards") as (header, arrays):
            camera = Camera.from_dict(header["camera"])
            detector_type = _get_detector_type(header["method"])
            detector = detector_type.from_state_dict(header["detector"], arrays, backbone)
            classes = tuple(map(str, header["classes"]))
            return cls(Path(path).stem, classes, camera, header["method"], detector)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically.

        Parameters
        ----------
        path
            The `.npz` file to write.
        """
        detector_header, arrays = self.detector.to_state_dict()
        header = {
            "classes": self.classes,
            "camera": self.camera.to_dict(),
            "detector": detector_header,
            "method": self.method_name,
        }
        write_checkpoint(path, "boards", header, arrays)

    @classmethod
    def train(
        cls,
        folder: str | PathLike[str],
        method: str = "default",
        backbone: str | None = None,
        seed: int = 0,
        pixel_mm: float | Sequence[float] | None = None,
        steps: int | None = None,
        on_error: ErrorCallback = emit_warning,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Train a detector on photos with YOLO labels.

        Parameters
        ----------
        folder
            A directory that contains `images/NAME.jpg`, `labels/NAME.txt` and `classes.txt`.
        method
            "default" or "elm".
        backbone
            A Hugging Face model name or directory that replaces `microsoft/resnet-18`.
        seed
            Seed for augmentation and weight initialisation.
        pixel_mm
            The pixel size of the photos, as (x, y) or one number.
        steps
            The number of optimiser steps of the default method. None means 1,200.
        on_error
            Called with a message for each photo that cannot be read, which is then skipped.
        progress
            Called with each stage's name and step count. It returns a per-step callback.

        Returns
        -------
        Self
            The trained inspector.

        Raises
        ------
        ModelError
            If `method` is unknown, the backbone does not load, or no readable photo has a box.
        PhotoError
            If `pixel_mm` or a label file is invalid.
        """
        detector_type = _get_detector_type(method)
        pixel_size_mm = validate_pixel_mm(pixel_mm)
        pixel_aspect = pixel_size_mm[1] / pixel_size_mm[0] if pixel_size_mm else 1
        classes, annotations = read_yolo_dataset(Path(folder))

        def read_size_and_axis(path: Path) -> tuple[Pair, str]:
            pixels = read_photo(path)
            return get_image_size(pixels), detect_grain_axis(pixels, pixel_aspect)

        properties = dict(map_skipping_errors(annotations, read_size_and_axis, on_error))
        box_sizes = [box[2:] - box[:2] for path in properties for box in annotations[path].boxes]
        if not box_sizes:
            raise ModelError(
                f"{folder}: expected boxes on readable photos, found none. Add YOLO labels."
            )
        along = "x" if np.mean([axis == "x" for _, axis in properties.values()]) > 0.5 else "y"
        camera = Camera.from_dataset(
            [align_axes(size_px, along) for size_px, _ in properties.values()],
            align_axes(np.array(box_sizes), along),
            pixel_size_mm and align_axes(pixel_size_mm, along),
            is_transposed=along == "x",
        )

        def iter_examples() -> Iterator[TrainingExample]:
            advance_progress = progress("photos", len(properties))
            for path in properties:
                pixels = read_photo(path)
                geometry = estimate_image_geometry(camera, pixels, pixel_size_mm)
                boxes = align_axes(annotations[path].to_pixel_boxes(pixels.shape), geometry.along)
                boxes = geometry.detector_input.clip_boxes(boxes - geometry.input_offset)
                is_visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
                labels = annotations[path].labels
                yield geometry.detector_input, boxes[is_visible], labels[is_visible]
                advance_progress()

        detector = detector_type.train(
            iter_examples(), len(classes), backbone and str(backbone), steps, seed, progress
        )
        return cls(Path(folder).resolve().name, classes, camera, method, detector)

    def inspect(
        self,
        image: Photo,
        pixel_mm: float | Sequence[float] | None = None,
        *,
        width_mm: float | None = None,
        along: str | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        cuts: CutRules = DEFAULT_CUT_RULES,
        rules: str | None = "en1611",
    ) -> Board:
        """Detect and measure the defects of one board, then cross-cut and grade it.

        Without `pixel_mm` or `width_mm`, a photo with the size of the training photos is assumed
        to have their pixel size. Any other photo then gets boxes and outlines only.

        Parameters
        ----------
        image
            The path of a photo, or an RGB uint8 array.
        pixel_mm
            The pixel size, as (x, y) or one number.
        width_mm
            The board's width, from which the pixel size is derived. It excludes `pixel_mm`.
        along
            The image axis parallel to the board's length, "x" or "y". None detects it.
        min_score
            The minimum detection score, from 0.01 to 1.
        cuts
            The constraints on the clear pieces.
        rules
            The name or path of the grading rules. None skips grading.

        Returns
        -------
        Board
            The defects, pieces, cuts, grade and warnings.

        Raises
        ------
        PhotoError
            If an option is invalid, or the photo is unreadable or too large.
        """
        self.validate_options(pixel_mm, width_mm, along, min_score, cuts, rules)
        pixels = read_photo(image)
        geometry = estimate_image_geometry(
            self.camera, pixels, validate_pixel_mm(pixel_mm), width_mm, along
        )
        detections = self._detect_defects(geometry, min_score)
        defects = tuple(
            _measure_defect(pixels, geometry, self.classes[label], box, score)
            for box, label, score in zip(
                detections.boxes, detections.labels, detections.scores, strict=True
            )
        )
        path = None if isinstance(image, np.ndarray) else Path(image)
        board = Board(
            name=path.stem if path else "board",
            source=str(path.resolve()) if path else "",
            model=self.name,
            size_px=(pixels.shape[1], pixels.shape[0]),
            box=geometry.board_box or (0.0, 0.0, 0.0, 0.0),
            along=geometry.along,
            pixel_mm=geometry.pixel_mm,
            length_mm=None,
            width_mm=None,
            defects=defects,
            pieces=(),
            cuts_mm=(),
            grade=None,
            warnings=geometry.warnings,
        )
        if not (geometry.board_box and geometry.pixel_mm):
            return board
        board = _add_cross_cuts(board, geometry, cuts)
        return replace(board, grade=face.grade(board, rules).grade) if rules else board

    def validate_options(
        self,
        pixel_mm: float | Sequence[float] | None = None,
        width_mm: float | None = None,
        along: str | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        cuts: CutRules = DEFAULT_CUT_RULES,
        rules: str | None = None,
    ) -> None:
        """Raise `CtlogError` for options of `inspect` that are invalid for every photo."""
        validate_pixel_mm(pixel_mm)
        if rules:
            grading.load_rules(rules)
        if width_mm is not None and (pixel_mm is not None or not 10 <= width_mm <= 3000):
            raise PhotoError(
                f"Expected width_mm from 10 to 3,000 without pixel_mm, got width_mm={width_mm} "
                f"and pixel_mm={pixel_mm}. Specify one of the two."
            )
        if along not in (None, "x", "y") or not 0.01 <= min_score <= 1:
            raise PhotoError(
                "Expected along to be x or y, and min_score from 0.01 to 1; got "
                f"along={along!r} and min_score={min_score}."
            )
        known_labels = {name.casefold() for name in self.classes}
        if unknown := [label for label in cuts.allowed if label.casefold() not in known_labels]:
            raise PhotoError(
                f"Expected allowed defects among {', '.join(self.classes)}; got "
                f"{', '.join(unknown)}."
            )

    def evaluate(
        self,
        folder: str | PathLike[str],
        pixel_mm: float | Sequence[float] | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        on_error: ErrorCallback = emit_warning,
        progress: Progress = ignore_progress,
    ) -> dict[str, Any]:
        """Compute detection metrics on photos with YOLO labels.

        Parameters
        ----------
        folder
            A directory with the same layout as for `train`.
        pixel_mm
            The pixel size of the photos, as (x, y) or one number.
        min_score
            The minimum detection score, from 0.01 to 1.
        on_error
            Called with a message for each photo that cannot be read, which is then skipped.
        progress
            Called with each stage's name and step count. It returns a per-step callback.

        Returns
        -------
        dict
            The number of `photos`, and metrics for all `knots` merged, all `defects` merged and
            each of the `classes`: `true`, `found`, `average_precision`, `recall` and `precision`.

        Raises
        ------
        PhotoError
            If an option or a label file is invalid.
        """
        self.validate_options(pixel_mm, min_score=min_score)
        dataset_classes, annotations = read_yolo_dataset(Path(folder))
        names = [*dict.fromkeys([*self.classes, *dataset_classes])]
        label_map = np.array([names.index(name) for name in dataset_classes])
        advance_progress = progress("photos", len(annotations))
        detections, ground_truth = [], []
        for path, pixels in map_skipping_errors(annotations, read_photo, on_error):
            geometry = estimate_image_geometry(self.camera, pixels, validate_pixel_mm(pixel_mm))
            detections.append(self._detect_defects(geometry, min_score))
            true_boxes = annotations[path].to_pixel_boxes(pixels.shape)
            ground_truth.append((true_boxes, label_map[annotations[path].labels]))
            advance_progress()
        knot_labels = [label for label, name in enumerate(names) if "knot" in name.lower()]
        return {
            "photos": len(detections),
            "knots": compute_detection_metrics(detections, ground_truth, knot_labels),
            "defects": compute_detection_metrics(detections, ground_truth, range(len(names))),
            "classes": {
                name: compute_detection_metrics(detections, ground_truth, [label])
                for label, name in enumerate(names)
            },
        }

    def _detect_defects(self, geometry: BoardImageGeometry, min_score: float) -> Detections:
        """Return the detections that overlap the board, in the photo's pixel coordinates."""
        if not geometry.board_box:
            return Detections(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0))
        detections = self.detector.detect_defects(geometry.detector_input, min_score)
        boxes = geometry.detector_input.clip_boxes(detections.boxes) + geometry.input_offset
        boxes = align_axes(boxes, geometry.along)
        overlap_min = np.maximum(boxes[:, :2], geometry.board_box[:2])
        overlap_max = np.minimum(boxes[:, 2:], geometry.board_box[2:])
        is_on_board = (overlap_max - overlap_min >= 1).all(axis=1)
        return Detections(
            boxes[is_on_board], detections.labels[is_on_board], detections.scores[is_on_board]
        )


def _get_detector_type(method: str) -> type[Detector]:
    if method not in _DETECTOR_BY_METHOD:
        raise ModelError(
            f"Expected a method among {', '.join(_DETECTOR_BY_METHOD)}, got {method!r}."
        )
    detector_type: type[Detector] = resolve_name(_DETECTOR_BY_METHOD[method])
    return detector_type


def _measure_defect(
    pixels: Pixels, geometry: BoardImageGeometry, label: str, box: FloatArray, score: float
) -> BoardDefect:
    outline = find_defect_outline(pixels, box)
    measurements: list[Any] = [None] * 5
    if geometry.pixel_mm:
        vertices_mm = geometry.to_board_mm(outline)[:, ::-1]
        min_mm, max_mm = vertices_mm.min(axis=0), vertices_mm.max(axis=0)
        values = [*(min_mm + max_mm) / 2, *(max_mm - min_mm), compute_polygon_area(vertices_mm)]
        measurements = np.round(values, 1).tolist()
    x0, y0, x1, y1 = box.round(1).tolist()
    vertices = tuple((x, y) for x, y in outline.round(1).tolist())
    return BoardDefect(label, (x0, y0, x1, y1), round(float(score), 4), vertices, *measurements)


def _add_cross_cuts(board: Board, geometry: BoardImageGeometry, rules: CutRules) -> Board:
    """Add the dimensions, pieces and cuts. Pieces avoid the boxes, which contain the outlines."""
    width_mm, length_mm = geometry.to_board_mm(board.box)[1].round(1).tolist()
    allowed_labels = {label.casefold() for label in rules.allowed}
    defect_spans_mm = [
        geometry.to_board_mm(defect.box)[:, 1].round(1).tolist()
        for defect in board.defects
        if defect.label.casefold() not in allowed_labels
    ]
    pieces = find_clear_pieces(length_mm, defect_spans_mm, rules)
    cuts_mm = compute_cut_positions(pieces, length_mm, rules.kerf_mm)
    return replace(board, length_mm=length_mm, width_mm=width_mm, pieces=pieces, cuts_mm=cuts_mm)
