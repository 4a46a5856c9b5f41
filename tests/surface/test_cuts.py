import itertools

import numpy as np
import pytest

from ctlog.surface.cuts import CutRules, compute_cut_positions, find_clear_pieces


def test_find_clear_pieces_with_default_rules_matches_manual_calculation():
    spans_mm = [(300, 320), (310, 350), (420, 430), (990, 1000)]
    pieces = find_clear_pieces(1000, spans_mm, CutRules())
    assert [(piece.start_mm, piece.end_mm) for piece in pieces] == [(0, 295), (435, 985)]
    assert compute_cut_positions(pieces, 1000, 4) == (297, 433, 987)
    assert compute_cut_positions(find_clear_pieces(1000, [], CutRules()), 1000, 4) == ()


@pytest.mark.parametrize("seed", range(8))
def test_find_clear_pieces_with_fixed_lengths_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    lengths_mm, knot_mm = rng.integers(200, 700, 3).tolist(), int(rng.integers(100, 2900))
    pieces = find_clear_pieces(3000, [(knot_mm, knot_mm + 20)], CutRules(lengths_mm=lengths_mm))
    counts = np.array(list(itertools.product(range(16), repeat=3)))
    totals_mm = counts @ lengths_mm
    expected_mm = sum(
        totals_mm[totals_mm + 4 * (counts.sum(axis=1) - 1) <= interval_mm].max()
        for interval_mm in (knot_mm - 5, 3000 - knot_mm - 25)
    )
    assert sum(piece.length_mm for piece in pieces) == expected_mm
    for piece in pieces:
        assert piece.end_mm <= knot_mm - 5 or knot_mm + 25 <= piece.start_mm < piece.end_mm <= 3000
    assert all(right.start_mm - left.end_mm >= 4 for left, right in itertools.pairwise(pieces))
