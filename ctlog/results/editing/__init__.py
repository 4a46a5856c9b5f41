"""Corrections to the labels of a result."""
