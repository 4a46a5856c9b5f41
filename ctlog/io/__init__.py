"""Scan input: file discovery, format readers, and validation of geometry and units."""
