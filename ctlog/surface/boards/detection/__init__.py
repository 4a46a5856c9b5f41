"""Bounding-box detection of defects in board photos."""

from ctlog.surface.common.dependencies import require_surface_extra

require_surface_extra()
