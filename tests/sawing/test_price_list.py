"""Price lists as spreadsheets export them."""

import pytest
from pytest import approx

from ctlog import CtlogError
from ctlog.sawing import Mill
from tests.helpers.mill_files import write_edited_mill


def load_line(directory, text, encoding="utf-8"):
    (directory / "prices.csv").write_text(text, encoding)
    changes = [("\nprices = [", '\nprices = "prices.csv" # [')] * 2
    return Mill.load(write_edited_mill(directory, "softwood-line", *changes)).line


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "product,grade,thickness,length,price\ncentre,S10,,,320.5\n"
            "centre,S10,63-75,4200-5400,1250\nside,G4-1,,,600\n",
            "utf-8",
        ),
        (
            "Price list;;;\r\n\r\nProduct;Length (m);Thickness [mm];Grade;Price (€/m³)\r\n"
            "Center;4,2 – 5,4;63 to 75;s 10;1.250,00 €\r\nCentre;;all;S10;320,50 €\r\n"
            ";;;;\r\nSide boards;;;g4-1;600,-\r\n",
            "cp1252",
        ),
        (
            "product\tthickness\tlength\tS10\tG4-1\ncentre\t\t\t320,5\n"
            "centre\t63-75 mm\t4.2-5.4 m\t1 250\nside\t\t\t\t600 EUR\n",
            "utf-16",
        ),
    ],
    ids=["plain", "continental", "column per grade"],
)
def test_load_price_list_variants_give_same_prices(tmp_path, text, encoding):
    line = load_line(tmp_path, text, encoding)
    assert line.centre.compute_value("S10", (50, 100, 4200)) == approx(320.5 * 0.021)
    assert line.centre.compute_value("S10", (75, 100, 4200)) == approx(1250 * 0.0315)
    assert line.centre.compute_value("S10", (75, 100, 3000)) == approx(320.5 * 0.0225)
    assert line.side.compute_value("G4-1", (25, 100, 3000)) == approx(600 * 0.0075)
    assert line.centre.compute_value("S13", (50, 100, 4200)) == 0


def test_load_price_list_in_inches_and_board_feet(tmp_path):
    text = 'Grade,Thickness,Length,Price\nFAS,,,"$1,500"\nFAS,6/4-8/4,12-16,1900\n1C,1 1/4,,930\n'
    (tmp_path / "prices.csv").write_text(text)
    path = write_edited_mill(
        tmp_path, "hardwood", ("[kerfs]\n", 'prices = "prices.csv"\n[kerfs]\n')
    )
    path.write_text(path.read_text("utf-8-sig").split("[[prices]]")[0], "utf-8")
    (product,) = Mill.load(path).products
    assert product.compute_value("FAS", (25.4, 152.4, 3657.6)) == approx(6 * 1.5)
    assert product.compute_value("FAS", (50.8, 152.4, 3657.6)) == approx(12 * 1.9)
    assert product.compute_value("1C", (31.75, 152.4, 3657.6)) == approx(7.5 * 0.93)


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("centre;S10;;1.250", "line 3: .*'1.250', which is ambiguous"),
        ("centre;S11;;300", "line 3: expected one of the grades"),
        ("centre;S10;44;300", "line 3: expected a thickness that includes one of 38, 50"),
        ("centre;S10;thick;300", "line 3: expected a thickness or a range"),
        ("centre;S10;;-5", "line 3: expected a price"),
        ("centre;S10;;$300", "line 3: expected a price in EUR"),
        ("middle;S10;;300", "line 3: expected the product"),
        ("centre;S10;;300;50", "line 3: expected at most 4 cells"),
        ("", "centre.prices: expected a price for one of S13"),
    ],
)
def test_load_invalid_price_list_names_line(tmp_path, row, expected_message):
    with pytest.raises(CtlogError, match=expected_message):
        load_line(tmp_path, f"product;grade;thickness;price\nside;G4-1;;600\n{row}\n")
