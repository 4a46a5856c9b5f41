"""Mill files, plan files and the `ctlog saw` command."""

import csv
import json
import shutil
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from ctlog import CtlogError, sawing
from ctlog.cli import main
from ctlog.results import PLAN_FILES
from ctlog.sawing import Mill
from ctlog.sawing.output.serialization import plan_to_dict
from ctlog.sawing.output.tables import format_length
from tests.helpers.mill_files import write_edited_mill
from tests.helpers.sawlog_phantoms import Sawlog

STORED = Path(__file__).parents[1] / "stored"


def test_load_imperial_mill_converts_units():
    mill = Mill.load("Hardwood")
    assert mill.thicknesses_mm == approx((25.4, 31.75, 38.1, 50.8))
    assert (mill.lengths_mm[4], mill.kerfs_mm.edger) == approx((2438.4, 4.7625))
    assert mill.compute_sawn_size_mm(0, 25.4) == approx(28.575)
    size_mm = 50.8, 152.4, 3657.6
    assert mill.size_name(size_mm) == "8/4 × 6 in × 12 ft"
    assert (
        mill.products[0].compute_value("FAS", size_mm) == approx(12 * 1.5)
        and mill.products[0].compute_value("below", size_mm) == 0
    )
    assert [format_length(length_mm, "in") for length_mm in (28.575, -12.7, 0)] == [
        "1 1/8 in",
        "-1/2 in",
        "0 in",
    ]


def test_compute_value_overlapping_price_rows_uses_last():
    mill = Mill.load("softwood")
    assert mill.products[0].compute_value("G4-1", (25, 100, 4000)) == approx(6)
    assert mill.products[0].compute_value("G4-1", (50, 100, 4000)) == approx(7.4)
    assert mill.products[0].compute_value("G4-4", (25, 100, 4000)) == approx(1.4)


def test_load_case_and_quoting_variants_give_same_mill(tmp_path):
    changes = ('units = "in"', 'Units = "IN."'), ('"4/4", "5/4"', '"1 1/4", 1'), ("FAS =", "fas =")
    changes += ("version = 1", 'version = "1"'), ("max_skew = 1.5", 'max_skew = "1.5"')
    assert Mill.load(write_edited_mill(tmp_path, "hardwood", *changes)) == Mill.load("hardwood")
    name = "چوب\u200cبری"
    assert (
        Mill.load(write_edited_mill(tmp_path, "hardwood", ('"hardwood"', f'"{name}"'))).name == name
    )


def test_load_relative_rules_path_resolves_from_mill_directory(tmp_path):
    rules = (resources.files("ctlog.grading") / "en1611.toml").read_text("utf-8")
    (tmp_path / "ours.toml").write_text(rules.replace("EN 1611-1", "ours"), "utf-8")
    assert (
        Mill.load(write_edited_mill(tmp_path, "softwood", ('"en1611"', '"ours.toml"'))).rules.name
        == "ours"
    )


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("headrig = 3.2", "headrig = -3", "kerfs.headrig: expected a number from"),
        ("headrig = 3.2", "headrig = 3,2", "headrig = 3,2"),
        ("headrig = 3.2", "headrig = nan", "kerfs.headrig"),
        ("headrig = 3.2", 'headrig = "3 mm"', "kerfs.headrig"),
        ("headrig = 3.2", 'headrig = "3,2"', "kerfs.headrig"),
        ("headrig = 3.2", "", "kerfs.headrig: .* found no such key"),
        ("headrig = 3.2", "hedrig = 3.2", "kerfs.hedrig: .* Did you mean headrig"),
        ('units = "mm"', 'units = "in"', "thicknesses"),
        ('units = "mm"', 'units = "cm"', "units: expected one of mm, in"),
        ("[1800, 2100", "[1.8, 2100", "lengths"),
        ("widths = [75, 100, 125, 150, 175, 200, 225]", "widths = []", "widths"),
        ('["live", "cant"]', '["quarter"]', "patterns"),
        ('"en1611"', '"missing.toml"', "rules: .*missing.toml"),
        ("width = 0.2", "width = 20", "wane.width"),
        ("G4-3 = 200", "G4-5 = 200", r"prices\[1\].G4-5"),
        ("G4-3 = 200", "G4-3 = -1", r"prices\[1\].G4-3"),
        ("[19, 25]", "[20, 24]", r"prices\[2\].thickness"),
        ("[19, 25]", "[25, 19]", r"prices\[2\].thickness"),
        ("turner_error_deg = 5", "turner_error_deg = true", "turner_error_deg"),
        ("format_version = 1", "format_version = 2", "format_version"),
    ],
)
def test_load_invalid_value_names_key(tmp_path, old, new, expected_message):
    with pytest.raises(CtlogError, match=f"mill.toml: .*{expected_message}"):
        Mill.load(write_edited_mill(tmp_path, "softwood", (old, new)))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    log = Sawlog(radius=70, spacing=(25, 3, 3)).add_knot(700, 50, 25).to_log()
    log.save(directory := tmp_path_factory.mktemp("saw") / "result")
    return log, directory


def test_saw_command_writes_loadable_plan(result, tmp_path, capsys):
    (log, directory), output = result, tmp_path / "new" / "plan"
    mill = write_edited_mill(tmp_path, "softwood", ('"EUR"', '"=1+$x$"'))
    assert main(["saw", str(directory), "-o", str(output), "--mill", str(mill), "--json"]) == 0
    plan = sawing.load_plan(output)
    assert json.loads(capsys.readouterr().out) == plan_to_dict(plan)
    assert plan.mill == Mill.load(mill) and sawing.apply(plan, log).value == plan.value > 0
    assert sorted(path.name for path in output.iterdir()) == sorted(PLAN_FILES)

    boards, cuts = (
        list(csv.DictReader((output / name).read_text("utf-8-sig").splitlines()))
        for name in ("boards.csv", "cuts.csv")
    )
    assert sum(float(row["value"]) for row in boards) == approx(plan.value, abs=0.05)
    assert boards[0]["currency"] == "'=1+$x$"
    assert all(row["board"] in cuts[int(row["cut"]) - 1]["boards"].split() for row in boards)
    assert cuts[0]["instruction"].startswith(f"Open the {plan.rotation_deg:g}° face")
    assert np.asarray(Image.open(output / "plan.png")).std() > 10


def test_saved_plan_changed_labels_returns_none(result, tmp_path):
    log, directory = result[0], shutil.copytree(result[1], tmp_path / "result")
    assert sawing.saved_plan(directory, log) is None
    assert main(["saw", str(directory)]) == 2  # labels alone do not show the kind of wood
    assert main(["saw", str(directory), "--mill", "hardwood"]) == 0
    assert sawing.select_mill(log, directory).mill == sawing.saved_plan(directory, log).mill
    other = Sawlog(length=300, radius=40).to_log()
    assert sawing.saved_plan(directory, other) is None
    (directory / ".plan.png.0123abcd.partial").touch()  # as a killed run leaves it
    other.save(directory)
    assert main(["saw", str(directory), "-o", str(tmp_path), "--mill", "hardwood"]) == 0
    assert (
        "too short" in sawing.load_plan(tmp_path).reason and not (directory / "plan.json").exists()
    )


@pytest.mark.parametrize("name", PLAN_FILES)
def test_saw_command_existing_user_file_is_preserved(result, tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["saw", str(result[1]), "-o", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_save_log_existing_user_boards_csv_raises(result, tmp_path):
    directory = shutil.copytree(result[1], tmp_path / "result")
    (directory / "boards.csv").write_text("mine")
    with pytest.raises(CtlogError, match=r"boards\.csv"):
        result[0].save(directory)


def test_load_plan_version_1_opens():
    plan = sawing.load_plan(STORED / "plan-1.json")
    assert plan.value == approx(json.loads((STORED / "plan-1.json").read_bytes())["value"])
    assert plan.boards[0].cuttings and plan.mill.rules.grades[0] == "FAS" and sawing.cut_list(plan)


def test_load_plan_version_1_keeps_its_mill_and_expected_value():
    document = json.loads((STORED / "plan-1.json").read_bytes())
    actual = plan_to_dict(sawing.load_plan(STORED / "plan-1.json"))
    assert actual["mill"] == document["mill"]
    assert actual["expected_value"] == approx(document["expected_value"])


def test_load_plan_version_2_reads_back_unchanged():
    document = json.loads((STORED / "plan-2.json").read_bytes())
    plan = sawing.load_plan(STORED / "plan-2.json")
    actual = plan_to_dict(plan)
    for key in ("boards", "cuts", "mill", "curve", "sawdust_mm3", "total_value"):
        assert actual[key] == document[key]
    assert plan.mill.line and plan.machine_settings.stages[1].bow_mm


def test_load_plan_corrupt_file_raises_or_is_unchanged(tmp_path):
    contents = (STORED / "plan-1.json").read_bytes()
    expected, rng = plan_to_dict(sawing.load_plan(STORED / "plan-1.json")), np.random.default_rng(0)
    for trial, offset in enumerate(rng.integers(len(contents), size=200)):
        suffix = bytes([rng.integers(32, 127)]) + contents[offset + 1 :]
        (tmp_path / "plan.json").write_bytes(contents[:offset] + suffix * (trial % 4 > 0))
        try:
            assert plan_to_dict(sawing.load_plan(tmp_path)) == expected
        except CtlogError as error:
            assert "Run ctlog saw again" in str(error)
