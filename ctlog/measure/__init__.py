"""Measurement of a labelled log: shape, pith, density and defects."""
