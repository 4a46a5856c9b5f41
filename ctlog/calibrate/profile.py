"""Calibration profiles: a linear transform from scanner values to density, and its TOML file."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Self

from ctlog.errors import CalibrationError, CtlogError
from ctlog.units import parse_value_unit
from ctlog.utils.toml_config import read_toml

FORMAT_VERSION = 1

_STANDARD_PROFILE_PACKAGE = "ctlog.calibration"
# Attribute names by stored key. The keys and their order are part of the file formats.
_PROFILE_FIELDS = {
    "name": "name",
    "gain": "gain",
    "offset": "offset",
    "unit": "unit",
    "source": "source",
}
_REFERENCE_FIELDS = {"name": "name", "value": "value", "density_kg_m3": "density_kg_m3"}


@dataclass(frozen=True)
class Reference:
    """A rod or weighed sample of known density.

    Attributes
    ----------
    name
        Label for messages and plots.
    value
        Mean scanner value.
    density_kg_m3
        True density.
    """

    name: str
    value: float
    density_kg_m3: float


@dataclass(frozen=True)
class Profile:
    """The transform density in kg/m³ = gain × value + offset, for one scanner setting.

    Attributes
    ----------
    name
        Label for messages and results.
    gain
        Density per unit of scanner value, in kg/m³. Must be positive.
    offset
        Density at a scanner value of zero, in kg/m³.
    unit
        Unit of the scans that the profile applies to. "grey" applies to any unit.
    source
        Description of the references.
    references
        The measurements that the profile was fitted to.

    Raises
    ------
    CalibrationError
        If `gain`, `offset` or `unit` is invalid.
    """

    name: str
    gain: float
    offset: float
    unit: str = "grey"
    source: str = ""
    references: tuple[Reference, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        for name, number in (("gain", self.gain), ("offset", self.offset)):
            if isinstance(number, bool) or not isinstance(number, int | float):
                raise CalibrationError(f"Expected a number for {name}, got {number!r}.")
        if not (0 < self.gain < math.inf and math.isfinite(self.offset)):
            raise CalibrationError(
                f"Expected a positive gain and a finite offset, got {self.gain} and {self.offset}."
            )
        unit = parse_value_unit(self.unit)
        if unit is None:
            raise CalibrationError(f"Expected the unit grey, HU or kg/m3, got {self.unit!r}.")
        object.__setattr__(self, "unit", unit)

    def compute_density_kg_m3(self, value: float) -> float:
        """Convert a scanner value to density.

        Parameters
        ----------
        value
            A value in the scanner's unit.

        Returns
        -------
        float
            The density in kg/m³.
        """
        return self.gain * value + self.offset

    @property
    def air_value(self) -> float:
        """The scanner value at zero density."""
        return (0 - self.offset) / self.gain

    @property
    def formula(self) -> str:
        """The transform as text."""
        return format_density_transform(self.gain, self.offset)

    @property
    def residuals_kg_m3(self) -> list[float]:
        """Fitted minus true density, for each reference."""
        return [
            self.compute_density_kg_m3(reference.value) - reference.density_kg_m3
            for reference in self.references
        ]

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON-compatible values, as stored in log.json.

        Returns
        -------
        dict
            The format version, the attributes and the references.
        """
        return {
            "format_version": FORMAT_VERSION,
            **_serialize_fields(self, _PROFILE_FIELDS),
            "references": [_serialize_fields(item, _REFERENCE_FIELDS) for item in self.references],
        }

    @classmethod
    def from_dict(cls, serialized: Mapping[str, Any], default_name: str = "profile") -> Self:
        """Deserialize the result of `to_dict`. Top-level keys are case-insensitive.

        Parameters
        ----------
        serialized
            The result of `to_dict`, or a parsed profile file.
        default_name
            The name to use if `serialized` has none.

        Returns
        -------
        Profile
            The validated profile.

        Raises
        ------
        CalibrationError
            If the version, a key or a value is invalid.
        """
        table = {key.lower(): value for key, value in serialized.items()}
        version = table.pop("format_version", None)
        if version != FORMAT_VERSION:
            raise CalibrationError(
                f"Expected format_version = {FORMAT_VERSION}, found {version!r}. Check that the "
                "file is complete, update ctlog, or create it again with ctlog calibrate."
            )
        valid_keys = [*_PROFILE_FIELDS, "references"]
        if table.keys() - valid_keys or {"gain", "offset"} - table.keys():
            raise CalibrationError(
                f"Expected gain and offset, and only the keys {', '.join(valid_keys)}; "
                f"found {', '.join(table) or 'none'}. Check the spelling."
            )
        try:
            references = tuple(
                Reference(**{_REFERENCE_FIELDS[key]: value for key, value in item.items()})
                for item in table.pop("references", ())
            )
        except (TypeError, KeyError, AttributeError):
            raise CalibrationError(
                "Expected each of the references to be a table of name, value and density_kg_m3, "
                "found other content. Fix them, or create the profile again with ctlog calibrate."
            ) from None
        table.setdefault("name", default_name)
        return cls(
            **{_PROFILE_FIELDS[key]: value for key, value in table.items()}, references=references
        )

    def to_toml(self) -> str:
        """Serialize to the text of a profile file.

        Returns
        -------
        str
            TOML text that `load` accepts.
        """
        table = self.to_dict()
        table["format_version"] = table.pop("format_version")  # last, to detect truncation
        references = [
            f"\n[[references]]\n{_format_table(item)}" for item in table.pop("references")
        ]
        return (
            "# Density in kg/m3 = gain * value + offset\n"
            + _format_table(table)
            + "".join(references)
        )

    @classmethod
    def resolve(cls, calibration: "Profile | str | os.PathLike[str]") -> "Profile":
        """Return `calibration` if it is a profile, and otherwise load it.

        Parameters
        ----------
        calibration
            A profile, the path of a profile, or the name of a standard profile.

        Returns
        -------
        Profile
            The given or loaded profile.
        """
        return calibration if isinstance(calibration, Profile) else cls.load(calibration)

    @classmethod
    def load(cls, name_or_path: str | os.PathLike[str]) -> Self:
        """Load a profile.

        Parameters
        ----------
        name_or_path
            The name of a standard profile, or the path of a TOML file.

        Returns
        -------
        Profile
            The profile. Its name defaults to the stem of the file name.

        Raises
        ------
        CalibrationError
            If the file is missing or invalid.
        """
        name = os.fspath(name_or_path)
        try:
            table = read_toml(
                name, "a calibration profile", _STANDARD_PROFILE_PACKAGE, list_standard_profiles()
            )
        except CtlogError as error:
            raise CalibrationError(f"{error} To create a profile, run ctlog calibrate.") from None
        try:
            return cls.from_dict(table, Path(name).stem)
        except (CalibrationError, TypeError) as error:
            raise CalibrationError(f"{name}: {error}") from None


def format_density_transform(gain: float, offset: float) -> str:
    """Format a transform as text, such as "1 × value + 1000 kg/m³"."""
    return f"{gain:.6g} × value {'-' if offset < 0 else '+'} {abs(offset):.6g} kg/m³"


def list_standard_profiles() -> list[str]:
    """List the names of the profiles that are installed with ctlog."""
    names = (file.name for file in resources.files(_STANDARD_PROFILE_PACKAGE).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def _serialize_fields(instance: object, attribute_by_key: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(instance, attribute) for key, attribute in attribute_by_key.items()}


def _format_table(table: Mapping[str, Any]) -> str:
    # JSON strings and numbers are valid TOML.
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items()
    )
