"""The package layout: one-way imports, and directories of a bounded size."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import ctlog

LAYERS = (
    *("errors", "labels", "geometry", "units", "defects", "mesh", "model"),
    *("segmentation_metadata", "utils", "compute", "io", "calibrate", "spatial", "inference"),
    *("segment", "measure", "reslice", "render", "results", "grading", "simulate"),
    *("scan", "log", "segmenter", "evaluation", "sawing", "result_update"),
    *("training", "surface"),
    *("batch", "viewer", "cli", "__main__", "__init__"),
)
PACKAGE_DIRECTORY = Path(ctlog.__file__).parent
MODULE_PATHS = list(PACKAGE_DIRECTORY.rglob("*.py"))


def get_layer(path):
    return path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    paths = [path for path in MODULE_PATHS if get_layer(path) == layer]
    names = {name for path in paths for name in iter_imported_names(path)} - {"ctlog.__version__"}
    imported_layers = {name.split(".")[1] for name in names if name.startswith("ctlog.")}
    assert imported_layers <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_layers_cover_every_module():
    assert set(map(get_layer, MODULE_PATHS)) == set(LAYERS)


def test_directories_contain_at_most_20_modules():
    module_counts = Counter(path.parent for path in MODULE_PATHS if not path.stem.startswith("__"))
    assert [directory for directory, count in module_counts.items() if count > 20] == []
