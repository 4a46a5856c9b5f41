"""Runs the code blocks of the photo pages on synthetic photos, with small networks.

These blocks are fenced as `bash` and `py`, which the test of the other pages skips.
"""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from PIL import Image

from ctlog.surface.boards.detection import network_detector, training
from ctlog.surface.defects.kernel_ridge import KernelRidgeMethod
from ctlog.surface.species.linear_probe import LinearProbeMethod
from tests.helpers.manual import REPOSITORY_ROOT, read_code_blocks, run_code_blocks
from tests.helpers.wood_photos import render_board, write_class_dataset

SPECIES_PAGE = REPOSITORY_ROOT / "docs" / "species.md"
BOARDS_PAGE = REPOSITORY_ROOT / "docs" / "boards.md"


@pytest.fixture(autouse=True)
def small_networks(backbones, short_training, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for method_type in (LinearProbeMethod, KernelRidgeMethod):
        monkeypatch.setattr(method_type, "default_backbone", str(backbones / "dino"))
    monkeypatch.setattr(network_detector, "RESNET", str(backbones / "resnet"))
    monkeypatch.setattr(training, "DEFAULT_STEP_COUNT", 2)


def run_page(page):
    assert not read_code_blocks(page, "text")
    return run_code_blocks(page, "bash|py")


def test_species_page_examples_run():
    write_class_dataset(Path("photos"), 2, seed=0)
    write_class_dataset(Path("other-blocks"), 1, seed=1)
    shutil.copytree("other-blocks/dotted", "new")
    shutil.copy("new/0.png", "block.jpg")
    assert run_page(SPECIES_PAGE)["prediction"].label == "dotted"
    assert Path("maps/0.looked.png").is_file()


def test_boards_page_examples_run(yolo_dataset):
    pixels = render_board((1400, 512), [(500, 60, 700, 120)], margin_px=75)
    Image.fromarray(pixels).save("board.jpg")
    for name in ("photos/a.jpg", "frames-of-one-board/1.jpg", "frames-of-one-board/2.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("board.jpg", name)
    for name in ("labelled", "other-boards"):
        shutil.copytree(yolo_dataset, name, ignore=shutil.ignore_patterns("[2-9].*"))
    assert run_page(BOARDS_PAGE)["board"].defects


@pytest.mark.parametrize(
    ("script", "method"), [("species", "haralick"), ("crops", "default"), ("boards", "default")]
)
def test_documented_benchmark_prints_metrics(script, method, yolo_dataset, monkeypatch, capsys):
    text = "".join(page.read_text("utf-8") for page in (SPECIES_PAGE, BOARDS_PAGE))
    assert f"python benchmarks/{script}.py PHOTOS" in text
    for split in ("train", "test"):
        if script == "boards":
            shutil.copytree(yolo_dataset, split, ignore=shutil.ignore_patterns("[1-9].*"))
        else:
            write_class_dataset(Path(split), 2 if split == "train" else 1, seed=0)
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "benchmarks")
    monkeypatch.setattr("sys.argv", [script, ".", "--only", method])
    runpy.run_path(str(REPOSITORY_ROOT / "benchmarks" / f"{script}.py"), run_name="__main__")
    assert re.search(r"(accuracy|knots as one: true) \d", capsys.readouterr().out)
