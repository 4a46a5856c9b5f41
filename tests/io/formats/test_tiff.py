import numpy as np
import pytest
import tifffile
from PIL import Image

import ctlog
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_scan_equal,
    assert_scan_error,
    truncate_file,
)

DENSITY = HU + np.int16(1000)
SLICE_MM, ROW_MM, COLUMN_MM = SPACING_MM
CT_SETTINGS = (
    f"<CT><Feed [m/min]>60</Feed [m/min]><Volume><Voxel Dim X>{ROW_MM}</Voxel Dim X>"
    f"<Voxel Dim Y>{COLUMN_MM}</Voxel Dim Y><Voxel Dim Z>{SLICE_MM}</Voxel Dim Z></Volume></CT>"
)
LOG_INFO_SETTINGS = (
    f"<logInfo><dimVox><dimVox[0]>{ROW_MM}</dimVox[0]><dimVox[1]>{COLUMN_MM}</dimVox[1]>"
    f"<dimVox[2]>{SLICE_MM}</dimVox[2]></dimVox></logInfo>\0\0\0"
)


def write_microtec(path, pages, page_number, settings, **options):
    with tifffile.TiffWriter(path) as tiff:
        for page in pages:
            tags = [("PageNumber", "H", 2, page_number, True)]
            tiff.write(page, metadata=None, extratags=tags, **options)
        tiff.write(np.zeros((9, 5), np.float32), metadata=None)
        tiff.write(np.frombuffer(settings.encode(), np.uint8)[np.newaxis], metadata=None)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 5, "byteorder": ">"},
        {"compression": "zlib", "tile": (16, 32)},
        {"truncate": True},
    ],
)
def test_read_scan_tiff_stack_matches_original(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", HU, **options)
    assert_scan_equal(tmp_path / "a.tif", spacing_mm=SPACING_MM)


@pytest.mark.parametrize("options", [{"metadata": None}, {"compression": "lzw"}, {"imagej": True}])
def test_read_scan_truncated_tiff_stack_raises(tmp_path, options):
    for fraction in np.linspace(0.0003, 0.97, 40):
        tifffile.imwrite(tmp_path / "a.tif", HU, **options)
        truncate_file(tmp_path / "a.tif", fraction)
        try:
            values = ctlog.read_scan(tmp_path / "a.tif", SPACING_MM).values
        except ctlog.ScanError as error:
            assert "incomplete" in str(error)
        else:
            pytest.fail(f"read {values.shape} from {fraction:.0%} of the file")


@pytest.mark.parametrize("over_4_gb", [False, True])
@pytest.mark.parametrize(("unit", "mm"), [("micron", 1e-3), ("\\u00B5m", 1e-3), ("inch", 25.4)])
def test_read_scan_imagej_stack_converts_spacing_to_mm(tmp_path, unit, mm, over_4_gb):
    tifffile.imwrite(
        tmp_path / "a.tif",
        HU.astype(np.float32),
        imagej=True,
        byteorder=">",
        truncate=over_4_gb,
        resolution=(mm / COLUMN_MM, mm / ROW_MM),
        metadata={"axes": "ZYX", "unit": unit, "spacing": SLICE_MM / mm},
    )
    assert_scan_equal(tmp_path / "a.tif")


@pytest.mark.parametrize("metadata", [{"unit": "pixel", "spacing": 2}, {"unit": "mm"}])
def test_read_scan_imagej_without_spacing_raises(tmp_path, metadata):
    tifffile.imwrite(tmp_path / "a.tif", HU, imagej=True, metadata={"axes": "ZYX", **metadata})
    assert_scan_error(tmp_path / "a.tif", "--spacing")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_read_scan_multichannel_tiff_raises(tmp_path, options):
    combined = np.stack([HU, HU], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", combined, metadata={"axes": "ZCYX"}, **options)
    assert_scan_error(tmp_path / "a.tif", "one grey value", spacing_mm=SPACING_MM)


def test_read_scan_ome_tiff_reads_spacing(tmp_path):
    sizes = {f"PhysicalSize{axis}": 1000 * mm for axis, mm in zip("ZYX", SPACING_MM, strict=True)}
    tifffile.imwrite(tmp_path / "a.ome.tif", HU, metadata={"axes": "ZYX", **sizes})
    assert_scan_equal(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("settings", [CT_SETTINGS, LOG_INFO_SETTINGS])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw", "rowsperstrip": 20}, {"compression": "lzw"}, {"tile": (32, 16)}],
)
@pytest.mark.parametrize("stacked", [False, True])
def test_read_scan_microtec_layout_matches_original(tmp_path, stacked, options, settings):
    pages = [np.concatenate(DENSITY)] if stacked else DENSITY
    path = write_microtec(tmp_path / "a.tiff", pages, (46, 7), settings, **options)
    assert_scan_equal(path, DENSITY, "kg/m3")


def test_read_scan_invalid_microtec_file_raises(tmp_path):
    path, stacked = tmp_path / "a.tiff", [np.concatenate(DENSITY)]
    assert_scan_error(write_microtec(path, stacked, (46, 8), CT_SETTINGS), "PageNumber")
    assert_scan_error(write_microtec(path, DENSITY, (0, 1), "<CT></CT>\0"), "sinogram")


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"truncate": True}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_read_scan_white_is_zero_inverts_values(tmp_path, dtype, options):
    grey = (DENSITY // 4).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", ~grey, photometric="miniswhite", **options)
    assert_scan_equal(tmp_path / "a.tif", grey, "grey", spacing_mm=SPACING_MM, unit="grey")


def test_read_scan_palette_tiff_matches_pillow_or_raises_for_colour(tmp_path):
    def write_stack(palette):
        images = [Image.fromarray(plane).convert("P") for plane in (DENSITY // 4).astype(np.uint8)]
        for image in images:
            image.putpalette(palette.astype(np.uint8).tobytes())
        images[0].save(tmp_path / "a.tif", save_all=True, append_images=images[1:])
        return np.array([image.convert("L") for image in images])

    rng = np.random.default_rng(0)
    expected = write_stack(rng.permutation(256).repeat(3))
    assert_scan_equal(tmp_path / "a.tif", expected, "grey", spacing_mm=SPACING_MM)
    write_stack(rng.integers(256, size=768))
    assert_scan_error(tmp_path / "a.tif", "colour", spacing_mm=SPACING_MM)


def test_read_scan_imagej_display_lut_keeps_stored_values(tmp_path):
    grey = (DENSITY // 4).astype(np.uint8)
    colormap = np.random.default_rng(0).integers(2**16, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite(
        tmp_path / "a.tif", grey, imagej=True, colormap=colormap, metadata={"axes": "ZYX"}
    )
    assert_scan_equal(tmp_path / "a.tif", grey, "grey", spacing_mm=SPACING_MM)


@pytest.mark.parametrize(("planarconfig", "axis"), [("contig", -1), ("separate", 0)])
def test_read_scan_16_bit_tiff_with_alpha_ignores_alpha(tmp_path, planarconfig, axis):
    for index, plane in enumerate(DENSITY.astype(np.uint16)):
        tifffile.imwrite(
            tmp_path / f"{index}.tif",
            np.stack([plane, np.full_like(plane, 65535)], axis),
            photometric="minisblack",
            planarconfig=planarconfig,
            extrasamples=["unassalpha"],
        )
    assert_scan_equal(tmp_path, DENSITY, "kg/m3", spacing_mm=SPACING_MM)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zlib", "rowsperstrip": 20},
        {"tile": (16, 16)},
        {"tile": (4, 16, 32), "compression": "lzw"},
    ],
)
def test_read_scan_volumetric_tiff_matches_original(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", HU, volumetric=True, photometric="minisblack", **options)
    assert_scan_equal(tmp_path / "a.tif", spacing_mm=SPACING_MM)


def test_read_scan_unsupported_tiff_compression_is_not_reported_as_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", HU[0])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)
    assert_scan_error(tmp_path / "a.tif", "unsupported variant", spacing_mm=SPACING_MM)


def write_ome_dataset(directory, layout):
    """Write HU to four files whose names and page order differ from the slice order."""
    slices_by_name = {
        "c.ome.tif": [1, 0],
        "a.ome.tif": [2, 6],
        "d.ome.tif": [3],
        "b.ome.tif": [4, 5],
    }
    blocks = "".join(
        f'<TiffData FirstZ="{index}" IFD="{page}"><UUID FileName="{name}">urn:uuid:{name}</UUID>'
        "</TiffData>"
        for name, indices in slices_by_name.items()
        for page, index in enumerate(indices)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="int16" SizeX="38" '
        'SizeY="46" SizeZ="7" SizeC="1" SizeT="1" PhysicalSizeX="2500" PhysicalSizeY="1250" '
        'PhysicalSizeZ="4000"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
        f"{blocks}</Pixels></Image>"
    )
    master = "log.companion.ome" if layout == "companion" else "c.ome.tif"
    reference = f'<BinaryOnly MetadataFile="{master}" UUID="urn:uuid:{master}"/>'
    for name in {master, *slices_by_name}:
        body = image if name == master or layout == "full" else reference
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{name}">{body}</OME>'
        )
        if name in slices_by_name:
            tifffile.imwrite(
                directory / name, HU[slices_by_name[name]], description=xml, metadata=None
            )
        else:
            (directory / name).write_text(xml)


@pytest.mark.parametrize("layout", ["full", "binary only", "companion"])
def test_read_scan_multi_file_ome_tiff_reads_all_slices_from_any_path(tmp_path, layout):
    write_ome_dataset(tmp_path, layout)
    if layout != "companion":
        np.testing.assert_array_equal(tifffile.imread(tmp_path / "c.ome.tif"), HU)
    for path in (tmp_path, *tmp_path.iterdir()):
        assert_scan_equal(path)
    (tmp_path / "d.ome.tif").rename(tmp_path / "renamed.tif")
    assert_scan_equal(tmp_path)
    (tmp_path / "renamed.tif").unlink()
    assert_scan_error(tmp_path, "d.ome.tif, which is missing")
