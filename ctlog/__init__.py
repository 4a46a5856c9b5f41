"""ctlog: from a CT scan of a sawlog to a 3D map of bark, knots, decay, splits and clear wood."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi declares the public names. Each is imported on first use, so that `import ctlog`
# and `ctlog --help` load neither NumPy nor Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
