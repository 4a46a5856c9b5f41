"""The choice of a mill when the user names none."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ctlog.errors import CtlogError, ResultError
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.results import PathLike
from ctlog.sawing.mill import Mill
from ctlog.sawing.output.serialization import load_plan

_SECTION_COUNT = 60
_MIN_VOXELS = 30  # per zone
_CORE_RADIUS, _OUTER_RADII = 0.5, (0.75, 0.93)  # as fractions of the mean radius
# Green conifers have heartwood of 400 to 680 kg/m³ (more with wet patches), sapwood of 830 to 1080,
# and knots of 850 to 1150. Green broadleaves have 680 to 1150 throughout, and denser knots.
_MAX_SOFTWOOD_CORE_RATIO, _MIN_HARDWOOD_CORE_RATIO = 0.7, 0.82
_MIN_SOFTWOOD_KNOT_RATIO = 1.55
_MIN_HARDWOOD_CORE_KG_M3, _MAX_SOFTWOOD_CORE_KG_M3 = 660.0, 780.0
_MAX_SOFTWOOD_KNOT_KG_M3 = 1250.0
_MAX_HARDWOOD_KNOTS_PER_M = 15.0  # a conifer that is all sapwood still has its whorls


@dataclass(frozen=True)
class MillSelection:
    """A mill, and why it was selected.

    Attributes
    ----------
    mill
        The selected mill.
    reason
        A sentence for the user.
    """

    mill: Mill
    reason: str


def select_mill(log: Log, *directories: PathLike | None) -> MillSelection:
    """Select the mill of a previous plan, or else the preset for the wood that the scan shows.

    Parameters
    ----------
    log
        The log to saw.
    *directories
        Directories that may contain a previous plan. The first readable plan is used, even if the
        labels have changed since.

    Returns
    -------
    MillSelection
        The mill and the reason.

    Raises
    ------
    CtlogError
        If there is no previous plan, and the scan shows neither softwood nor hardwood clearly.
    """
    for directory in filter(None, directories):
        with suppress(ResultError):
            mill = load_plan(directory).mill
            return MillSelection(mill, f"The previous plan used the mill {mill.name}.")
    preset, evidence = detect_wood_type(log)
    if preset is None:
        raise CtlogError(
            f"Expected the scan to show softwood or hardwood, found that {evidence}. Give --mill "
            "hardwood, softwood, softwood-line, or the path of your mill's file."
        )
    return MillSelection(Mill.load(preset), f"The scan shows {preset}: {evidence}.")


def detect_wood_type(log: Log) -> tuple[str | None, str]:
    """Return "softwood", "hardwood" or None, and a clause that states the evidence."""
    if (densities := _measure_zones(log)) is None:
        return None, "the result has no scan values to measure"
    core, outer, knot = densities
    transform = log.metadata.density_transform
    gain = transform[0] if transform else 0  # to kg/m³; no density is known without a calibration
    is_dense = core * gain >= _MIN_HARDWOOD_CORE_KG_M3
    if core * gain <= _MAX_SOFTWOOD_CORE_KG_M3 and core <= _MAX_SOFTWOOD_CORE_RATIO * outer:
        return "softwood", "its heartwood is much lighter than its sapwood"
    if not is_dense and knot and knot >= _MIN_SOFTWOOD_KNOT_RATIO * core:
        return "softwood", "its knots are much denser than its heartwood"
    if is_dense and core >= _MIN_HARDWOOD_CORE_RATIO * outer:
        if len(log.knots) <= _MAX_HARDWOOD_KNOTS_PER_M * max(log.shape.length_mm / 1000, 1):
            return "hardwood", "it is dense throughout, and has few knots"
        if knot and knot * gain > _MAX_SOFTWOOD_KNOT_KG_M3:
            return "hardwood", "it is dense throughout, and its knots are denser than a conifer's"
    return None, "its densities and knots fit either"


def _measure_zones(log: Log) -> tuple[float, float, float | None] | None:
    """Return the scan values above air of the core, the outer wood and the knots in the core."""
    metadata, outlines = log.metadata, log.encoded_labels
    if metadata.reduced is None:
        return None
    step = max(len(metadata.reduced) // _SECTION_COUNT, 1)
    strides = step * metadata.strides[0], *metadata.strides[1:]
    values = metadata.reduced[::step]
    labels = log.sections[:: strides[0], :: strides[1], :: strides[2]]
    if metadata.density_transform:
        air = -metadata.density_transform[1] / metadata.density_transform[0]
    elif (labels == Label.BACKGROUND).any():
        air = float(np.median(values[labels == Label.BACKGROUND]))
    else:
        return None
    centres_mm = outlines.centre_mm[:: strides[0], :, None, None]
    rows_mm = np.arange(labels.shape[1])[:, None] * strides[1] * log.frame.spacing_mm[1]
    columns_mm = np.arange(labels.shape[2]) * strides[2] * log.frame.spacing_mm[2]
    mean_radii_mm = np.maximum(outlines.radii_mm[:: strides[0]].mean(axis=1), 1)[:, None, None]
    radii = np.hypot(rows_mm - centres_mm[:, 0], columns_mm - centres_mm[:, 1]) / mean_radii_mm
    is_clear = labels == Label.CLEAR
    core = values[is_clear & (radii < _CORE_RADIUS)]
    outer = values[is_clear & (radii > _OUTER_RADII[0]) & (radii < _OUTER_RADII[1])]
    knots = values[(labels == Label.KNOT) & (radii < _OUTER_RADII[0])]
    if min(len(core), len(outer)) < _MIN_VOXELS:
        return None
    # The quantiles discount wet patches in the core, dry patches outside, and the knots' rims.
    return (
        float(np.quantile(core, 0.4) - air),
        float(np.quantile(outer, 0.7) - air),
        float(np.quantile(knots, 0.7) - air) if len(knots) >= _MIN_VOXELS else None,
    )
