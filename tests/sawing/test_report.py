"""`ctlog report`."""

import json
import shutil

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from ctlog import sawing
from ctlog.cli import main
from ctlog.sawing.comparison import estimate_ratio
from tests.helpers.mill_files import write_edited_mill
from tests.helpers.sawlog_phantoms import COARSE_GRID, Sawlog


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    changes = ('"softwood"', '"<b>Mill</b>"'), ("max_skew = 30", "max_skew = 0")
    mill = sawing.Mill.load(write_edited_mill(directory, "softwood", *changes))
    sawlogs = [Sawlog(radius=60, spacing=(25, 3, 3)).add_knot(900, 0, 40) for _ in range(2)]
    sawlogs[1].add_nail(500, 0, (50, 58))
    plans = []
    for name, sawlog in zip(("a", "b&c"), sawlogs, strict=True):
        log = sawlog.to_log()
        log.save(directory / "results" / name)
        plans.append(sawing.Planner(log, mill, grid=COARSE_GRID).at(0))
        sawing.save_plan(plans[-1], log, directory / "results" / name)
    shutil.copytree(directory / "results" / "a", directory / "truth" / "a")
    return directory, plans


def test_report_command_totals_saved_plans_and_separates_true_labels(batch, tmp_path, capsys):
    (directory, plans), path = batch, tmp_path / "report.html"
    arguments = ["report", str(directory / "results"), "-o", str(path), "--json"]
    assert main([*arguments, "--truth", str(directory / "truth")]) == 0
    (summary,) = json.loads(capsys.readouterr().out)["mills"]
    assert sum(row["value"] for row in summary["grades"]) == approx(sum(p.value for p in plans))
    assert summary["logs_with_metal"] == ["b&c"]
    assert [(gain["baseline"], gain["uses_true_labels"]) for gain in summary["gains"]] == [
        ("shape", True), ("horns_down", True), ("shape", False), ("horns_down", False),
    ]  # fmt: skip
    page = path.read_text("utf-8")
    assert "upper estimate" in page and "b&amp;c" in page and "<b>" not in page
    assert main([*arguments, "--max-compared", "0"]) == 0


def test_report_command_corrupt_result_is_listed(batch, tmp_path):
    results = shutil.copytree(batch[0] / "results", tmp_path / "results")
    (results / "a" / "labels.seg.nrrd").write_bytes(b"corrupt")
    path = tmp_path / "report.html"
    assert main(["report", str(results), "-o", str(path), "--max-compared", "0"]) == 1
    assert "1 of 2 results are not in these totals" in path.read_text("utf-8")


def test_report_command_existing_user_file_is_preserved(batch, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert main(["report", str(batch[0] / "results"), "-o", str(tmp_path / "index.html")]) == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_estimate_ratio_equal_denominators_matches_t_interval():
    values = np.random.default_rng(0).normal(105, 4, 12)
    expected = stats.ttest_1samp(values / 100, 1).confidence_interval(0.9)
    assert estimate_ratio(values, np.full(12, 100)).interval == approx(tuple(expected))
