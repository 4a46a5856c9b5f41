"""Species identification from photos of end grain."""

from ctlog.surface.common.dependencies import require_surface_extra

require_surface_extra()
