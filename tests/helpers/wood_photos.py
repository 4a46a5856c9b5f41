"""Synthetic photos of wood with known content."""

import numpy as np
from PIL import Image
from scipy import ndimage

COLOUR_BY_CLASS = {"dotted": (200, 160, 110), "plain": (150, 90, 60), "striped": (120, 130, 70)}


def render_end_grain(class_name, rng, size_px=96):
    y, x = np.indices((size_px, size_px)) + rng.uniform(0, 50, (2, 1, 1))
    pattern = {
        "dotted": np.sin(x / 2) * np.sin(y / 2) > 0.6,
        "plain": 0.3 * rng.random((size_px, size_px)),
        "striped": np.sin(x / 1.5) > 0,
    }[class_name]
    brightness = 1 - 0.5 * pattern + rng.normal(0, 0.02, (size_px, size_px))
    return (brightness[..., None] * COLOUR_BY_CLASS[class_name]).astype(np.uint8)


def write_class_dataset(directory, photos_per_class, seed):
    rng = np.random.default_rng(seed)
    for class_name in COLOUR_BY_CLASS:
        (directory / class_name).mkdir(parents=True)
        for index in range(photos_per_class):
            image = Image.fromarray(render_end_grain(class_name, rng))
            image.save(directory / class_name / f"{index}.png")


def render_board(size_px, knot_boxes, margin_px=0, seed=0):
    """Render a board along y, between dark margins, with an elliptical knot in each box."""
    width, height = size_px
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width)) + 0.5
    grain = ndimage.gaussian_filter1d(rng.normal(0, 0.07, width), 2)
    pixels = (1 + grain + rng.normal(0, 0.01, x.shape))[..., None] * [205, 175, 120]
    for x0, y0, x1, y1 in knot_boxes:
        radius = np.hypot((2 * x - x0 - x1) / (x1 - x0), (2 * y - y0 - y1) / (y1 - y0))
        pixels[radius < 1] *= [0.5, 0.4, 0.35]
    pixels[(x < margin_px) | (x > width - margin_px)] = (14, 20, 20)
    return pixels.clip(0, 255).astype(np.uint8)


def write_yolo_dataset(directory, photo_count, seed):
    rng = np.random.default_rng(seed)
    for name in ("images", "labels"):
        (directory / name).mkdir(parents=True)
    (directory / "classes.txt").write_text("stain\nknot\n")
    for index in range(photo_count):
        centres = np.array([[40, 35], [115, 90]]) + rng.uniform(-15, 15, (2, 2))
        sizes = rng.uniform(16, 24, (2, 2))
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        pixels = render_board((160, 128), boxes[1:], 0, index)
        x0, y0, x1, y1 = boxes[0].round().astype(int)
        pixels[y0:y1, x0:x1] = (80, 100, 130)
        Image.fromarray(pixels).save(directory / "images" / f"{index}.png")
        rows = np.hstack([[[0], [1]], centres / (160, 128), sizes / (160, 128)])
        np.savetxt(directory / "labels" / f"{index}.txt", rows, "%g")


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
