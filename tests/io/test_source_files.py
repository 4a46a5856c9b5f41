import ctlog
from tests.helpers.scan_files import (
    create_zip,
    make_ct_series,
    write_dicom,
)


def test_digest_depends_on_content_and_not_on_names(tmp_path):
    images = make_ct_series()
    digest = ctlog.read_scan(write_dicom(tmp_path / "a", images)).source.digest
    assert (
        ctlog.read_scan(create_zip(write_dicom(tmp_path / "b", images[::-1]))).source.digest
        == digest
    )
    images[4].PixelData = images[4].PixelData[:-1] + b"\1"
    assert ctlog.read_scan(write_dicom(tmp_path / "a", images)).source.digest != digest
