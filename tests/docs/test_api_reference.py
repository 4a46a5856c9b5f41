"""The API reference lists every public name, and the docstrings behind it are complete.

The text of docs/api.md is not compared, so editing a docstring does not require `make docs`.
"""

import ast
import json
import pkgutil
import re

import pytest

from docs import generate_api
from tests.helpers.manual import REPOSITORY_ROOT, read_code_blocks

REFERENCE_PATH = REPOSITORY_ROOT / "docs" / "api.md"


@pytest.fixture(scope="module")
def public_objects():
    return generate_api.load_public_objects()


def find_headings(markdown):
    return set(re.findall(r"^#{3,4} `(.+)`$", markdown, re.M))


def test_public_docstrings_describe_all_parameters_results_and_attributes(public_objects):
    assert generate_api.find_omissions(public_objects) == []


def test_reference_page_lists_exactly_the_public_names(public_objects):
    expected = find_headings(generate_api.format_reference(public_objects))
    assert find_headings(REFERENCE_PATH.read_text("utf-8")) == expected, "run `make docs`"


@pytest.mark.parametrize("package_name", generate_api.PUBLIC_PACKAGES)
def test_load_public_objects_matches_the_exports_at_run_time(package_name, public_objects):
    expected = {f"{package_name}.{name}" for name in pkgutil.resolve_name(package_name).__all__}
    assert expected - {*generate_api.PUBLIC_PACKAGES, "ctlog.__version__"} <= public_objects.keys()


def test_format_reference_includes_types_defaults_results_and_errors(public_objects):
    path = "ctlog.surface.cuts.CutRules", "ctlog.surface.face.grade"
    reference = generate_api.format_reference({name: public_objects[name] for name in path})
    assert "| `kerf_mm` | `float` | `4.0` |" in reference
    assert "| `rules` | `str` | `'en1611'` |" in reference
    assert "**Returns** `grading.Grading`" in reference and "**Raises** `PhotoError`" in reference


def iter_example_sources():
    for path in REPOSITORY_ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_bytes())["cells"]
        yield from ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    for page in (REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")):
        yield from (source for _, source in read_code_blocks(page, "python|py"))


def test_notebooks_and_manual_import_only_public_names(public_objects):
    modules = {path.rpartition(".")[0] for path in public_objects}
    imported = {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for source in iter_example_sources()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert {name for name in imported if name.startswith("ctlog")} <= {*public_objects, *modules}
