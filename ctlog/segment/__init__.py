"""The segmentation pipeline: foreground detection, per-slice parameters, slabs and validation."""
