import shutil
from pathlib import Path

import pytest

from tests.helpers.log_phantom import LogPhantom
from tests.helpers.result_files import DICOM_DIRECTIONS, OBLIQUE_DIRECTIONS, make_segmented_log

ORIENTATIONS = {
    "axial": (DICOM_DIRECTIONS, 0),
    "flipped": (DICOM_DIRECTIONS * [[-1], [1], [1]], 0),
    "oblique": (OBLIQUE_DIRECTIONS, 1),
    "oblique and flipped": (OBLIQUE_DIRECTIONS * [[1], [-1], [1]], 2),
}


@pytest.fixture(scope="package", params=ORIENTATIONS)
def oriented_result(request, tmp_path_factory):
    """A log and its read-only result directory, in each orientation."""
    log = make_segmented_log(*ORIENTATIONS[request.param])
    directory = tmp_path_factory.mktemp("oriented") / "out"
    log.save(directory)
    return log, directory


@pytest.fixture(scope="package")
def log():
    return make_segmented_log(OBLIQUE_DIRECTIONS)


@pytest.fixture(scope="package")
def other_log():
    return LogPhantom(10, radius_mm=30).to_log()


@pytest.fixture(scope="package")
def template_directory(log, tmp_path_factory):
    directory = tmp_path_factory.mktemp("template") / "stöck 1"
    log.save(directory)
    return directory


@pytest.fixture
def directory(template_directory, tmp_path):
    """A writable result directory of `log`."""
    return Path(shutil.copytree(template_directory, tmp_path / "result"))
