import numpy as np
import pytest
import torch
from scipy import ndimage

from ctlog.surface import PhotoError
from ctlog.surface.boards.detection import training
from ctlog.surface.boards.detection.box_ops import Detections
from ctlog.surface.boards.detection.metrics import compute_detection_metrics
from ctlog.surface.boards.detection.network import CELL_SIZE_PX, decode_detections
from ctlog.surface.boards.detection.yolo_dataset import read_yolo_dataset
from ctlog.surface.common.backbone import load_pretrained
from tests.helpers.wood_photos import create_empty_files, render_board


@torch.no_grad()
def test_detection_net_matches_the_pretrained_trunk_and_fuses_exactly(backbones):
    network = training._initialise_from_pretrained(str(backbones / "resnet"), 2).eval()
    image = torch.rand(1, 3, 50, 70)
    expected = load_pretrained(str(backbones / "resnet"))(image, output_hidden_states=True)
    *_, actual = network.iter_stage_outputs(image)
    torch.testing.assert_close(actual, expected.hidden_states[3])
    unfused_output = network(image)
    fused_output = network.fuse_batch_norm()(image)
    torch.testing.assert_close(fused_output, unfused_output, atol=1e-4, rtol=1e-4)


def test_decode_detections_with_training_targets_recovers_the_boxes():
    boxes, labels = np.array([[10.0, 20, 34, 38], [90, 4, 100, 126]]), np.array([1, 0])
    centreness, _, cell_boxes, cell_labels = training._build_targets(boxes, labels)
    centres = np.tile((np.indices(centreness.shape)[::-1] + 0.5) * CELL_SIZE_PX, (2, 1, 1))
    log_distances = np.log(abs(cell_boxes.transpose(2, 0, 1) - centres).clip(0.01) / 8)
    class_logits = np.eye(2)[cell_labels].transpose(2, 0, 1)
    output = np.vstack([[20 * centreness - 17], log_distances, class_logits])
    detections = decode_detections(torch.tensor(output[None]), 0.3)
    order = np.argsort(detections.boxes[:, 0])
    np.testing.assert_allclose(detections.boxes[order], boxes, atol=8)
    np.testing.assert_allclose(detections.boxes[order[0]], boxes[0], atol=0.01)
    assert list(detections.labels[order]) == [1, 0]


def test_sample_crop_transforms_the_box_with_the_image():
    knot_boxes = np.array([[100.0, 60, 130, 80]])
    image = training.TrainingImage(render_board((240, 160), knot_boxes), knot_boxes, np.array([0]))
    rng = np.random.default_rng(0)
    crops = [training._sample_crop([image], np.array([[0, 0]]), rng) for _ in range(30)]
    unclipped = [
        (ratios, boxes[0])
        for ratios, boxes, _ in crops
        if len(boxes) and boxes.min() > 0 and boxes.max() < 128
    ]
    assert len(unclipped) > 10
    for ratios, box in unclipped:
        is_knot = (ratios[1] < 0.7 * ratios[1].median()).numpy()
        ((rows, columns),) = ndimage.find_objects(is_knot.astype(int))
        actual = [columns.start, rows.start, columns.stop, rows.stop]
        np.testing.assert_allclose(actual, box, atol=2)


def test_compute_detection_metrics_matches_manual_calculation():
    truth = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10.0]]), np.array([0, 1, 1])
    # A match, its duplicate, a match with the other label, and a box with an IoU of 1/3.
    boxes = np.array([[0, 0, 10, 10], [1, 0, 10, 10], [20, 0, 30, 12], [45, 0, 55, 10.0]])
    detections = Detections(boxes, np.array([0, 0, 0, 1]), np.array([0.9, 0.8, 0.7, 0.6]))
    metrics = compute_detection_metrics([detections], [truth], [0, 1])
    assert metrics["average_precision"] == pytest.approx((1 + 2 / 3) / 3)
    assert (metrics["recall"], metrics["precision"]) == pytest.approx((2 / 3, 1 / 2))
    assert compute_detection_metrics([detections], [truth], [1])["average_precision"] == 0


def read_dataset_with_labels(directory, label_text):
    names = ("train/images/a.PNG", "train/images/clear.png", "train/labels/a.txt")
    create_empty_files(directory, *names)
    (directory / "classes.txt").write_bytes(b"\xef\xbb\xbflive knot\r\ncrack\r\n\r\n")
    (directory / "train/labels/a.txt").write_text(label_text)
    return read_yolo_dataset(directory / "train")


@pytest.mark.parametrize(
    "line", ["1 0.5 0.25 0.2 0.1", "\n1.0\t0,5  0,25 0,2 0,1 \n", "1 .4 .2 .6 .2 .5 .3"]
)
def test_read_yolo_dataset_with_box_or_polygon_returns_the_box(tmp_path, line):
    class_names, annotations = read_dataset_with_labels(tmp_path, line)
    labelled, unlabelled = annotations.values()
    assert class_names == ("live knot", "crack")
    assert list(labelled.labels) == [1] and not unlabelled.boxes.size
    np.testing.assert_allclose(labelled.to_pixel_boxes((100, 200, 3)), [[80, 20, 120, 30]])


@pytest.mark.parametrize(
    "line", ["2 .5 .5 .1 .1", "0.5 .5 .5 .1 .1", "0 50 50 10 10", "0 .5 .5 .1", "0 nan .5 .1 .1"]
)
def test_read_yolo_dataset_with_invalid_line_reports_its_number(tmp_path, line):
    with pytest.raises(PhotoError, match=r"a\.txt, line 2"):
        read_dataset_with_labels(tmp_path, f"0 .5 .5 .1 .1\n{line}")
