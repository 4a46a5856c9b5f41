import numpy as np
import pytest

from ctlog import CalibrationError
from ctlog.calibrate.samples import read_samples

EXPECTED = [(9120.5, 431.2), (12950, 688), (18700, 1075)]


def read_as_csv(tmp_path, text, encoding="utf-8"):
    (tmp_path / "samples.csv").write_bytes(text.encode(encoding))
    return read_samples(tmp_path / "samples.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,grey,density_kg_m3\na,9120.5,431.2\nb,12950,688\nc,18700,1075\n",
        "Name;Grey;Density (kg/m³)\r\na;9120,5;431,2\r\nb;12950;688\r\nc;18700;1075",
        "Grey value, density\n\nGRAY,DENSITY\n\n9120.5,431.2\n,\n12950,688\n18700,1075\n,\n",
        "Rods, May;;\nDensity;grey std;Grey mean\n431,2;9;9.120,5\n688;9;12.950\n1.075;9;18 700\n",
        'grey,density\n"9,120.5",431.2\n"12,950",688\n"18,700","1,075"\nWeighed by Ann\n',
        "id\tValue\tDensity g/cm3\n1\t9120,5\t0,4312\n2\t12950\t0,688\n3\t18700\t1,075\n",
        "id,HU,mass_g,volume_cm3\n1,9120.5,43.12,100\n2,12950,344,500\n3,18700,215,200\nTotal,,1,2",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_read_samples_spreadsheet_variants_give_same_references(tmp_path, text, encoding):
    actual = [
        (reference.value, reference.density_kg_m3)
        for reference in read_as_csv(tmp_path, text, encoding)
    ]
    np.testing.assert_allclose(actual, EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9120,431\n12950,688\n", "header row"),
        ("grey;density\n9120;431\n18700;1.075\n", "line 3: the density 1.075 may have a thousands"),
        ("grey,density\n9120,5,431,2\n", "line 2: expected 2 cells, found 4"),
        ("grey,density\n9120,431\n12950,\n", "line 3: expected a number for the density"),
        ("grey,dry density,green density\n1,2,3\n", "one density column"),
        ("grey,mass,volume_cm3\n1,2,3\n", "unit in the heading 'mass'"),
        ("grey,density lb/ft3\n1,2\n", "metric"),
    ],
)
def test_read_samples_invalid_or_ambiguous_table_raises(tmp_path, text, message):
    with pytest.raises(CalibrationError, match=message):
        read_as_csv(tmp_path, text)
