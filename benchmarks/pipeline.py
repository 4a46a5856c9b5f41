"""Time `Segmenter.segment`: against OpenVINO, by stage, on other kinds of scan, and on streams."""

import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice
from unittest.mock import patch

import numpy as np
from peers import create_baseline_model, iter_openvino_variants, measure_best_time_s
from reference import extend_slices, get_reference_scan, simulate_scan

import ctlog
from ctlog import segmenter as segmenter_module
from ctlog.compute.simd import aligned_zeros
from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.inference.cpu import backend
from ctlog.inference.cpu.gemm import run_step
from ctlog.inference.packed_labels import CERTAIN
from ctlog.segment import pipeline

STAGE_FUNCTIONS = {
    "threshold": [(backend, "compute_thumbnail"), (pipeline, "find_outlines")],
    "normalise": [(backend, "normalise_slice")],
    "pool": [(backend, name) for name in ("pool_frame", "compute_moments", "build_context_inputs")],
    "context net": [(backend, "run_context_net")],
    "window net": [(backend, "classify_slice")],
    "foreign bodies": [(backend, "mark_foreign_bodies"), (pipeline, "refine_foreign_bodies")],
    "pith": [(backend, "estimate_pith_from_heatmap"), (backend, "refine_pith_from_rings")],
    "postprocess": [(backend, "postprocess_slice")],
    "reduced copy": [(backend, "subsample_slice")],
    "measure": [(segmenter_module, "Log")],
}


def compare_with_openvino(segmenter: ctlog.Segmenter, scan: ctlog.Scan) -> None:
    log_mask = segmenter.segment(scan).labels.any(axis=0)
    rows, columns = (np.flatnonzero(log_mask.any(axis=axis)) for axis in (1, 0))
    cropped = scan.values[:, rows[0] - 1 : rows[-1] + 2, columns[0] - 1 : columns[-1] + 2]
    volume = np.pad(cropped / np.float32(1000) + 1, ((1, 1), (0, 0), (0, 0)), "edge")
    variants = iter_openvino_variants(create_baseline_model(), volume)
    peer_time_s, name = min((measure_best_time_s(run, 3), name) for name, run in variants)
    time_s = measure_best_time_s(lambda: segmenter.segment(scan), 9)
    print(
        f"OpenVINO, window net only, on {len(cropped)} × {len(rows)} × {len(columns)}: "
        f"{peer_time_s:.3f} s ({name})"
    )
    print(
        f"ctlog, complete pipeline: {time_s:.3f} s, {peer_time_s / time_s:.2f}× as fast; "
        f"{4 * 60 / time_s:.0f} m/min"
    )


def segment_on_one_thread(segmenter: ctlog.Segmenter, scan: ctlog.Scan) -> ctlog.Log:
    """Run on a worker of the pool, on which nested calls of `parallel_map` are serial."""
    return parallel_map(lambda item: item and segmenter.segment(item), [scan, None])[0]


def measure_stage_times_s(segmenter: ctlog.Segmenter, scan: ctlog.Scan) -> dict[str, float]:
    """Return the CPU time of each stage, and of "all", in the fastest of five runs."""
    times_s, runs = Counter(), []

    def add_timer(stage, function):
        def timed_function(*args):
            start_s = time.process_time()
            result = function(*args)
            times_s[stage] += time.process_time() - start_s
            return result

        return timed_function

    with ExitStack() as patches:
        for stage, functions in STAGE_FUNCTIONS.items():
            for module, name in functions:
                timed_function = add_timer(stage, getattr(module, name))
                patches.enter_context(patch.object(module, name, timed_function))
        for _ in range(5):
            times_s.clear()
            add_timer("all", segment_on_one_thread)(segmenter, scan)
            runs.append(times_s.copy())
    return min(runs, key=lambda run: run["all"])


def benchmark_stages(segmenter: ctlog.Segmenter, scan: ctlog.Scan) -> None:
    stage_times_s, ungated_counts = measure_stage_times_s(segmenter, scan), []

    def count_ungated(packed_labels, box, *args, postprocess_slice=backend.postprocess_slice):
        strips = packed_labels[: box[1] - box[0], : (box[3] - box[2]) // 16 * 16].reshape(-1, 16)
        ungated_counts.append(16 * (strips < CERTAIN).any(axis=1).sum())
        return postprocess_slice(packed_labels, box, *args)

    with patch.object(backend, "postprocess_slice", count_ungated):
        log = segment_on_one_thread(segmenter, scan)
    box_pixel_count = np.prod(np.diff(log.metadata.boxes)[:, ::2], axis=1).sum()

    # Lower bounds, from the kernel's rate on its largest layer and one core's memory bandwidth.
    net = backend.CpuInferenceBackend(segmenter.model).context_nets[0]
    (steps, taps, weights), workspace = net.program, aligned_zeros(net.workspace_size, np.int32)
    context_macs = 2 * steps["tap_count"] * steps["output_count"] * steps["pixel_count"]
    largest_step = steps[context_macs.argmax()]
    step_time_s = measure_best_time_s(lambda: run_step(largest_step, taps, weights, workspace), 200)
    macs_per_s = context_macs.max() / step_time_s
    bytes_per_s = scan.values.nbytes / measure_best_time_s(scan.values.max)
    window_weight_count = sum(layer.weight.size for layer in segmenter.model.window_layers)
    bounds_s = {
        "threshold": scan.values.nbytes / 4 / bytes_per_s,
        "normalise": 2 * 2 * box_pixel_count / bytes_per_s,
        "pool": 2 * box_pixel_count / bytes_per_s,
        "context net": context_macs.sum() * len(scan.values) / macs_per_s,
        "window net": sum(ungated_counts) * window_weight_count / macs_per_s,
        "postprocess": measure_best_time_s(lambda: np.zeros(scan.shape, np.uint8).fill(1)),
        "reduced copy": scan.values.nbytes / 4 / bytes_per_s,
        "measure": box_pixel_count / bytes_per_s,
    }
    print(
        f"\nOne core: {macs_per_s / 1e9:.0f} G multiply-adds/s, {bytes_per_s / 1e9:.0f} GB/s. The "
        f"window net classifies {sum(ungated_counts) / box_pixel_count:.0%} of the frame."
    )
    print(f"{'stage':16}{'ms':>6}{'bound':>7}")
    for stage in (*STAGE_FUNCTIONS, "all"):
        bound = f"{1000 * bounds_s[stage]:.0f}" if stage in bounds_s else "-"
        print(f"{stage:16}{1000 * stage_times_s[stage]:6.0f}{bound:>7}")


def benchmark_other_scans(segmenter: ctlog.Segmenter, scan: ctlog.Scan) -> None:
    values, spacing_mm = scan.values, scan.spacing_mm

    def make_thin_slice_scan():
        short_scan = simulate_scan(
            seed=12, length_mm=150, spacing_mm=(1, 0.8, 0.8), diameter_mm=320, field_px=(512, 512)
        )
        return ctlog.Scan(extend_slices(short_scan.values, 3000), short_scan.spacing_mm)

    def make_wide_scan():
        short_scan = simulate_scan(
            seed=13, species="oak", length_mm=400, diameter_mm=870, field_px=(1100, 1100)
        )
        return ctlog.Scan(extend_slices(short_scan.values, 400), spacing_mm)

    scan_factories = {
        "one slice": lambda: ctlog.Scan(values[200], spacing_mm),
        "3,000 × 512² at 1 mm": make_thin_slice_scan,
        "900 mm oak, 400 × 1100²": make_wide_scan,
        "float32": lambda: ctlog.Scan(values.astype(np.float32), spacing_mm),
        "uint8, grey": lambda: ctlog.Scan(
            (values // 6 + 166).clip(0, 255).astype(np.uint8), spacing_mm, "grey"
        ),
        "a cropped view": lambda: ctlog.Scan(values[:, 8:-8, 8:-8], spacing_mm),
        "a mirrored view": lambda: ctlog.Scan(values[:, :, ::-1], spacing_mm),
        "Fortran order": lambda: ctlog.Scan(np.asfortranarray(values), spacing_mm),
    }
    print()
    for name, make_scan in scan_factories.items():
        variant = make_scan()
        time_s = measure_best_time_s(lambda variant=variant: segmenter.segment(variant), 3)
        print(f"{name:26}{1000 * time_s:7.0f} ms")


def benchmark_streams(segmenter: ctlog.Segmenter, scan: ctlog.Scan, log_count: int = 200) -> None:
    time_s = measure_best_time_s(
        lambda: sum(1 for _ in segmenter.stream(scan.values, scan.spacing_mm)), 2
    )
    print(f"\nstream: {len(scan.values) / time_s:.0f} slices/s; 180 m/min requires 300")
    air, last_slice_time_s, latencies_s = np.full_like(scan.values[0], -1000), 0.0, []

    def iter_slices():
        nonlocal last_slice_time_s
        for slice_count in cycle((400, 263, 305, 129)):
            for values in scan.values[:slice_count]:
                last_slice_time_s = time.perf_counter()
                yield values
            yield from [air] * 10

    for _ in islice(segmenter.stream_logs(iter_slices(), scan.spacing_mm), log_count):
        latencies_s.append(time.perf_counter() - last_slice_time_s)
    print(
        f"stream_logs, latency from a log's last slice to its Log, over {log_count} logs: median "
        f"{1000 * np.median(latencies_s):.0f} ms, maximum {1000 * max(latencies_s):.0f} ms"
    )


if __name__ == "__main__":
    print(f"Simulated logs, {get_thread_count()} threads")
    benchmarks = compare_with_openvino, benchmark_stages, benchmark_other_scans, benchmark_streams
    for benchmark in benchmarks:
        benchmark(ctlog.Segmenter(device="cpu"), get_reference_scan())
