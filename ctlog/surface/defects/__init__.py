"""Classification of a defect from an image cropped to its bounding box."""

from ctlog.surface.common.dependencies import require_surface_extra

require_surface_extra()
