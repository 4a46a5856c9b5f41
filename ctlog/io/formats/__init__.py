"""Scan file formats. `registry` lists them, and `base` defines the interface of their readers."""
