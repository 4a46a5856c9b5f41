from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pytest

import ctlog
from ctlog.model import Model
from ctlog.simulate import simulate_log
from tests.helpers.disc_phantoms import get_unrefined_labels, make_disc, to_noisy_hu
from tests.helpers.random_models import create_long_range_model


def simulate_small_log(step_mm, seed=4, length_mm=600, unit="HU", air_mm=40):
    return simulate_log(
        seed,
        diameter_mm=170,
        length_mm=length_mm,
        spacing_mm=(step_mm, 2.5, 2.5),
        field_px=(100, 110),
        air_mm=air_mm,
        unit=unit,
        defect_rate=2,
    )


@pytest.mark.parametrize(
    ("step_mm", "unit", "model"),
    [
        (10, "HU", "default"),
        pytest.param(
            1, "grey", "default", marks=pytest.mark.xfail(reason="a support passes for a log")
        ),
        (20, "HU", "paper"),
        (7, "HU", "default"),
        (7, "HU", create_long_range_model()),
        (1.4, "HU", create_long_range_model()),
    ],
)
def test_stream_matches_segment_with_latency_under_320_mm(step_mm, unit, model):
    truth, segmenter, sent_count = simulate_small_log(step_mm, unit=unit), ctlog.Segmenter(model), 0

    def iter_slices():
        nonlocal sent_count
        buffer = np.empty_like(truth.values[0])
        for values in truth.values:
            buffer[:], sent_count = values, sent_count + 1
            yield buffer

    actual = []
    for labels in segmenter.stream(iter_slices(), truth.spacing_mm, unit):
        assert (sent_count - len(actual)) * step_mm <= 320
        actual.append(labels)
    expected = get_unrefined_labels(truth.values, truth.spacing_mm, unit, model)
    np.testing.assert_array_equal(actual, expected)


def test_stream_empty_or_air_yields_no_log():
    segmenter, air = ctlog.Segmenter(), np.full((3, 80, 80), -1000, np.int16)
    assert list(segmenter.stream([], (10, 1, 1))) == []
    np.testing.assert_array_equal(list(segmenter.stream(air, (10, 1, 1))), np.zeros(air.shape))
    assert list(segmenter.stream_logs(air, (10, 1, 1))) == []


def test_stream_slice_of_different_shape_raises():
    with pytest.raises(ctlog.ScanError, match="as slice 1"):
        list(ctlog.Segmenter().stream([np.zeros((80, 80)), np.zeros((80, 81))], (10, 1, 1)))


def test_stream_logs_infinite_stream_yields_each_log_when_it_ends():
    truths = [simulate_small_log(10, 4, 600), simulate_small_log(10, 5, 300)]
    segmenter, spacing_mm, sent_log_indices = ctlog.Segmenter(), truths[0].spacing_mm, []

    def iter_slices():
        for index, truth in enumerate(cycle(truths)):
            for values in truth.values:
                sent_log_indices.append(index)
                yield values

    for index, actual in enumerate(islice(segmenter.stream_logs(iter_slices(), spacing_mm), 4)):
        assert sent_log_indices[-1] == index
        expected = segmenter.segment(ctlog.Scan(truths[index % 2].values, spacing_mm))
        np.testing.assert_array_equal(
            actual.labels[actual.frame.wood_slices], expected.labels[expected.frame.wood_slices]
        )
        assert len(actual.defects) == len(expected.defects) and actual.shape == expected.shape


@pytest.mark.parametrize("step_mm", [10, 4])
def test_stream_logs_splits_logs_that_touch(step_mm):
    radii_px, slice_counts = (45, 36, 42), [length_mm // step_mm for length_mm in (440, 200, 280)]
    density = np.vstack(
        [
            make_disc(radius_px, 110, (55, 55), slice_count=slice_count)
            for radius_px, slice_count in zip(radii_px, slice_counts, strict=True)
        ]
    )
    logs = list(ctlog.Segmenter("paper").stream_logs(to_noisy_hu(density), (step_mm, 2, 2)))
    assert [len(log.labels) for log in logs] == slice_counts
    assert not any("Expected" in warning for log in logs for warning in log.warnings)


def test_stream_logs_board_between_logs_is_reported(caplog):
    density = np.zeros((60, 140, 140), np.float32)
    density[:, 125:130] = 900  # the belt
    density[2:8] += make_disc(45, 140, (80, 70), slice_count=6)
    density[14:40, 105:125, 10:130] = 600
    density[50:56] += make_disc(45, 140, (80, 70), slice_count=6)
    segmenter, values, skipped = ctlog.Segmenter(), to_noisy_hu(density), []
    logs = segmenter.stream_logs(values, (10, 2, 2), on_skipped=lambda *args: skipped.append(args))
    assert len(list(logs)) == 2
    ((slice_range, reason),) = skipped
    assert slice_range == range(14, 40) and "flat" in reason
    list(segmenter.stream_logs(values, (10, 2, 2)))
    assert "skipped slices 14 to 39" in caplog.text


def test_stream_logs_piece_without_wood_is_reported():
    *layers, output = Model.load("paper").layers
    all_bark = Model("bark", (*layers, replace(output, bias=np.float32([0, 0, 200, 0, 0, 0]))))
    values, skipped = to_noisy_hu(make_disc(45, 110, (55, 55))), []
    logs = ctlog.Segmenter(all_bark).stream_logs(
        values, (10, 2, 2), on_skipped=lambda slice_range, _: skipped.append(slice_range)
    )
    assert list(logs) == [] and skipped == [range(5)]
