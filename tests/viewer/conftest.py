import shutil
import sys

import pytest

from ctlog.labels import Label
from tests.helpers.browser import CHROMIUM_FLAGS, CHROMIUM_PATH, TIMEOUT_MS, run_viewer
from tests.helpers.log_phantom import LogPhantom, make_asymmetric_phantom


@pytest.fixture(scope="session", autouse=True)
def isolate_access_key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def sawlog():
    """A 3.1 m log with one defect of each kind, each at a different height and azimuth."""
    phantom = (
        LogPhantom(length_mm=3100, radius_mm=140, spacing_mm=(10, 3, 3), taper_mm_per_m=14)
        .add_knot(700, 90, 60, live_radius_mm=100)
        .add_check(200, 6, (10, 90), (1100, 1400))
        .add_sphere(1800, 300, 60, 90, Label.DECAY)
        .add_sphere(2300, 20, 70, 50, Label.BARK)
        .add_check(157, 5, (55, 125), (2795, 2805), Label.FOREIGN)  # a nail
    )
    return phantom.to_log()


@pytest.fixture(scope="session")
def markup_name():
    """A file name with HTML and a Vue expression, in characters that the platform allows."""
    return "z{{7+7}}&lt;b onclick='x'" + ("" if sys.platform == "win32" else '<img src="x">')


@pytest.fixture(scope="session")
def batch_directory(tmp_path_factory, sawlog, markup_name):
    """The sawlog as log9, a short log as log10 and `markup_name`, and a corrupt log11."""
    directory = tmp_path_factory.mktemp("viewer") / "results"
    sawlog.save(directory / "log9")
    make_asymmetric_phantom().to_log().save(directory / "log10")
    for name in ("log11", markup_name):
        shutil.copytree(directory / "log10", directory / name)
    (directory / "log11" / "labels.seg.nrrd").write_bytes(b"NRRD0004\n")
    return directory


@pytest.fixture(scope="session")
def batch_url(batch_directory, isolate_access_key):
    with run_viewer(batch_directory, "--mill", "hardwood") as process:
        yield process.url


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
