"""Linear regression of density on grey value, with checks of the fit quality."""

from collections.abc import Sequence

import numpy as np

from ctlog.calibrate.profile import Profile, Reference
from ctlog.errors import CalibrationError

MIN_REFERENCE_COUNT = 3  # two references leave no residual to check
MIN_DENSITY_RANGE_KG_M3 = 200
MAX_DENSITY_KG_M3 = 3000
MAX_RESIDUAL_STD_KG_M3 = 25
MAX_RESIDUAL_KG_M3 = 50
MAX_RELATIVE_GAIN_ERROR = 0.05


def fit_profile(references: Sequence[Reference], name: str, source: str = "") -> Profile:
    """Fit density = gain × value + offset by least squares.

    Parameters
    ----------
    references
        At least three pairs of scanner value and density, from `measure_rods` or `read_samples`.
    name
        Name of the profile.
    source
        Description of the references, which is stored in the profile.

    Returns
    -------
    Profile
        The fitted profile, including `references`.

    Raises
    ------
    CalibrationError
        If the references are too few or too similar, or the residuals are too large.
    """
    values = np.array([reference.value for reference in references], float)
    densities = np.array([reference.density_kg_m3 for reference in references], float)
    validate_densities(densities.tolist())
    if not np.isfinite(values).all():
        raise CalibrationError("Expected finite grey values, found NaN or infinity.")
    centred = values - values.mean()
    if centred @ densities <= 0 or np.ptp(values) == 0:
        raise CalibrationError(
            "Expected grey values that increase with density, found a slope that is not positive. "
            "Check that each value is paired with its own density."
        )
    gain = float(centred @ densities / (centred @ centred))
    offset = float(densities.mean() - gain * values.mean())
    profile = Profile(name, gain, offset, source=source, references=tuple(references))

    residuals = np.abs(profile.residuals_kg_m3)
    residual_std = np.sqrt(residuals @ residuals / (len(values) - 2))
    if residual_std > MAX_RESIDUAL_STD_KG_M3 or residuals.max() > MAX_RESIDUAL_KG_M3:
        worst = references[int(residuals.argmax())]
        raise CalibrationError(
            "The fit is rejected: expected a residual standard deviation of at most "
            f"{MAX_RESIDUAL_STD_KG_M3} kg/m³ and no residual above {MAX_RESIDUAL_KG_M3}, found "
            f"{residual_std:.0f}, and {worst.name} deviates by "
            f"{residuals.max():.0f}. Check the densities, and that all references were scanned "
            "with the same settings."
        )
    relative_gain_error = residual_std / np.sqrt(centred @ centred) / gain
    if relative_gain_error > MAX_RELATIVE_GAIN_ERROR:
        raise CalibrationError(
            f"The fit is rejected: expected a gain with a standard error of at most "
            f"{MAX_RELATIVE_GAIN_ERROR:.0%}, found {relative_gain_error:.0%}. Add references of "
            "lower and higher density."
        )
    return profile


def validate_densities(densities_kg_m3: Sequence[float]) -> None:
    """Raise `CalibrationError` unless the number and range of the densities allow a fit."""
    if len(densities_kg_m3) < MIN_REFERENCE_COUNT:
        raise CalibrationError(
            f"Expected at least {MIN_REFERENCE_COUNT} references, so that the fit can be checked, "
            f"found {len(densities_kg_m3)}. Add references."
        )
    minimum, maximum = np.min(densities_kg_m3), np.max(densities_kg_m3)
    if not (minimum >= 0 and minimum + MIN_DENSITY_RANGE_KG_M3 <= maximum <= MAX_DENSITY_KG_M3):
        raise CalibrationError(
            f"Expected densities in kg/m³, from 0 to {MAX_DENSITY_KG_M3} and spanning at least "
            f"{MIN_DENSITY_RANGE_KG_M3}, found {minimum:g} to {maximum:g}. Check their unit "
            "(1 g/cm³ is 1000 kg/m³), or add references of lower and higher density."
        )
