"""Coordinate frames of a log, and conversions between them."""
