"""Reading and validation of TOML configuration files, with errors that name the key."""

import difflib
import math
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn

from ctlog.errors import CtlogError
from ctlog.utils.text_decoding import read_text_file

MAX_FILE_BYTES = 2**20

_REQUIRED: Any = object()
# Zero-width (non-)joiners are not printable, but they are part of Persian and Indic words.
_REMOVE_JOINERS = dict.fromkeys((0x200C, 0x200D))
_DECIMAL_PATTERN = re.compile(r"\d{1,12}(\.\d*)?|\.\d+")
_FRACTION_PATTERN = re.compile(r"(?:(\d{1,4})[ -]+)?(\d{1,4}/\d{1,4})")


def read_toml(
    name: str, description: str, package: str, preset_names: Collection[str]
) -> dict[str, Any]:
    """Parse a TOML file or a packaged preset.

    Parameters
    ----------
    name
        A path, or one of `preset_names` in any letter case.
    description
        What the file should contain, for error messages: "a mill".
    package
        The package that contains the presets.

    Raises
    ------
    CtlogError
        If the file is missing, larger than `MAX_FILE_BYTES` or not valid TOML.
    """
    if name.lower() in preset_names:
        return tomllib.loads((resources.files(package) / f"{name.lower()}.toml").read_text("utf-8"))
    path = Path(name)
    if not path.is_file():
        raise CtlogError(
            f"{name}: expected {description}, found no such file. Give the path of a TOML file, "
            f"or one of {', '.join(preset_names)}."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CtlogError(
            f"{name}: expected {description} of at most 1 MB, found more. Check the path."
        )
    text = ""
    try:
        text = read_text_file(path)
        return tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        lines, match = text.split("\n"), re.search(r"at line (\d+)", str(error))
        excerpt = f" in `{lines[int(match[1]) - 1].strip()[:80]}`" if match else ""
        raise CtlogError(
            f"{name}: expected {description} as TOML, found an error{excerpt}: {error}. "
            "Write decimals with a point, use plain spaces, and put text and fractions in "
            "straight quotes."
        ) from None


class ConfigSection:
    """One TOML table, with typed accessors that raise `CtlogError` for an invalid value.

    Parameters
    ----------
    values
        The parsed table.
    keys
        The allowed keys, which match in any letter case. If empty, every key is allowed.
    source
        The file name, for error messages.
    prefix
        The dotted path of this table within the file, for error messages.
    """

    def __init__(
        self, values: Mapping[str, Any], keys: Sequence[str], source: str, prefix: str = ""
    ) -> None:
        self._source, self._prefix = source, prefix
        self.values: dict[str, Any] = {}
        canonical_keys = {key.lower(): key for key in keys}
        for raw_key, value in values.items():
            key = canonical_keys.get(raw_key.lower(), raw_key)
            if keys and key not in keys:
                remedy = "Move or remove it."
                if matches := difflib.get_close_matches(raw_key.lower(), canonical_keys, 1):
                    remedy = f"Did you mean {canonical_keys[matches[0]]}?"
                raise CtlogError(
                    f"{source}: {prefix}{raw_key}: expected one of the keys {', '.join(keys)}, "
                    f"found this unknown one. {remedy}"
                )
            if key in self.values:
                self.raise_invalid_key(key, "it once", "it twice")
            self.values[key] = value

    def raise_invalid_key(self, key: str, expected: str, actual: str | None = None) -> NoReturn:
        """Raise the error for `key`. `actual` defaults to its value."""
        actual = actual or (repr(self.values[key])[:80] if key in self.values else "no such key")
        raise CtlogError(
            f"{self._source}: {self._prefix}{key}: expected {expected}, found {actual}. "
            "Correct that key, and run again."
        )

    def check_version(self, version: int) -> None:
        """Require `format_version` to equal `version`."""
        if _parse_number(self.values.get("format_version")) != version:
            self.raise_invalid_key("format_version", str(version))

    def get_number(self, key: str, low: float, high: float, default: float = _REQUIRED) -> float:
        """Return a number in the closed interval from `low` to `high`."""
        if key not in self.values and default is not _REQUIRED:
            return default
        number = _parse_number(self.values.get(key))
        if not low <= number <= high:
            self.raise_invalid_key(key, f"a number from {low:g} to {high:g}")
        return number

    def get_numbers(
        self, key: str, low: float, high: float, max_count: int, default: Any = _REQUIRED
    ) -> tuple[float, ...]:
        """Return 1 to `max_count` numbers from `low` to `high`. A scalar is a list of one."""
        if key not in self.values and default is not _REQUIRED:
            return tuple(default)
        numbers = tuple(map(_parse_number, _to_list(self.values.get(key))))
        if not (0 < len(numbers) <= max_count and all(low <= number <= high for number in numbers)):
            self.raise_invalid_key(
                key, f"a list of 1 to {max_count} numbers, each from {low:g} to {high:g}"
            )
        return numbers

    def get_range(self, key: str, high: float) -> tuple[float, float]:
        """Return `[lowest, highest]`. A scalar is both bounds, and the default is 0 to `high`."""
        bounds = self.get_numbers(key, 0, high, 2, (0, high))
        if bounds[0] > bounds[-1]:
            self.raise_invalid_key(key, "[lowest, highest]")
        return bounds[0], bounds[-1]

    def get_text(self, key: str, choices: Collection[str] = (), default: str = _REQUIRED) -> str:
        """Return one of `choices`, or any printable line if there are none."""
        raw_value = self.values.get(key, default)
        text = " ".join(raw_value.split()) if isinstance(raw_value, str) else ""
        if text and not choices and text.translate(_REMOVE_JOINERS).isprintable():
            return text
        for normalize in (str, _normalize_choice):  # an exact match takes precedence
            for choice in choices:
                if normalize(text) == normalize(choice):
                    return choice
        self.raise_invalid_key(
            key, f"one of {', '.join(choices)}" if choices else "a line of text in quotes"
        )

    def get_bool(self, key: str, default: bool) -> bool:
        """Return a TOML boolean."""
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            self.raise_invalid_key(key, "true or false")
        return value

    def get_section(self, key: str, keys: Sequence[str], optional: bool = False) -> "ConfigSection":
        """Return a nested table that allows `keys`. If `optional`, it defaults to an empty one."""
        values = self.values.get(key, {} if optional else None)
        if not isinstance(values, dict):
            self.raise_invalid_key(key, f"a table of {', '.join(keys)}" if keys else "a table")
        return ConfigSection(values, keys, self._source, f"{self._prefix}{key}.")

    def get_sections(self, key: str, keys: Sequence[str], max_count: int) -> list["ConfigSection"]:
        """Return an array of 1 to `max_count` tables that each allow `keys`."""
        tables = _to_list(self.values.get(key))
        if not (0 < len(tables) <= max_count and all(isinstance(table, dict) for table in tables)):
            self.raise_invalid_key(key, f"1 to {max_count} tables of {', '.join(keys)}")
        return [
            ConfigSection(table, keys, self._source, f"{self._prefix}{key}[{number}].")
            for number, table in enumerate(tables, start=1)
        ]


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _normalize_choice(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


def _parse_number(value: object) -> float:
    """Parse a number, quoted or not, or a fraction such as "5/4" or "1 1/8". Otherwise NaN."""
    with suppress(ZeroDivisionError, OverflowError):
        if isinstance(value, int | float) and not isinstance(value, bool):
            return float(value)
        if isinstance(value, str) and _DECIMAL_PATTERN.fullmatch(value.strip()):
            return float(value)
        if isinstance(value, str) and (match := _FRACTION_PATTERN.fullmatch(value.strip())):
            return int(match[1] or 0) + float(Fraction(match[2]))
    return math.nan
