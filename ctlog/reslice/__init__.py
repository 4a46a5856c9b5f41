"""Sampling of labels at points, on planes and on curved faces."""
