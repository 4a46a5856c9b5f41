"""Scan input of the commands `info`, `segment` and `batch`."""

import argparse
import json
import subprocess
import sys

import numpy as np
import pytest

import ctlog
from ctlog.batch.input_discovery import ScanEntry, list_scans
from ctlog.cli import main
from ctlog.cli.options import parse_spacing
from ctlog.simulate import simulate_log
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    make_ct_series,
    truncate_file,
    write_dicom,
    write_itk,
)


def run_command(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def test_build_parser_does_not_import_numpy():
    script = "import sys, ctlog.cli; ctlog.cli.build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    "text", ["10,0.8,0.5", "10, 0.8, 0.5", "10;0,8;0,5", "10x0.8x0.5mm", "(10 0,8 .5)"]
)
def test_parse_spacing_common_notation_gives_same_values(text):
    assert parse_spacing(text) == [10, 0.8, 0.5]


@pytest.mark.parametrize("text", ["10,0,8,0,5", "1", "a,b,c", ""])
def test_parse_spacing_ambiguous_text_raises(text):
    with pytest.raises(argparse.ArgumentTypeError):
        parse_spacing(text)


def test_info_json_reports_scan_metadata(tmp_path, capsys):
    status, out, _ = run_command(capsys, "info", write_dicom(tmp_path, make_ct_series()), "--json")
    metadata = json.loads(out)
    assert (status, metadata["unit"], metadata["range"]) == (0, "HU", [HU.min(), HU.max()])
    assert (metadata["shape"], metadata["spacing_mm"]) == (list(HU.shape), list(SPACING_MM))


def test_info_raw_data_reports_size_and_unit_warning(tmp_path, capsys):
    (HU + 1000).astype(">u2").tofile(tmp_path / "a.dat")
    layout = ("--shape", "7x46x38", "--dtype", "uint16", "--byte-order", "big")
    _, out, _ = run_command(capsys, "info", tmp_path / "a.dat", "--spacing", "5,1,1", *layout)
    assert "35 × 46 × 38 mm" in out and "suggest kg/m³" in out


def test_segment_output_inside_scan_directory_is_repeatable(tmp_path, capsys):
    hu = simulate_log(0, diameter_mm=150, length_mm=60, spacing_mm=SPACING_MM).values
    write_dicom(tmp_path, make_ct_series(hu, RescaleIntercept=0, RescaleType="HU"))
    scan = ctlog.read_scan(tmp_path)
    for _ in range(2):
        status, out, _ = run_command(capsys, "segment", tmp_path, "-o", tmp_path / "out", "--json")
        assert (status, json.loads(out)["source"]["hash"]) == (0, scan.source.digest)
    labels = ctlog.Segmenter().segment(scan).labels
    np.testing.assert_array_equal(ctlog.load_log(tmp_path / "out").labels, labels)


@pytest.mark.parametrize(
    ("command", "write_scan", "message"),
    [
        ("segment", lambda path: None, "no such file"),
        ("segment", lambda path: path.touch(), "empty"),
        ("segment", lambda path: truncate_file(write_itk(path, compress=True), 0.6), "truncated"),
        ("segment", lambda path: write_itk(path, np.full_like(HU, -1000)), "log"),
        ("segment", lambda path: write_itk(path, np.where(HU.max() == HU, np.nan, HU)), "NaN"),
        ("info", lambda path: write_itk(path, np.where(HU.max() == HU, np.inf, HU)), "infinity"),
        ("batch", lambda path: write_dicom(path, make_ct_series()), "one DICOM series"),
    ],
)
def test_main_invalid_scan_prints_one_line_and_writes_nothing(
    tmp_path, capfd, command, write_scan, message
):
    write_scan(tmp_path / "a.nrrd")
    before = set(tmp_path.iterdir())
    output = () if command == "info" else ("-o", tmp_path / "out")
    status, out, err = run_command(capfd, command, tmp_path / "a.nrrd", *output)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1].removeprefix("ctlog: error:").replace(str(tmp_path), "")
    assert set(tmp_path.iterdir()) == before


def test_list_scans_nifti_pair_gives_one_entry(tmp_path):
    header_path = write_itk(tmp_path / "a.hdr")
    assert list_scans(tmp_path, tmp_path / "out") == [ScanEntry(header_path, tmp_path / "a.img")]


def test_calibrate_unwritable_output_fails_before_reading_the_scan(tmp_path, capsys):
    (tmp_path / "file").touch()
    output_path = tmp_path / "file" / "a.toml"
    status, _, err = run_command(capsys, "calibrate", "absent.nrrd", "-o", output_path)
    assert status == 2 and "a.toml" in err and "absent.nrrd" not in err
