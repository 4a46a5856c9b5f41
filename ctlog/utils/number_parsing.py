"""Parsing of numbers that are written with a decimal point or a decimal comma."""

import re

_DECIMAL_PATTERN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def parse_decimal(text: str) -> float:
    """Parse a number such as ``1.5``, ``1,5`` or ``-2e3``.

    Parameters
    ----------
    text
        One number with no thousands separator. Surrounding whitespace is ignored.

    Raises
    ------
    ValueError
        If `text` is anything else, including ``nan`` and ``inf``.
    """
    number = text.strip().replace("−", "-")
    if not _DECIMAL_PATTERN.fullmatch(number):
        raise ValueError(f"expected a number, got {text!r}")
    return float(number.replace(",", "."))
