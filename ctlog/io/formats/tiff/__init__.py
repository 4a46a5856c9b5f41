"""TIFF: `reader` detects the variant, `pages` decodes pixels, and the others parse metadata."""
