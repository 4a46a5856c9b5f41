"""Calibration of a scanner's grey values to density."""
