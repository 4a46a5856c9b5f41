"""Decoding, number parsing and sorting of text that users type."""

import codecs

import pytest

from ctlog.utils.natural_sort import natural_sort_key
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import decode_text

TEXT = "Föhre;412 kg/m³;5 €\nend\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "cp1252"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_decode_text_common_encodings_give_the_same_text(bom, encoding, newline):
    assert decode_text(bom + TEXT.replace("\n", newline).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("text", "expected"), [("1,5", 1.5), (" 1.5 ", 1.5), (",5", 0.5), ("−2,5e2", -250), ("7.", 7)]
)
def test_parse_decimal_point_or_comma_returns_value(text, expected):
    assert parse_decimal(text) == expected


@pytest.mark.parametrize("text", ["", "nan", "inf", "1,234.5", "1_0", "1 mm"])
def test_parse_decimal_other_text_raises(text):
    with pytest.raises(ValueError, match="expected a number"):
        parse_decimal(text)


def test_natural_sort_key_orders_numbers_by_value():
    assert sorted(["log10", "Log9", "2", "a"], key=natural_sort_key) == ["2", "a", "Log9", "log10"]
