"""Plot of a calibration fit and its residuals."""

import io

from matplotlib.figure import Figure

from ctlog.calibrate.fit import MAX_RESIDUAL_STD_KG_M3
from ctlog.calibrate.profile import Profile


def render_fit_png(profile: Profile) -> bytes:
    """Plot the references, the fitted line and the residuals, and encode the figure as PNG."""
    values = [reference.value for reference in profile.references]
    densities = [reference.density_kg_m3 for reference in profile.references]
    value_range = (min(values), max(values))
    figure = Figure(figsize=(7, 6), layout="constrained")
    fit_axes, residual_axes = figure.subplots(2, sharex=True, height_ratios=(2, 1))

    fitted_densities = [profile.compute_density_kg_m3(value) for value in value_range]
    fit_axes.plot(value_range, fitted_densities, label=profile.formula)
    fit_axes.plot(values, densities, "ko", label="references")
    fit_axes.set_title(profile.name, parse_math=False)
    fit_axes.set_ylabel("Density (kg/m³)")
    fit_axes.legend(loc="upper left")

    residual_axes.axhspan(-MAX_RESIDUAL_STD_KG_M3, MAX_RESIDUAL_STD_KG_M3, color="0.92")
    residual_axes.axhline(0)
    residual_axes.plot(values, profile.residuals_kg_m3, "ko")
    residual_axes.set_xlabel("Grey value")
    residual_axes.set_ylabel("Fit − reference (kg/m³)")

    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()
