"""Average precision and latency of defect detection on real board photos.

PHOTOS contains `train` and `test` with YOLO labels. Latency is from the file to the graded board.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ctlog.surface import BoardInspector
from ctlog.surface.common.image_io import list_images, stitch_frames

PIXEL_MM = (0.12, 0.3)


def print_metrics(inspector: BoardInspector, directory: Path) -> None:
    metrics = inspector.evaluate(directory)
    rows = {"knots as one": metrics["knots"], "defects as one": metrics["defects"]}
    for name, row in (rows | metrics["classes"]).items():
        cells = (f"{key} {value:.3g}" for key, value in row.items() if value is not None)
        print(f"  {name}:", ", ".join(cells))


def print_latency(title: str, inspector: BoardInspector, photos: list) -> None:
    inspector.inspect(photos[0])
    times_ms = []
    for photo in photos:
        start_s = time.perf_counter(), time.process_time()
        inspector.inspect(photo)
        times_ms.append(1000 * np.subtract((time.perf_counter(), time.process_time()), start_s))
    wall_ms, cpu_ms = np.median(times_ms, axis=0)
    p95_ms = np.percentile(times_ms, 95, axis=0)[0]
    print(f"  {title}: median {wall_ms:.0f} ms (CPU {cpu_ms:.0f} ms), p95 {p95_ms:.0f} ms")


def print_command_time(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "ctlog", "boards", "inspect", *paths]
        start_s = time.perf_counter()
        subprocess.run([*command, "-o", output_directory], check=True, capture_output=True)
        print(f"  command, {len(paths)} frames: {time.perf_counter() - start_s:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="PHOTOS")
    parser.add_argument("--only", choices=("default", "elm", "times"))
    args = parser.parse_args()
    frame_paths = list_images(args.photos / "test")
    default_inspector = BoardInspector.load()
    if args.only in (None, "default"):
        print("default")
        print_metrics(default_inspector, args.photos / "test")
    if args.only in (None, "times"):
        print("latency of the default method")
        print_latency("one frame", default_inspector, frame_paths)
        for frame_count in (3, 30):
            stitched = stitch_frames(frame_paths[:frame_count], "y")
            print_latency(f"{frame_count} frames joined", default_inspector, [stitched] * 2)
        print_command_time(frame_paths[:1])
        print_command_time(frame_paths)
    if args.only in (None, "elm"):
        print("elm")
        elm_inspector = BoardInspector.train(args.photos / "train", "elm", pixel_mm=PIXEL_MM)
        print_metrics(elm_inspector, args.photos / "test")
        print_latency("one frame", elm_inspector, frame_paths[::5])


if __name__ == "__main__":
    main()
