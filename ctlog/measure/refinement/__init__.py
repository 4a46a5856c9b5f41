"""Whole-log refinement of a model's labels: knot tracking, and rejection of false defects."""
