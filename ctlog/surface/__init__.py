"""Photo analysis: species identification from end grain, and defect detection on sawn boards.

The models require the `surface` extra and are imported on first use. `BoardStore` does not.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
