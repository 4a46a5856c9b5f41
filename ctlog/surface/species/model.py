"""The public species classifier."""

from types import MappingProxyType

from ctlog.surface.classification.classifier import PhotoClassifier
from ctlog.surface.classification.ood import FAR_OOD_REASON
from ctlog.surface.classification.prediction import Prediction
from ctlog.surface.common.array_types import Features
from ctlog.surface.common.image_io import Photo, read_photo
from ctlog.surface.species.linear_probe import LinearProbeMethod, LinearProbeMethodV1
from ctlog.surface.species.texture import HaralickMethod, TextureMethod


class SpeciesModel(PhotoClassifier):
    """A classifier of wood species, from photos of sanded end grain.

    Create one with `train` or `load`. The methods are `default`, `haralick` and `texture`.

    Attributes
    ----------
    classes : tuple[str, ...]
        The species names, sorted.
    validation : dict
        The cross-validation result: `photos`, `accuracy` and `not_split_by_specimen`.
    """

    kind = "species"
    decode_size_px = 600
    methods = MappingProxyType(
        {"default": LinearProbeMethod, "haralick": HaralickMethod, "texture": TextureMethod}
    )
    legacy_methods = MappingProxyType({("default", 1): LinearProbeMethodV1})

    def evidence(self, image: Photo, prediction: Prediction) -> Features:
        """Compute the attribution map of a prediction.

        Parameters
        ----------
        image
            The photo that was passed to `predict`.
        prediction
            The result of `predict`.

        Returns
        -------
        numpy.ndarray
            A coarse (rows, columns) map of the photo's central square. Higher values contribute
            more to `prediction.label`.

        Raises
        ------
        PhotoError
            If the photo cannot be read.
        """
        return self.method.compute_attribution_map(
            self.weights,
            read_photo(image, self.decode_size_px),
            self.classes.index(prediction.label),
            is_ood=prediction.doubt == FAR_OOD_REASON,
        )
