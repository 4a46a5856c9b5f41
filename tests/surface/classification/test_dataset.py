import numpy as np
import pytest

from ctlog.surface import PhotoError
from ctlog.surface.classification.dataset import (
    assign_group_folds,
    list_labelled_images,
    read_specimen_ids,
)
from tests.helpers.wood_photos import create_empty_files


def read_ids(directory):
    return read_specimen_ids(directory, list(list_labelled_images(directory)))


@pytest.mark.parametrize(
    "table",
    [
        "file,specimen\noak/1.jpg,A\noak/2.jpg,B\nash/3.jpg,C\n",
        "\ufeffMy blocks\r\n\r\nSpecimen; Photo\r\nA;oak\\1.JPG\r\n;\r\nb;2.jpg\r\nC;3.jpg\r\n",
        'image\tnote\tspecimen\n1.jpg\t"x, y"\ta\n2.jpg\t\tb\n3.jpg\t\tc',
        "File-Name|Specimen ID\n1.jpg|a\0\nFile-Name|Specimen ID\n2.jpg|b\n3.jpg|c",
    ],
)
def test_read_specimen_ids_with_csv_dialects_returns_the_same_ids(tmp_path, table):
    create_empty_files(tmp_path, "oak/1.jpg", "oak/2.jpg", "ash/3.jpg")
    (tmp_path / "specimens.csv").write_bytes(table.encode())
    actual = {path.stem: specimen_id for path, specimen_id in read_ids(tmp_path).items()}
    assert actual == {"1": "a", "2": "b", "3": "c"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_read_specimen_ids_with_decomposed_file_name_matches_it(tmp_path, encoding):
    create_empty_files(tmp_path, "oak/Du\u0308bel.jpg")
    (tmp_path / "specimens.csv").write_bytes("file,specimen\nDübel.jpg,a".encode(encoding))
    assert list(read_ids(tmp_path).values()) == ["a"]


def test_read_specimen_ids_without_table_uses_subdirectories(tmp_path):
    create_empty_files(tmp_path, "oak/A/1.jpg", "oak/B/1.jpg")
    assert list(read_ids(tmp_path).values()) == ["A", "B"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A/1.jpg,x", "none for oak/B/1.jpg"),
        ("1.jpg,x\n1.jpg,y", "line 3.*two"),
        *((f"1.jpg,{cell}", "none for oak/A") for cell in ("", "n/a", "#N/A", "#DIV/0!")),
    ],
)
def test_read_specimen_ids_with_incomplete_or_ambiguous_table_raises(tmp_path, rows, message):
    create_empty_files(tmp_path, "oak/A/1.jpg", "oak/B/1.jpg")
    (tmp_path / "specimens.csv").write_text(f"file,specimen\n{rows}")
    with pytest.raises(PhotoError, match=message):
        read_ids(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_assign_group_folds_splits_every_class_and_no_specimen(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 4, 120)
    specimen_ids = np.array([f"{label}-{rng.integers(2 + 3 * label)}" for label in labels])
    folds = assign_group_folds(labels, specimen_ids)
    assert all(len(set(folds[specimen_ids == specimen_id])) == 1 for specimen_id in specimen_ids)
    assert all(len(set(folds[labels == label])) > 1 for label in labels)
