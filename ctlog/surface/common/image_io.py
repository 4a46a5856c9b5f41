"""Discovery and decoding of photos from phones and line-scan cameras."""

import re
import struct
import warnings
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ctlog.errors import CtlogError
from ctlog.surface.common.array_types import Pixels
from ctlog.utils.natural_sort import natural_sort_key

type Photo = str | PathLike[str] | Pixels
type ErrorCallback = Callable[[str], object]

MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "AVIF")
# HEIC cannot be decoded. It is listed so that such a photo is reported, not silently skipped.
_SUFFIXES = re.compile(r"\.(jpe?g|jfif|mpo|png|tiff?|bmp|webp|gif|avif|hei[cf])", re.IGNORECASE)
_IGNORED_PREFIXES = (".", "__MACOSX", "@eaDir")


class PhotoError(CtlogError):
    """An invalid photo, annotation file or inspection option."""


def emit_warning(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def read_photo(photo: Photo, decode_size_px: int | None = None) -> Pixels:
    """Return RGB pixels with the EXIF orientation applied.

    A JPEG may be decoded at reduced resolution, down to `decode_size_px` per side, for speed.
    """
    if isinstance(photo, np.ndarray):
        return _validate_array(photo)
    if not isinstance(photo, str | PathLike):
        raise PhotoError(f"Expected a path or an RGB uint8 array, got {type(photo).__name__}.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # about EXIF, and the size checked below
            Image.open(photo, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if decode_size_px:
                image.draft(None, (decode_size_px, decode_size_px))
            ImageOps.exif_transpose(image, in_place=True)
            return _convert_to_rgb(image)
    except Image.DecompressionBombError:
        raise PhotoError(
            f"{photo}: expected at most {MAX_PIXELS // 10**6} megapixels, got more. Crop or "
            "downscale it."
        ) from None
    except UnidentifiedImageError:
        raise PhotoError(
            f"{photo}: expected a photo ({', '.join(_FORMATS)}), got a corrupt or unrelated file. "
            "Copy it again, or save it as JPEG."
        ) from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError, struct.error) as error:
        raise PhotoError(
            f"{photo}: expected a complete photo, got one that cannot be read "
            f"({getattr(error, 'strerror', None) or error}). Check the path, or copy it again."
        ) from error


def _validate_array(pixels: Pixels) -> Pixels:
    is_image = pixels.size and (pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,)))
    if pixels.dtype != np.uint8 or not is_image:
        raise PhotoError(
            f"Expected a uint8 array of shape (rows, columns, 3), got {pixels.dtype} of shape "
            f"{pixels.shape}. Convert it, or pass the photo's path."
        )
    return pixels if pixels.shape[2:] == (3,) else _convert_to_rgb(Image.fromarray(pixels))


def _convert_to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these modes at 255
        grey = np.nan_to_num(np.asarray(image, np.float32))
        maximum = grey.max()
        white_level = next((level for level in (1, 255, 4095, 65535) if maximum <= level), maximum)
        image = Image.fromarray(np.rint(grey.clip(0) * (255 / white_level)).astype(np.uint8))
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return rgba[..., :3] * (rgba[..., 3:] > 0)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def stitch_frames(frame_paths: Iterable[Path], along: str) -> Pixels:
    """Concatenate line-scan frames on the axis `along`, padding narrower frames with black."""
    frames: list[Pixels] = []
    for path in frame_paths:
        pixels = read_photo(path)
        frames.append(pixels if along == "y" else pixels.swapaxes(0, 1))
        widths = [frame.shape[1] for frame in frames]
        if min(widths) < 0.9 * max(widths) or max(widths) * sum(map(len, frames)) > MAX_PIXELS:
            raise PhotoError(
                f"{path}: expected frames of equal width and at most {MAX_PIXELS // 10**6} "
                f"megapixels in total, got {len(frames)} frames of {min(widths)} to "
                f"{max(widths)} pixels. Join only the frames of one board."
            )
    stitched = np.vstack(
        [np.pad(frame, [(0, 0), (0, max(widths) - frame.shape[1]), (0, 0)]) for frame in frames]
    )
    return stitched if along == "y" else stitched.swapaxes(0, 1)


def list_images(directory: Path) -> list[Path]:
    """List the images under `directory` recursively, in natural order (2 before 10)."""
    paths = (
        path
        for path in directory.rglob("*")
        if _SUFFIXES.fullmatch(path.suffix)
        and not any(
            part.startswith(_IGNORED_PREFIXES) for part in path.relative_to(directory).parts
        )
        and not path.is_dir()
    )
    return sorted(paths, key=lambda path: [(natural_sort_key(part), part) for part in path.parts])


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory in `paths` by its images, and remove duplicates."""
    photo_paths: list[Path] = []
    for path in paths:
        if not path.is_dir():
            photo_paths.append(path)
        elif image_paths := list_images(path):
            photo_paths += image_paths
        else:
            raise PhotoError(
                f"{path}: expected photos in this directory, found none. Check the path."
            )
    return list(dict.fromkeys(photo_paths))


def map_skipping_errors[T](
    paths: Iterable[Path], function: Callable[[Path], T], on_error: ErrorCallback
) -> Iterator[tuple[Path, T]]:
    """Yield (path, function(path)). On `PhotoError`, call `on_error` and skip that path."""
    for path in paths:
        try:
            yield path, function(path)
        except PhotoError as error:
            on_error(str(error) if str(error).startswith(str(path)) else f"{path}: {error}")
