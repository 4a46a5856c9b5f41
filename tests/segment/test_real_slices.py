"""The default model on real CT slices, if they are available."""

import runpy
from pathlib import Path

import pytest

SCORER_PATH = Path(__file__).parents[3] / "shared" / "tools" / "score_real_ct.py"
MIN_RECALLS = {
    "background": 0.999,
    "clear": 0.993,
    "bark": 0.95,
    "knot": 0.93,
    "decay": 0.7,
    "split": 0.9,
}


@pytest.mark.skipif(not SCORER_PATH.exists(), reason="requires the shared real CT slices")
def test_segment_real_slices_meets_minimum_recall():
    scorer = runpy.run_path(str(SCORER_PATH))
    score = scorer["pooled"](scorer["score_slices"]())
    recalls = dict(zip(scorer["CLASSES"], score.hits / score.marked, strict=True))
    assert {name: recall for name, recall in recalls.items() if recall < MIN_RECALLS[name]} == {}
    assert score.pith_error_mm <= 2
