"""Meshes and images of a log."""
