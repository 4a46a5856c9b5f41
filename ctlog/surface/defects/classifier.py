"""The public classifier of defect crops."""

from types import MappingProxyType

from ctlog.surface.classification.classifier import PhotoClassifier
from ctlog.surface.defects.elm import DeepElmMethod
from ctlog.surface.defects.kernel_ridge import KernelRidgeMethod


class DefectClassifier(PhotoClassifier):
    """A classifier of images that are each cropped to one defect's bounding box.

    Create one with `train` or `load`. The methods are `default` and `elm`.

    Attributes
    ----------
    classes : tuple[str, ...]
        The defect class names, sorted.
    validation : dict
        The cross-validation result: `photos`, `accuracy` and `not_split_by_specimen`.
    """

    kind = "crops"
    methods = MappingProxyType({"default": KernelRidgeMethod, "elm": DeepElmMethod})
