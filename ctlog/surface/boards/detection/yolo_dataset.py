"""Reader of YOLO datasets, with one `class x_centre y_centre width height` line per box."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctlog.surface.common.array_types import FloatArray, IndexArray
from ctlog.surface.common.image_io import PhotoError, list_images
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import read_text_file


@dataclass(frozen=True)
class ImageAnnotations:
    labels: IndexArray
    boxes: FloatArray  # (x0, y0, x1, y1), as fractions of the image size

    def to_pixel_boxes(self, image_shape: tuple[int, ...]) -> FloatArray:
        return self.boxes * np.tile(image_shape[1::-1], 2)


def read_yolo_dataset(directory: Path) -> tuple[tuple[str, ...], dict[Path, ImageAnnotations]]:
    """Return the class names and each image's annotations. No label file means no boxes."""
    image_paths = list_images(directory)
    if not has_yolo_labels(directory):
        raise PhotoError(
            f"{directory}: expected photos with YOLO labels, as images/NAME.jpg and "
            f"labels/NAME.txt, found {len(image_paths)} photos and no labels. Check the path."
        )
    class_names = _read_class_names(directory)
    return class_names, {path: _read_annotations(path, len(class_names)) for path in image_paths}


def has_yolo_labels(directory: Path) -> bool:
    return any(_find_label_file(path) for path in list_images(directory))


def _find_label_file(image_path: Path) -> Path | None:
    """Search beside the image, then at its path with `images` replaced by `labels`."""
    image_path = image_path.absolute()
    directories = [image_path.parent] + [
        ancestor.with_name(name) / image_path.parent.relative_to(ancestor)
        for ancestor in image_path.parents
        if ancestor.name.lower() == "images"
        for name in ("labels", "Labels")
    ]
    candidates = (
        directory / f"{image_path.stem}{suffix}"
        for directory in directories
        for suffix in (".txt", ".TXT")
    )
    return next(filter(Path.is_file, candidates), None)


def _read_class_names(directory: Path) -> tuple[str, ...]:
    search_directories = (directory, directory / "labels", *directory.absolute().parents[:2])
    candidates = (parent / "classes.txt" for parent in search_directories)
    if (path := next(filter(Path.is_file, candidates), None)) is None:
        raise PhotoError(
            f"{directory}: expected classes.txt in or above this directory, found none. Write "
            "one class name per line, starting with class 0."
        )
    names = tuple(filter(None, map(str.strip, read_text_file(path).splitlines())))
    if not names or len(set(names)) < len(names):
        raise PhotoError(f"{path}: expected a unique name on each line, got {list(names)}.")
    return names


def _read_annotations(image_path: Path, class_count: int) -> ImageAnnotations:
    path = _find_label_file(image_path)
    lines = read_text_file(path).splitlines() if path else []
    rows = np.array(
        [
            _parse_line(line, class_count, f"{path}, line {line_number}")
            for line_number, line in enumerate(lines, start=1)
            if line.strip() and not line.lstrip().startswith("#")
        ]
    ).reshape(-1, 5)
    boxes = rows[:, 1:].clip(0, 1)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)  # an accidental click has zero area
    return ImageAnnotations(rows[has_area, 0].astype(np.int64), boxes[has_area])


def _parse_line(line: str, class_count: int, location: str) -> list[float]:
    """Return (label, x0, y0, x1, y1) for a box or a polygon."""
    try:
        label, *values = map(parse_decimal, line.split())
    except ValueError:
        label, values = -1, []
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if not (len(values) == 4 or is_polygon) or not all(-0.05 <= value <= 1.05 for value in values):
        raise PhotoError(
            f"{location}: expected `class x_centre y_centre width height`, separated by spaces, "
            f"as fractions of the image size; got {line.strip()[:80]!r}. Export the labels as YOLO."
        )
    if label not in range(class_count):
        raise PhotoError(
            f"{location}: expected a class from 0 to {class_count - 1}, got {label:g}. Add its "
            "name to classes.txt."
        )
    points = np.reshape(values, (-1, 2))
    if is_polygon:
        return [label, *points.min(axis=0), *points.max(axis=0)]
    return [label, *(points[0] - points[1] / 2), *(points[0] + points[1] / 2)]
