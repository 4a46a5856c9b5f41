"""Runs the `sh` and `python` blocks of the manual, and the notebooks, on small simulated scans."""

import json
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest

from ctlog.cli import main
from ctlog.geometry import Geometry
from ctlog.results import write_scan
from ctlog.simulate import simulate_log
from ctlog.training import fine_tuning
from ctlog.training.trainer import Schedule
from tests.helpers.manual import REPOSITORY_ROOT, read_code_blocks, run_code_blocks

PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(REPOSITORY_ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """A directory with the input files that the examples refer to."""
    directory = tmp_path_factory.mktemp("examples")
    (directory / "scans").mkdir()
    for seed, name in enumerate(("scan", "scans/log1", "scans/log2")):
        simulated = simulate_log(
            seed, species="pine", diameter_mm=200, length_mm=300, spacing_mm=(10, 2, 2)
        )
        scan_path = directory / f"{name}.nrrd"
        write_scan(scan_path, simulated.values, Geometry(simulated.spacing_mm), simulated.unit)
        result_directory = directory / ("out" if seed == 0 else f"corrected/{seed}")
        assert main(["segment", str(scan_path), "-o", str(result_directory)]) == 0
    for result_directory in (directory / "corrected").iterdir():
        (result_directory / "approved.txt").write_text("10-12")

    _, rows, columns = np.indices((8, 80, 200))
    rods_hu = np.random.default_rng(0).normal(-1000, 5, rows.shape).astype(np.int16)
    for index, density_kg_m3 in enumerate((320, 610, 940, 1180)):
        rods_hu[np.hypot(rows - 40, columns - 34 - 44 * index) < 13] += density_kg_m3
    write_scan(directory / "rods.nrrd", rods_hu, Geometry((4, 1, 1)), None)
    (_, samples_csv), *_ = read_code_blocks(REPOSITORY_ROOT / "docs/calibration.md", "csv")
    (directory / "samples.csv").write_text(samples_csv)
    return directory


@pytest.fixture
def example_directory(example_files, tmp_path, monkeypatch, batch_in_process):
    """Change to a copy of the example files, and shorten fine-tuning."""
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    monkeypatch.setattr(fine_tuning, "Schedule", lambda _steps, _slices, rate: Schedule(2, 2, rate))
    matplotlib.use("agg")


@pytest.mark.parametrize("page", list(filter(read_code_blocks, PAGES)), ids=lambda page: page.name)
def test_page_examples_run(page, example_directory):
    if page.name in ("sawing.md", "viewer.md"):  # these start from the output of other pages
        assert main(["batch", "scans", "-o", "results", "--mill", "softwood"]) == 0
        shutil.copy(REPOSITORY_ROOT / "tests/stored/boards-1.sqlite", "boards.sqlite")
    run_code_blocks(page)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.stem)
def test_notebook_cells_run(notebook, example_directory):
    namespace = {}
    for cell in json.loads(notebook.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), notebook.name, "exec"), namespace)


def test_import_ctlog_exposes_subpackages():
    subprocess.run([sys.executable, "-c", "import ctlog; ctlog.batch.run_batch"], check=True)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in find_anchors(target)), (
            f"{name}#{anchor}"
        )
