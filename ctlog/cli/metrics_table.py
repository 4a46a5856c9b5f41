"""Segmentation metrics as a text table, for `train` and `evaluate`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def format_metrics(metrics: Mapping[str, dict[str, Any]]) -> Iterator[str]:
    """Yield one column per `SegmentationMetrics.to_dict()`, and the last one's confusion matrix."""
    columns = list(metrics.values())
    last = columns[-1]
    yield _format_row("", metrics)
    yield _format_row("log voxels correct", (column["accuracy"] for column in columns), ".4f")
    for name in list(last["dice"])[1:]:
        yield _format_row(f"Dice, {name}", (column["dice"][name] for column in columns), ".3f")
    for kind in last["defects"]:
        counts = [column["defects"][kind] for column in columns]
        yield _format_row(f"{kind}: found", map("{found} of {true}".format_map, counts))
        yield _format_row(
            f"{kind}: false, per m", (count["false_per_m"] for count in counts), ".2f"
        )
    yield ""
    yield _format_row("voxels: true (row) × predicted", last["dice"])
    for name, row in zip(last["dice"], last["confusion"], strict=True):
        yield _format_row(name, row)


def _format_row(title: str, values: Iterable[Any], format_spec: str = "") -> str:
    cells = ("-" if value is None else format(value, format_spec) for value in values)
    return f"{title:30}" + "".join(f"{cell:>12}" for cell in cells)
