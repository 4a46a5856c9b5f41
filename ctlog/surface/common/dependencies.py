"""The check for the optional dependencies in the `surface` extra."""

from importlib.util import find_spec

from ctlog.errors import ModelError

_DISTRIBUTION_BY_MODULE = {
    "pygad": "pygad",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "torch": "PyTorch",
    "transformers": "transformers",
}


def require_surface_extra() -> None:
    """Raise `ModelError` with the install command if a dependency is missing."""
    if missing := [
        name for module, name in _DISTRIBUTION_BY_MODULE.items() if not find_spec(module)
    ]:
        raise ModelError(
            f"Photo models require the surface extra, but {', '.join(missing)} could not be "
            'found. In the ctlog source directory, run: pip install ".[surface]"'
        )
