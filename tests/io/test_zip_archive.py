import gc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from ctlog.io.deflate64 import decompress_file
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_scan_equal,
    assert_scan_error,
    create_zip,
    make_ct_series,
    truncate_file,
    write_dicom,
)

DEFLATE64_PATH = Path(__file__).parent / "data" / "deflate64.zip"


def test_read_scan_zip_keeps_extracted_files_until_scan_is_deleted(tmp_path):
    (tmp_path / "log").mkdir()
    create_zip(write_dicom(tmp_path / "slices", make_ct_series())).rename(
        tmp_path / "log" / "a.zip"
    )
    scan = assert_scan_equal(tmp_path / "log")
    extracted = scan.source.files[0]
    assert extracted.exists()
    del scan
    gc.collect()
    assert not extracted.exists()


def test_read_scan_corrupt_member_error_names_archive_path(tmp_path):
    truncate_file(write_dicom(tmp_path / "log", make_ct_series()) / "IM002.dcm", 0.8)
    path = create_zip(tmp_path / "log")
    assert_scan_error(path, str(Path("log.zip", "IM002.dcm")))
    truncate_file(path, 0.5)
    assert_scan_error(path, "incomplete")


def test_read_scan_corrupt_central_directory_raises(tmp_path):
    path = create_zip(write_dicom(tmp_path / "log", make_ct_series()))
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + 33] = 0x40  # the first entry's comment length
    path.write_bytes(data)
    assert_scan_error(path, "corrupt central directory")


def test_read_scan_deflate64_archive_matches_original():
    # Written by 7-Zip. The repeated slice is a match beyond Deflate's 32 KiB window.
    expected = np.concatenate([HU[:1], np.full((12, *HU.shape[1:]), -1000), HU[:1]])
    assert_scan_equal(DEFLATE64_PATH, expected, spacing_mm=SPACING_MM)


def test_read_scan_corrupt_deflate64_archive_raises(tmp_path):
    for offset in range(60, 1500, 45):
        data = bytearray(DEFLATE64_PATH.read_bytes())
        data[offset] ^= 0x55
        (tmp_path / "a.zip").write_bytes(data)
        assert_scan_error(tmp_path / "a.zip", "damaged", spacing_mm=SPACING_MM)


@pytest.mark.parametrize("options", [{"level": 0}, {"strategy": zlib.Z_FIXED}, {"level": 9}])
def test_decompress_file_each_block_type_matches_zlib(tmp_path, options):
    # Deflate streams without a match of 258 bytes are also valid Deflate64.
    data = np.random.default_rng(0).normal(0, 9, 60000).astype(np.int16).tobytes()
    compressor = zlib.compressobj(wbits=-15, **options)
    (tmp_path / "input").write_bytes(compressor.compress(data) + compressor.flush())
    decompress_file(tmp_path / "input", tmp_path / "output", len(data), zlib.crc32(data))
    assert (tmp_path / "output").read_bytes() == data


def test_decompress_file_length_code_285_reads_16_extra_bits(tmp_path):
    # Final fixed block, literal "a", code 285 with extra bits for 3 + 50000, distance 1, end.
    bits = "110" + "10010001" + "11000101" + f"{50000:016b}"[::-1] + "00000" + "0000000"
    (tmp_path / "input").write_bytes(int(bits[::-1], 2).to_bytes(6, "little"))
    expected = b"a" * 50004
    decompress_file(tmp_path / "input", tmp_path / "output", len(expected), zlib.crc32(expected))
    assert (tmp_path / "output").read_bytes() == expected


def test_read_scan_unsupported_zip_method_is_not_reported_as_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.nrrd", "data")
        archive.infolist()[0].compress_type = 98  # PPMd
    assert_scan_error(tmp_path / "a.zip", "unsupported method 98")
