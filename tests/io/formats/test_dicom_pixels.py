import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

import ctlog
from tests.helpers.scan_files import (
    HU,
    OUTSIDE_FIELD_MASK,
    SPACING_MM,
    assert_scan_equal,
    assert_scan_error,
    get_position,
    make_ct_image,
    make_ct_series,
    make_dataset,
    truncate_file,
    write_dicom,
)

STORED = (HU + 1024).astype(np.uint16)
PYDICOM_SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm",
        "MR_small_implicit.dcm",
        "MR_small_bigendian.dcm",
        "MR_small_padded.dcm",
        "MR_small_RLE.dcm",
        "MR_small_jp2klossless.dcm",
        "MR_small_jpeg_ls_lossless.dcm",
        "JPEG2000.dcm",
        "image_dfl.dcm",
        "rtdose_rle.dcm",
    ],
)
def test_read_scan_pydicom_sample_matches_pydicom(name):
    image = pydicom.dcmread(PYDICOM_SAMPLES / name)
    expected = pydicom.pixels.apply_rescale(image.pixel_array, image)
    scan = ctlog.read_scan(PYDICOM_SAMPLES / name, SPACING_MM, unit="grey")
    np.testing.assert_allclose(scan.values.squeeze(), expected)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_read_scan_gdcm_compressed_series_matches_original(tmp_path, syntax, signed):
    gdcm = pytest.importorskip("gdcm")
    write_dicom(
        tmp_path, make_ct_series(HU, RescaleIntercept=0) if signed else make_ct_series(bits=12)
    )
    for path in tmp_path.iterdir():
        reader, change = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer = gdcm.ImageWriter()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        del reader, writer
    assert pydicom.dcmread(tmp_path / "IM006.dcm").file_meta.TransferSyntaxUID.is_compressed
    assert_scan_equal(tmp_path)
    truncate_file(tmp_path / "IM006.dcm", 0.9)
    assert_scan_error(tmp_path, "incomplete")


def test_read_scan_invalid_rle_offset_raises(tmp_path):
    image = make_ct_series()[0]
    image.compress(uid.RLELossless)
    data = bytearray(image.PixelData)
    data[data.index(b"\2\0\0\0\x40\0\0\0") + 11] = 0x7F
    image.PixelData = bytes(data)
    assert_scan_error(write_dicom(tmp_path, [image]), "damaged")


@pytest.mark.parametrize(
    ("is_implicit_vr", "is_little_endian"), [(True, True), (False, True), (False, False)]
)
def test_read_scan_no_preamble_or_file_meta_matches_original(
    tmp_path, is_implicit_vr, is_little_endian
):
    for index, image in enumerate(make_ct_series()):
        del image.file_meta
        image.PixelData = STORED[index].astype("<u2" if is_little_endian else ">u2").tobytes()
        pydicom.dcmwrite(
            tmp_path / f"{index}", image, implicit_vr=is_implicit_vr, little_endian=is_little_endian
        )
    assert_scan_equal(tmp_path)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.DeflatedExplicitVRLittleEndian, None])
def test_read_scan_per_frame_rescale_matches_original(tmp_path, syntax):
    order = range(len(HU))[::-1]
    stored = np.array([(HU[index] + 1000 + index) * 2 for index in order], np.uint16)
    image = make_ct_image(stored, PixelSpacing=None, RescaleSlope=None, RescaleIntercept=None)
    measures = make_dataset(PixelSpacing=list(SPACING_MM[1:]))
    image.SharedFunctionalGroupsSequence = [make_dataset(PixelMeasuresSequence=[measures])]
    image.PerFrameFunctionalGroupsSequence = [
        make_dataset(
            PlanePositionSequence=[make_dataset(ImagePositionPatient=get_position(index))],
            PixelValueTransformationSequence=[
                make_dataset(RescaleSlope=0.5, RescaleIntercept=-1000 - index, RescaleType="HU")
            ],
        )
        for index in order
    ]
    if syntax == uid.RLELossless:
        image.compress(syntax)
    elif syntax:
        image.file_meta.TransferSyntaxUID = syntax
    assert_scan_equal(write_dicom(tmp_path, [image]) / "IM000.dcm")


def test_read_scan_uncalibrated_ct_modality_gives_grey(tmp_path):
    grey = (HU.astype(int) * 50 + 58000).astype(np.uint16)
    assert grey.max() > 2**15
    assert_scan_equal(write_dicom(tmp_path, make_ct_series(grey, RescaleIntercept=0)), grey, "grey")


def test_read_scan_unused_bits_set_masks_them(tmp_path):
    images = make_ct_series(bits=12)
    images[2].PixelData = (STORED[2] | 0x8000).tobytes()
    assert_scan_equal(write_dicom(tmp_path, images))


def test_read_scan_hu_above_int16_saturates(tmp_path):
    stored, expected = STORED.copy(), HU.copy()
    stored[3, 20, 20], expected[3, 20, 20] = 65535, 32767
    assert_scan_equal(write_dicom(tmp_path, make_ct_series(stored)), expected)


@pytest.mark.parametrize("declared", [(), (("US", 2**16 - 2000),), (("SS", -2010), ("SS", -1990))])
def test_read_scan_padding_becomes_air(tmp_path, declared):
    images = make_ct_series(np.where(OUTSIDE_FIELD_MASK, -2000, HU + 1024).astype(np.int16))
    for image in images:
        for tag, (vr, value) in zip((0x00280120, 0x00280121), declared, strict=False):
            image.add_new(tag, vr, value)
    assert_scan_equal(write_dicom(tmp_path, images), np.where(OUTSIDE_FIELD_MASK, -1000, HU))


@pytest.mark.parametrize("is_implicit_vr", [False, True])
def test_read_scan_wrongly_declared_vr_encoding_matches_original(tmp_path, is_implicit_vr):
    declared = uid.ExplicitVRLittleEndian if is_implicit_vr else uid.ImplicitVRLittleEndian
    for index, image in enumerate(make_ct_series()):
        image.preamble, image.file_meta.TransferSyntaxUID = bytes(128), declared
        path = tmp_path / f"{index}.dcm"
        pydicom.dcmwrite(
            path, image, implicit_vr=is_implicit_vr, little_endian=True, force_encoding=True
        )
        path.write_bytes(path.read_bytes().replace(b"1.25\\2.5", b"1,25\\2,5"))
    with warnings.catch_warnings(action="ignore"):
        assert_scan_equal(tmp_path)


def test_read_scan_wrongly_declared_compression_follows_the_element_length(tmp_path):
    explicit, rle = uid.ExplicitVRLittleEndian.encode(), uid.RLELossless.encode()
    for path in write_dicom(tmp_path / "plain", make_ct_series()).iterdir():
        path.write_bytes(path.read_bytes().replace(explicit, rle))
    assert_scan_equal(tmp_path / "plain")
    image = make_ct_series()[0]
    image.compress(uid.RLELossless)
    path = write_dicom(tmp_path / "rle", [image]) / "IM000.dcm"
    path.write_bytes(path.read_bytes().replace(rle, explicit))
    assert_scan_error(path, "found compressed data")


def test_read_scan_more_pixel_data_than_declared_frames_raises(tmp_path):
    image = make_ct_image(STORED)
    del image.NumberOfFrames
    assert_scan_error(write_dicom(tmp_path, [image]), "header is inconsistent")


@pytest.mark.parametrize("has_bot", [False, True])
@pytest.mark.parametrize("fragment_count", [1, 3])
def test_read_scan_encapsulated_frames_scans_fragments_once(
    tmp_path, monkeypatch, fragment_count, has_bot
):
    image = make_ct_image(STORED, SpacingBetweenSlices=SPACING_MM[0])
    frames = [bytes(imagecodecs.jpegls_encode(plane)) for plane in STORED]
    image.PixelData = encaps.encapsulate(frames, fragment_count, has_bot)
    image.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    write_dicom(tmp_path, [image])
    parse_fragments, parsed_counts = encaps.parse_fragments, []

    def count_fragments(*arguments, **options):
        count, offsets = parse_fragments(*arguments, **options)
        parsed_counts.append(count)
        return count, offsets

    monkeypatch.setattr(encaps, "parse_fragments", count_fragments)
    assert_scan_equal(tmp_path)
    assert 1 <= sum(count > fragment_count for count in parsed_counts) <= 2


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("stored", "first_value", "entry_count", "bits", "vr"),
    [
        (STORED, 0, 4096, 16, "OW"),
        (STORED, 0, 2**16, 16, "OW"),
        (STORED, 30, 700, 16, "US"),
        (HU, -990, 700, 16, "OW"),
        (STORED, 20, 800, 8, "OW"),
    ],
)
def test_read_scan_modality_lut_maps_and_clamps_values(
    tmp_path, stored, first_value, entry_count, bits, vr, syntax
):
    table = np.random.default_rng(0).integers(2**bits, size=entry_count).astype(f"<u{bits // 8}")
    item = make_dataset(ModalityLUTType="US")
    item.add_new(
        "LUTDescriptor", "SS" if first_value < 0 else "US", [entry_count % 2**16, first_value, bits]
    )
    item.add_new("LUTData", vr, table.tobytes() if vr == "OW" else table.tolist())
    images = make_ct_series(
        stored, ModalityLUTSequence=[item], RescaleSlope=None, RescaleIntercept=None
    )
    for image in images:
        image.file_meta.TransferSyntaxUID = syntax
    expected = table[(stored.astype(int) - first_value).clip(0, entry_count - 1)]
    assert_scan_equal(write_dicom(tmp_path, images), expected, "grey", unit="grey")


@pytest.mark.parametrize("padding", [-32768, -2048, 0, 32767])
def test_read_scan_declared_padding_without_unit_becomes_air_and_keeps_wood(tmp_path, padding):
    hu = HU.copy()
    hu[:, 24, 17] = max(padding, 0)
    is_padding = OUTSIDE_FIELD_MASK & (np.arange(HU.shape[1]) > 20)[:, np.newaxis]
    images = make_ct_series(np.where(is_padding, padding, hu).astype(np.int16), RescaleIntercept=0)
    for image in images:
        image.add_new("PixelPaddingValue", "SS", padding)
    scan = assert_scan_equal(write_dicom(tmp_path, images), np.where(is_padding, -1000, hu))
    assert scan.warnings == ()


def test_read_scan_declared_padding_in_grey_values_becomes_air(tmp_path):
    grey = (HU.astype(int) + 1000) * 20 + 9000
    images = make_ct_series(
        np.where(OUTSIDE_FIELD_MASK, 65535, grey).astype(np.uint16), RescaleIntercept=0
    )
    for image in images:
        image.add_new("PixelPaddingValue", "US", 65535)
    scan = ctlog.read_scan(write_dicom(tmp_path, images))
    np.testing.assert_array_equal(scan.values[:, ~OUTSIDE_FIELD_MASK], grey[:, ~OUTSIDE_FIELD_MASK])
    np.testing.assert_allclose(scan.values[:, OUTSIDE_FIELD_MASK], 9000, atol=100)


def test_read_scan_declared_padding_after_lossy_compression_becomes_air():
    image = pydicom.dcmread(PYDICOM_SAMPLES / "693_J2KI.dcm")
    hu = pydicom.pixels.apply_rescale(image.pixel_array, image)
    values = ctlog.read_scan(PYDICOM_SAMPLES / "693_J2KI.dcm").values[0]
    assert (values[hu < -2500] == -1000).all() and (hu < -2500).mean() > 0.15
    np.testing.assert_array_equal(values[hu >= -1400], hu[hu >= -1400])
