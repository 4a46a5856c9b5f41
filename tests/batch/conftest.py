import pytest

from tests.helpers.batch_files import write_scan


@pytest.fixture
def scans(tmp_path):
    """A directory with the scan a.nrrd."""
    return write_scan(tmp_path / "scans" / "a.nrrd").parent


@pytest.fixture
def output(tmp_path):
    return tmp_path / "results"
