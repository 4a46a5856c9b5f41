import gzip
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from ctlog.io import size_limits
from tests.helpers.scan_files import (
    assert_scan_equal,
    assert_scan_error,
    create_zip,
    make_ct_series,
    write_dicom,
)


def test_read_scan_excessive_directory_depth_raises(tmp_path):
    deepest = tmp_path.joinpath("log", *"a" * size_limits.MAX_DIRECTORY_DEPTH)
    assert_scan_equal(
        write_dicom(deepest, make_ct_series()).parents[size_limits.MAX_DIRECTORY_DEPTH - 1]
    )
    write_dicom(deepest / "a", make_ct_series())
    assert_scan_error(tmp_path / "log", "too deep")
    assert_scan_error(create_zip(tmp_path / "log"), "too deep")


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_DATA")
def test_read_scan_oversized_header_raises_without_allocating(tmp_path):
    nrrd = (
        "NRRD0004\ntype: short\ndimension: 3\nsizes: {0} {0} {0}\nendian: little\nencoding: {1}\n\n"
    )
    (tmp_path / "limit.nrrd").write_bytes(nrrd.format(9000, "raw").encode() + bytes(99))
    (tmp_path / "uncompressed.nrrd").write_bytes(nrrd.format(2000, "raw").encode() + bytes(99))
    (tmp_path / "compressed.nrrd").write_bytes(
        nrrd.format(2000, "gzip").encode() + gzip.compress(b"1")
    )
    with (tmp_path / "array.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": True, "shape": (2000, 2000, 2000)}
        np.lib.format.write_array_header_1_0(stream, header)
    with (
        zipfile.ZipFile(
            tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("log.raw", "w") as member,
    ):
        for _ in range(size_limits.ZIP_RATIO_THRESHOLD_BYTES // 2**20 + 1):
            member.write(bytes(2**20))
    script = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
import ctlog
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        ctlog.read_scan(path, (1, 1, 1)).values
    except ctlog.ScanError as error:
        print(error)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment)
    expected_messages = ("truncated", "would expand", "truncated", "declares", "truncated")
    for expected, line in zip(expected_messages, output.decode().splitlines(), strict=True):
        assert expected in line
