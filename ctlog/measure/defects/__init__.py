"""Extraction and measurement of individual defects."""
