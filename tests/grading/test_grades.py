"""Boards whose expected grades are calculated from the rules."""

from importlib import resources

import numpy as np
import pytest

from ctlog import CtlogError, Label
from ctlog.grading import KnotMark, grade_board, load_rules

KNOT, DECAY, SPLIT, BARK, AIR = Label.KNOT, Label.DECAY, Label.SPLIT, Label.BARK, Label.BACKGROUND
EIGHTHS = (3.175, 3.175)


def make_hardwood_face(width_in, length_ft, *defects, pixel_mm=EIGHTHS):
    """Each defect is a label, its span along in inches, and its span across."""

    def to_pixels(inches, axis):
        return round(inches * 25.4 / pixel_mm[axis])

    face = np.ones((to_pixels(12 * length_ft, 0), to_pixels(width_in, 1)), np.uint8)
    for label, (start, stop), (left, right) in defects:
        face[to_pixels(start, 0) : to_pixels(stop, 0), to_pixels(left, 1) : to_pixels(right, 1)] = (
            label
        )
    return face


def grade_nhla(front, back=None, **options):
    return grade_board(front, front if back is None else back, EIGHTHS, **options)


def make_centred_defect(size_in, label=KNOT):
    return label, (72 - size_in / 2, 72 + size_in / 2), (3 - size_in / 2, 3 + size_in / 2)


@pytest.mark.parametrize("pixel_mm", [EIGHTHS, (10, 1), (5, 2), (1, 1), (6.35, 6.35)])
@pytest.mark.parametrize(
    ("board", "grade"),
    [
        ((6, 12, make_centred_defect(1.5)), "FAS"),
        ((6, 12, make_centred_defect(2.5)), "1C"),
        ((8, 12, (KNOT, (42, 48), (0, 8)), (KNOT, (96, 102), (0, 8))), "1C"),
        ((6, 8, (KNOT, (30, 66), (0, 6))), "2A"),
    ],
)
def test_grade_board_nhla_worked_examples_match(board, grade, pixel_mm):
    face = make_hardwood_face(*board, pixel_mm=pixel_mm)
    assert grade_board(face, face, pixel_mm=pixel_mm, rules="nhla").grade == grade


@pytest.mark.parametrize(
    ("board", "grade", "reason"),
    [
        ((6, 8), "FAS", ""),
        ((5.875, 12), "SEL", "under 6 in × 8 ft"),
        ((8, 7.9), "SEL", "under 6 in × 8 ft"),
        ((3, 4), "1C", "under 4 in × 6 ft"),
        ((2.875, 12), "below", "under 3 in × 4 ft"),
        ((3, 4, (KNOT, (0, 1), (0, 3))), "2A", "12 units in 1 clear cutting"),
        ((4, 6, (KNOT, (0, 5), (0, 4))), "SEL", "under 6 in"),  # 22.3 units, of 22
        ((4, 6, (KNOT, (0, 6.5), (0, 1))), "1C", "22 units"),
        ((6, 12, (KNOT, (30, 31), (2, 3))), "FAS", ""),  # by the 97% rule alone
        ((6, 12, (SPLIT, (0, 12), (3, 3.125))), "FAS", ""),
        ((6, 12, (SPLIT, (0, 13), (3, 3.125))), "1C", "splits totalling 13.0 in, over 12.0 in"),
        ((12, 12, (SPLIT, (0, 24), (3, 3.125))), "FAS", ""),
        ((12, 12, (SPLIT, (0, 14), (3, 3.125)), (SPLIT, (0, 14), (8, 8.125))), "1C", "28.0 in"),
        ((8, 12, (SPLIT, (0, 11), (3, 3.125)), (SPLIT, (133, 144), (3, 3.125))), "FAS", ""),
        ((6, 12, make_centred_defect(1.5, AIR)), "FAS", ""),
        ((6, 12, make_centred_defect(3, AIR)), "1C", "a hole of 3.00 in, over 2.00 in"),
        ((8, 12, (BARK, (0, 72), (0, 0.5))), "FAS", ""),
        ((8, 12, (AIR, (0, 80), (0, 0.5))), "1C", "wane along 56%"),
        ((5, 12, (AIR, (0, 40), (0, 0.25)), (AIR, (0, 40), (4.75, 5))), "1C", "wane along 56%"),
        ((8, 12, (DECAY, (0, 3), (0, 8))), "FAS", ""),
        ((8, 12, (DECAY, (140, 144), (0, 8))), "1C", "is 33%, over 25%"),
        ((8, 12, (KNOT, (4, 8), (2, 6))), "FAS", ""),  # a large knot within the end foot
        ((8, 12, (KNOT, (0, 7), (0, 8))), "1C", "41% clear"),
        ((6, 12, (KNOT, (50, 144), (0, 6))), "3A", "36 units"),
        ((6, 12, (KNOT, (0, 144), (0, 6))), "3B", "24 units in clear cuttings"),
        ((6, 12, (DECAY, (0, 144), (1.5, 6))), "3B", "24 units"),
        ((6, 12, (DECAY, (0, 144), (1.375, 6))), "below", "18 units in sound cuttings"),
    ],
)
def test_grade_board_nhla_limit_sets_grade_and_reason(board, grade, reason):
    grading = grade_nhla(make_hardwood_face(*board))
    assert grading.grade == grade and reason in grading.reason
    assert [*grading.reasons, grade] == [*load_rules("nhla").grades, "below"][
        : len(grading.reasons) + 1
    ]


def test_grade_board_slanted_split_fails_fas():
    face = make_hardwood_face(12, 12)
    for slope, grade in ((1 / 16, "FAS"), (1 / 8, "1C")):
        along = np.arange(20 * 8)
        split = face.copy()
        split[along, (along * slope).astype(int) + 8] = SPLIT
        assert grade_nhla(split).grade == grade


@pytest.mark.parametrize(("pith_in", "grade"), [(6, "FAS"), (7, "1C"), (72, "1C"), (73, "2A")])
def test_grade_board_nhla_pith_length_limits_grade(pith_in, grade):
    grading = grade_nhla(make_hardwood_face(6, 12), pith_mm=pith_in * 25.4 - 1e-9)
    assert grading.grade == grade and "pith" not in grading.unchecked


@pytest.mark.parametrize("poor_side", ["front", "back"])
@pytest.mark.parametrize(
    ("width_in", "defect", "grade"),
    [
        (6, make_centred_defect(2.5), "F1F"),
        (5, make_centred_defect(2.5), "SEL"),
        (6, (DECAY, (60, 84), (0, 6)), "F1F"),  # behind the better face's cutting
        (6, (BARK, (0, 30), (0, 2.5)), "1C"),
        (6, (KNOT, (40, 100), (0, 6)), "2A"),
    ],
)
def test_grade_board_unequal_faces_reports_poor_face(width_in, defect, grade, poor_side):
    faces = [make_hardwood_face(width_in, 12, defect), make_hardwood_face(width_in, 12)]
    grading = grade_nhla(*faces[:: 1 if poor_side == "front" else -1])
    assert (grading.grade, grading.poor_face) == (grade, poor_side)


def test_grade_board_decay_behind_cutting_lowers_grade():
    front = make_hardwood_face(6, 12, (KNOT, (0, 40), (0, 6)))
    assert grade_nhla(front, make_hardwood_face(6, 12, (KNOT, (104, 144), (0, 6)))).grade == "1C"
    assert grade_nhla(front, make_hardwood_face(6, 12, (DECAY, (104, 144), (0, 6)))).grade == "3A"


def test_grade_board_unsound_knot_behind_cutting_lowers_grade():
    front, back = (
        make_hardwood_face(6, 12, (KNOT, (start_in, start_in + 40), (0, 6)))
        for start_in in (0, 104)
    )
    assert grade_nhla(front, back, knots=[KnotMark("back", 3000, 50, "unsound")]).grade == "3A"
    assert "the state of 2 knots, taken as sound" in grade_nhla(front, back).unchecked


def test_grade_board_central_knot_returns_cutting_coordinates():
    grading = grade_nhla(make_hardwood_face(6, 12, make_centred_defect(1.5)))
    spans_in = sorted(
        np.round([*cutting.along_mm, *cutting.across_mm], 6).tolist()
        for cutting in grading.cuttings
        if cutting.side == "back"
    )
    np.testing.assert_allclose(np.divide(spans_in, 25.4), [[0, 71.25, 0, 6], [72.75, 144, 0, 6]])


def make_softwood_face(*defects, shape=(3000, 150)):
    face = np.ones(shape, np.uint8)
    for label, (start, stop), (left, right) in defects:
        face[start:stop, left:right] = label
    return face


def make_knot(size_mm, start_mm=500):
    return KNOT, (start_mm, start_mm + size_mm), (20, 20 + size_mm)


def grade_en1611(*defects, **options):
    return grade_board(
        make_softwood_face(), make_softwood_face(*defects), (1, 1), "en1611", **options
    )


@pytest.mark.parametrize(
    ("defects", "state", "grade"),
    [
        ([], "sound", "G4-0"),
        *(([make_knot(size)], "sound", f"G4-{n}") for n, size in enumerate((25, 35, 50, 65, 66))),
        *(([make_knot(size + 1)], "sound", f"G4-{n + 1}") for n, size in enumerate((25, 35, 50))),
        *(([make_knot(size)], "dead", f"G4-{n}") for n, size in enumerate((15, 25, 35, 65))),
        ([make_knot(8)], "encased", "G4-1"),
        ([make_knot(15)], "encased", "G4-1"),
        ([make_knot(16)], "encased", "G4-2"),
        ([make_knot(8)], "unsound", "G4-2"),
        ([make_knot(20), (DECAY, (505, 515), (25, 35))], "sound", "G4-2"),
        ([(BARK, (498, 522), (18, 42)), make_knot(20)], "sound", "G4-2"),
        ([make_knot(12, start_mm) for start_mm in (0, 500, 1000)], "sound", "G4-0"),
        ([make_knot(12, start_mm) for start_mm in (0, 500, 999)], "sound", "G4-1"),
        ([make_knot(10, start_mm) for start_mm in range(0, 900, 50)], "sound", "G4-0"),
        ([make_knot(12, start_mm) for start_mm in range(0, 700, 100)], "sound", "G4-3"),
        ([(AIR, (0, 600), (0, 3))], "sound", "G4-0"),
        ([(BARK, (0, 600), (140, 150))], "sound", "G4-2"),
        ([(AIR, (0, 1000), (0, 3))], "sound", "G4-3"),
        ([(SPLIT, (0, 700), (70, 71))], "sound", "G4-1"),
        ([(BARK, (100, 200), (70, 75))], "sound", "G4-2"),
        ([(DECAY, (100, 200), (70, 90))], "sound", "G4-3"),
        ([(DECAY, (0, 3000), (50, 100))], "sound", "below"),
    ],
)
def test_grade_board_en1611_limit_sets_grade(defects, state, grade):
    grading = grade_en1611(*defects, knots=state)
    assert grading.grade == grade
    assert grade == "G4-0" or ("the back has" in grading.reason and grading.poor_face == "back")


def test_grade_board_optional_inputs_are_applied_or_listed_as_unchecked():
    unmarked = grade_en1611(make_knot(22), make_knot(22, 2000))
    assert unmarked.grade == "G4-0"
    assert unmarked.unchecked[:3] == ("pith", "edges", "the state of 2 knots, taken as sound")
    marked = grade_en1611(
        make_knot(22), make_knot(22, 2000), knots=[KnotMark("back", 2010, 30, "dead")]
    )
    assert marked.reason == "Not G4-0: the back has a dead knot of 22 mm, over 15 mm."
    assert "the state of 1 knot, taken as sound" in marked.unchecked
    assert grade_en1611(pith_mm=300).grade == "G4-1"
    edges = (
        make_softwood_face(shape=(3000, 25)),
        make_softwood_face((KNOT, (9, 39), (0, 24)), shape=(3000, 25)),
    )
    grading = grade_en1611(edges=edges, thickness_mm=50, pith_mm=0, knots="sound")
    assert grading.reason == "Not G4-1: the right edge has a sound knot of 48 mm, over 35 mm."
    assert grading.unchecked == load_rules("en1611").unchecked


@pytest.mark.parametrize(
    ("size_mm", "state", "grade"),
    [(24, "sound", "G4-0"), (30, "sound", "G4-1"), (60, "sound", "G4-3"), (12, "unsound", "G4-1")],
)
def test_grade_board_edge_knot_is_capped_by_face_limit(size_mm, state, grade):
    edge = make_softwood_face((KNOT, (500, 500 + size_mm), (5, 5 + size_mm)), shape=(3000, 75))
    assert grade_en1611(edges=(edge, np.ones_like(edge)), knots=state).grade == grade


@pytest.mark.parametrize(
    ("along_mm", "grade", "reason"),
    [
        ((0, 150), "G4-0", ""),
        ((0, 200), "G4-2", "an end split of 200 mm, over 150 mm"),
        ((1000, 1100), "G4-2", "through splits along 100 mm"),
        ((1000, 1300), "G4-3", "through splits along 300 mm, over 150 mm"),
    ],
)
def test_grade_board_split_on_both_faces_is_through_split(along_mm, grade, reason):
    front, back = (make_softwood_face((SPLIT, along_mm, (left, left + 1))) for left in (70, 80))
    grading = grade_board(front, back, (1, 1), "en1611")
    assert grading.grade == grade and reason in grading.reason


@pytest.mark.parametrize(
    "gaps",
    [[], [np.s_[100, 60:66], np.s_[103, 75:84]], [np.s_[100], np.s_[103]], [np.s_[:, 78:]]],
    ids=["closed", "two gaps", "two sides", "open side"],
)
def test_grade_board_rotten_knot_with_broken_rim_is_unsound_knot(gaps):
    face = np.ones((390, 150), np.uint8)
    face[100:104, 60:84] = KNOT
    face[101:103, 65:78] = DECAY
    for gap in gaps:
        face[gap] = Label.CLEAR
    grading = grade_board(face, face, (10, 1), "en1611")
    assert grading.grade == "G4-2" and "an unsound knot" in grading.reason


def test_grade_board_long_decay_beside_knot_stays_decay():
    assert "decay" in grade_en1611(make_knot(20), (DECAY, (300, 900), (40, 50))).reason


@pytest.mark.parametrize("rules", ["nhla", "en1611", "din4074"])
@pytest.mark.parametrize("label", [KNOT, DECAY, SPLIT, BARK, AIR, Label.FOREIGN])
def test_grade_board_one_stray_voxel_keeps_top_grade(rules, label):
    face = np.ones((244, 153), np.uint8)
    face[122, 75:77] = label
    assert grade_board(face, face, (10, 1), rules).grade == load_rules(rules).grades[0]


@pytest.mark.parametrize(
    ("front_holes", "back_holes", "size_in", "grade"),
    [
        ([], [22], 0.25, "3B"),
        ([], [20, 22], 0.25, "below"),
        ([20], [22], 0.25, "below"),
        ([], [22], 0.5, "below"),
        ([18, 20], [20, 22], 0.2, "3B"),
    ],
)
def test_grade_board_sound_cutting_admits_limited_holes(front_holes, back_holes, size_in, grade):
    """The 3 in × 4 ft board has one sound area, of 3.25 units, and needs 3."""
    pixel_mm = (1.27, 1.27)
    defects = (DECAY, (0, 48), (0, 3)), (KNOT, (15, 28), (0, 3))
    front, back = (
        make_hardwood_face(
            3, 4, *defects,
            *((AIR, (start, start + size_in), (1.4, 1.4 + size_in)) for start in starts),
            pixel_mm=pixel_mm,
        )
        for starts in (front_holes, back_holes)
    )  # fmt: skip
    assert grade_board(front, back, pixel_mm).grade == grade


def test_grade_board_value_just_over_limit_is_not_rounded_to_it():
    face = make_softwood_face((BARK, (0, 60), (0, 10)), shape=(300, 150))
    reason = grade_board(face, face, (10, 1.02), "en1611").reason
    assert "10.2 mm, over 10.0 mm" in reason


def test_grade_board_without_back_uses_front_for_both():
    grading = grade_board(make_hardwood_face(6, 12, make_centred_defect(2.5)), None, EIGHTHS)
    assert grading.grade == "1C" and grading.unchecked[0] == "the back"
    assert {cutting.side for cutting in grading.cuttings} == {"front"}


def write_edited_rules(directory, name, old, new):
    text = (resources.files("ctlog.grading") / f"{name}.toml").read_text("utf-8")
    assert old in text
    (directory / "rules.toml").write_text(text.replace(old, new, 1), "utf-8-sig")
    return directory / "rules.toml"


def test_grade_board_edited_rules_change_grade(tmp_path):
    rules = write_edited_rules(tmp_path, "nhla", 'knot_in_per_sm = "1/3"', "Knot_in_per_SM = 0.5")
    assert (
        grade_nhla(make_hardwood_face(6, 12, make_centred_defect(2.5)), rules=rules).grade == "FAS"
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_message"),
    [
        ("nhla", "twelfths = 10", "twelfths = 13", r"faces.FAS.ways\[1\].twelfths"),
        ("nhla", 'poor = "2A"', 'poor = "2B"', r"grades\[5\].poor"),
        ("nhla", "[[3, 2]]", "[3, 2]", "faces.2A.cuttings_in_ft"),
        ("nhla", 'like = "1C"', 'like = "3A"', "faces.1C back.like"),
        ("nhla", 'name = "SEL"', 'name = "fas"', "grades: expected names that differ"),
        ("en1611", "wane_mm = 3", "wane = 3", r"grades\[1\].wane: .* Did you mean wane_mm"),
        ("en1611", "split_length = 0.1", "split_length = 10", r"grades\[1\].split_length"),
        ("en1611", "= 0.1 ", "= 0,1 ", "knot_width_share"),
    ],
)
def test_load_rules_invalid_value_names_key(tmp_path, name, old, new, expected_message):
    with pytest.raises(CtlogError, match=expected_message):
        load_rules(write_edited_rules(tmp_path, name, old, new))


@pytest.mark.parametrize(
    "changes",
    [
        {"front": np.ones(5)},
        {"front": np.ones((0, 5))},
        {"front": np.full((40, 8), 255)},
        {"back": np.ones((40, 9))},
        {"pixel_mm": (0, 1)},
        {"pixel_mm": (1, 2, 3)},
        {"rules": "nlha"},
        {"pith_mm": True},
        {"knots": "rotten"},
        {"knots": [KnotMark("front", 5, 5, "dead")], "rules": "en1611"},
        {"edges": [np.ones((39, 3))] * 2, "rules": "en1611"},
    ],
)
def test_grade_board_invalid_input_raises(changes):
    board = {"front": np.ones((40, 8)), "back": np.ones((40, 8)), "pixel_mm": (10, 10)}
    with pytest.raises(CtlogError, match=r"[Ee]xpected"):
        grade_board(**board | changes)
