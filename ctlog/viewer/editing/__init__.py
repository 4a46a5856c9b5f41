"""Correction of labels in the page, and fine-tuning on the corrections."""
