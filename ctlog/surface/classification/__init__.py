"""Image classification with calibrated confidence, for species and for defect crops."""

from ctlog.surface.common.dependencies import require_surface_extra

require_surface_extra()
