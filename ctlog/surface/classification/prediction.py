"""The result of classifying one photo."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Prediction:
    """The most probable classes of one photo.

    Attributes
    ----------
    top
        Up to three (class name, calibrated probability) pairs, most probable first.
    doubt
        The reason why the prediction is uncertain, or None.
    """

    top: tuple[tuple[str, float], ...]
    doubt: str | None

    @property
    def label(self) -> str:
        """The most probable class."""
        return self.top[0][0]

    @property
    def confidence(self) -> float:
        """The calibrated probability of `label`."""
        return self.top[0][1]

    @property
    def sure(self) -> bool:
        """Whether the photo resembles the training photos and `confidence` is at least 0.7."""
        return self.doubt is None

    def to_dict(self) -> dict[str, Any]:
        """Convert the prediction to JSON-compatible values.

        Returns
        -------
        dict
            The keys `label`, `confidence`, `sure`, `doubt` and `top`, as `--json` prints them.
        """
        return {
            "label": self.label,
            "confidence": self.confidence,
            "sure": self.sure,
            "doubt": self.doubt,
            "top": [{"label": label, "confidence": confidence} for label, confidence in self.top],
        }
