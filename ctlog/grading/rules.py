"""Grading rules, and the parser of their TOML files. The shipped files document each key.

The TOML keys are a stored format, and are independent of the field names in this module.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

from ctlog.grading.defect_boxes import KNOT_STATES
from ctlog.utils.toml_config import ConfigSection, read_toml

FORMAT_VERSION = 1
STANDARD_RULES = ("nhla", "en1611", "din4074", "din4074-k")
"""The names of the grading rules that ship with ctlog."""
BELOW = "below"  # the grade of a board that meets none

_UNLIMITED = 999
_FACE_LIMITS = {  # key: (maximum value, value that disables the limit)
    **dict.fromkeys(("pith_in_per_sm", "knot_in_per_sm", "split_in_per_sm"), (100, math.inf)),
    **dict.fromkeys(("pith_length", "split_slope", "end_foot_unsound"), (1, math.inf)),
    **dict.fromkeys(("wane_length", "wane_width", "narrow_wane_width"), (1, math.inf)),
    **dict.fromkeys(("short_split_in", "narrow_in"), (200, 0.0)),
    "end_foot_clear": (1, 0.0),
    "cutting_sq_in": (1000, 0.0),
}
_SIDE_LIMITS = {
    **dict.fromkeys(("face_knots_per_m", "edge_knots_per_m", "poor_knots_per_m", "wane_mm"), 200),
    **dict.fromkeys(("wane_length", "split_length", "bark_pocket_length", "pith_length"), 1),
    **dict.fromkeys(("decay_area", "through_split_length"), 1),
    "end_split_widths": 100,
}
_STRENGTH_LIMITS = {  # key: (maximum value, value that disables the limit)
    **dict.fromkeys(("knot", "single_knot", "knot_cluster", "edge_knot"), (2, math.inf)),
    **dict.fromkeys(("wane", "grain_slope", "decay_area", "through_split_length"), (1, math.inf)),
    **dict.fromkeys(("ring_width_mm", "end_split_widths"), (100, math.inf)),
    "pith_min_thickness_mm": (1000, -math.inf),
}
_COMMON_KEYS = ("format_version", "name", "method", "unchecked", "grades")
_METHOD_KEYS = {
    "cuttings": ("faces", "sound_hole_in"),
    "appearance": (
        *("knot_width_share", "ignored_knot_mm", "wide_board_mm", "wide_board_count"),
        "cap_edge_knots",
    ),
    "strength": ("ignored_knot_mm", "board_max_thickness_mm", "joist_max_aspect", "on_edge"),
}
_MAX_GRADES = 12


@dataclass(frozen=True)
class YieldOption:
    """One combination of cutting units and cutting count with which a face passes."""

    surface_measure: tuple[float, float]
    twelfths: float
    extra_cuttings: int
    full_width_cuttings: int  # of any length, instead of the regular cuttings
    min_width_in: float


@dataclass(frozen=True)
class FaceRule:
    name: str
    clear: bool  # False if the cuttings need only be sound
    cuttings_in_ft: tuple[tuple[float, ...], ...]
    count: tuple[float, float, int]  # the keys add, per and most
    yield_options: tuple[YieldOption, ...]
    pith_in_per_sm: float
    knot_in_per_sm: float
    split_in_per_sm: float
    pith_length: float
    split_slope: float
    end_foot_unsound: float
    wane_length: float
    wane_width: float
    narrow_wane_width: float
    short_split_in: float
    narrow_in: float
    end_foot_clear: float
    cutting_sq_in: float


@dataclass(frozen=True)
class CuttingGrade:
    name: str
    min_size_in_ft: tuple[float, ...]
    better: FaceRule
    poor: FaceRule
    sound_backs: bool


@dataclass(frozen=True)
class AppearanceGrade:
    name: str
    face_knot_mm: tuple[float, ...]  # by state; minus infinity where barred
    edge_knot_fraction: tuple[float, ...]
    face_knots_per_m: float
    edge_knots_per_m: float
    poor_knots_per_m: float
    wane_mm: float
    wane_length: float
    split_length: float
    bark_pocket_length: float
    pith_length: float
    decay_area: float
    through_split_length: float
    end_split_widths: float


@dataclass(frozen=True)
class StrengthLimits:
    """The limits of one strength grade for one class of cross-section."""

    knot: float
    single_knot: float
    knot_cluster: float
    edge_knot: float
    wane: float
    grain_slope: float
    decay_area: float
    through_split_length: float
    ring_width_mm: float
    end_split_widths: float
    pith_min_thickness_mm: float


@dataclass(frozen=True)
class StrengthGrade:
    name: str
    joist: StrengthLimits
    board: StrengthLimits


@dataclass(frozen=True)
class Rules:
    """A set of grading rules, as `load_rules` returns it.

    Attributes
    ----------
    name
        The display name.
    grades
        The names of the grades, highest first.
    unchecked
        The criteria that these rules limit, but that labels do not show.
    table
        The parsed TOML file.
    ordered_grades
        The limits of each of `grades`.
    """

    name: str
    grades: tuple[str, ...]
    unchecked: tuple[str, ...]
    table: Mapping[str, Any] = field(repr=False, compare=False)
    ordered_grades: tuple[Any, ...] = field(repr=False)


@dataclass(frozen=True)
class CuttingRules(Rules):
    ordered_grades: tuple[CuttingGrade, ...] = field(repr=False)
    sound_hole_in: float


@dataclass(frozen=True)
class AppearanceRules(Rules):
    ordered_grades: tuple[AppearanceGrade, ...] = field(repr=False)
    knot_width_fraction: float
    ignored_knot_mm: float
    wide_board_mm: float
    wide_board_count: float
    caps_edge_knots: bool


@dataclass(frozen=True)
class StrengthRules(Rules):
    ordered_grades: tuple[StrengthGrade, ...] = field(repr=False)
    ignored_knot_mm: float
    board_max_thickness_mm: float
    joist_max_aspect: float
    on_edge: bool


def load_rules(rules: Rules | str | os.PathLike[str]) -> Rules:
    """Load grading rules.

    Parameters
    ----------
    rules
        One of `STANDARD_RULES`, the path of a TOML file, or rules that are already loaded.

    Returns
    -------
    Rules
        The validated rules.

    Raises
    ------
    CtlogError
        If the file is missing or invalid. The message names the key.
    """
    if isinstance(rules, Rules):
        return rules
    name = str(rules)
    if name.lower() in STANDARD_RULES:
        return _read_standard_rules(name.lower())
    return parse_rules(_read_table(name), name)


@cache
def _read_standard_rules(name: str) -> Rules:
    if name == "din4074-k":
        overrides = {"name": "DIN 4074-1, on edge", "on_edge": True}
        return parse_rules(_read_table("din4074") | overrides, name)
    return parse_rules(_read_table(name), name)


def _read_table(name: str) -> dict[str, Any]:
    return read_toml(name, "grading rules", "ctlog.grading", STANDARD_RULES)


def parse_rules(values: Mapping[str, Any], source: str) -> Rules:
    """Validate a parsed rules file. `source` names it in error messages."""
    all_keys = dict.fromkeys(chain(_COMMON_KEYS, *_METHOD_KEYS.values()))
    section = ConfigSection(values, [*all_keys], source)
    section.check_version(FORMAT_VERSION)
    method = section.get_text("method", _METHOD_KEYS)
    section = ConfigSection(values, (*_COMMON_KEYS, *_METHOD_KEYS[method]), source)
    unchecked = section.values.get("unchecked", [])
    if not isinstance(unchecked, list) or not all(isinstance(text, str) for text in unchecked):
        section.raise_invalid_key("unchecked", "a list of strings")
    grades: tuple[Any, ...] = _GRADE_PARSERS[method](section)
    names = tuple(grade.name for grade in grades)
    if len({BELOW, *map(str.lower, names)}) <= len(names):
        section.raise_invalid_key(
            "grades", f'names that differ, and none "{BELOW}"', ", ".join(names)
        )
    common = section.get_text("name"), names, tuple(unchecked), values, grades
    if method == "cuttings":
        return CuttingRules(*common, sound_hole_in=section.get_number("sound_hole_in", 0, 4, 0))
    ignored_knot_mm = section.get_number("ignored_knot_mm", 0, 100, 0)
    if method == "strength":
        return StrengthRules(
            *common,
            ignored_knot_mm=ignored_knot_mm,
            board_max_thickness_mm=section.get_number("board_max_thickness_mm", 0, 1000),
            joist_max_aspect=section.get_number("joist_max_aspect", 1, 100),
            on_edge=section.get_bool("on_edge", False),
        )
    return AppearanceRules(
        *common,
        knot_width_fraction=section.get_number("knot_width_share", 0, 1, 0),
        ignored_knot_mm=ignored_knot_mm,
        wide_board_mm=section.get_number("wide_board_mm", 0, 2000, math.inf),
        wide_board_count=section.get_number("wide_board_count", 1, 10, 1),
        caps_edge_knots=section.get_bool("cap_edge_knots", False),
    )


def _parse_cutting_grades(section: ConfigSection) -> tuple[CuttingGrade, ...]:
    face_sections = section.get_section("faces", ())
    keys = ("like", "clear", "cuttings_in_ft", "count", "ways", *_FACE_LIMITS)
    faces: dict[str, FaceRule] = {}
    sections: dict[str, ConfigSection] = {}
    for name in face_sections.values:
        face = sections[name] = face_sections.get_section(name, keys)
        if "like" in face.values:
            face.values = (
                sections[face.get_text("like", [*faces] or ["a face above"])].values | face.values
            )
        faces[name] = _parse_face_rule(name, face)
    grades = []
    for row in section.get_sections(
        "grades", ("name", "least_in_ft", "better", "poor", "sound_backs"), _MAX_GRADES
    ):
        min_size, poor = (
            row.get_numbers("least_in_ft", 0, 100, 2),
            row.get_text("poor", [*faces] or ["faces"]),
        )
        if len(min_size) != 2:
            row.raise_invalid_key("least_in_ft", "[inches, feet]")
        better = faces[row.get_text("better", faces, poor)]
        sound_backs = row.get_bool("sound_backs", True)
        grades.append(
            CuttingGrade(row.get_text("name"), min_size, better, faces[poor], sound_backs)
        )
    return tuple(grades)


def _parse_face_rule(name: str, face: ConfigSection) -> FaceRule:
    sizes = face.values.get("cuttings_in_ft")
    if not (
        isinstance(sizes, list)
        and 0 < len(sizes) <= 4
        and all(isinstance(size, list) and len(size) == 2 for size in sizes)
        and all(type(item) in (int, float) and 0 <= item < 100 for size in sizes for item in size)
    ):
        face.raise_invalid_key("cuttings_in_ft", "1 to 4 sizes, such as [[4, 5], [3, 7]]")
    count = face.get_section("count", ("add", "per", "most"), optional=True)
    keys = ("sm", "twelfths", "extra_cuttings", "full_width_cuttings", "least_width_in")
    options = tuple(
        YieldOption(
            option.get_range("sm", _UNLIMITED),
            option.get_number("twelfths", 0.1, 12),
            int(option.get_number("extra_cuttings", 0, 9, 0)),
            int(option.get_number("full_width_cuttings", 0, 9, 0)),
            option.get_number("least_width_in", 0, 100, 0),
        )
        for option in face.get_sections("ways", keys, 8)
    )
    return FaceRule(
        name,
        face.get_bool("clear", True),
        tuple(map(tuple, sizes)),
        (
            count.get_number("add", 0, 99, 0),
            count.get_number("per", 0.1, 99, 1 / _UNLIMITED),
            int(count.get_number("most", 1, _UNLIMITED, _UNLIMITED)),
        ),
        options,
        **{
            key: face.get_number(key, 0, high, default)
            for key, (high, default) in _FACE_LIMITS.items()
        },
    )


def _parse_appearance_grades(section: ConfigSection) -> tuple[AppearanceGrade, ...]:
    keys = ("name", "face_knot_mm", "edge_knot_share", *_SIDE_LIMITS)
    return tuple(map(_parse_appearance_grade, section.get_sections("grades", keys, _MAX_GRADES)))


def _parse_appearance_grade(row: ConfigSection) -> AppearanceGrade:
    face = row.get_section("face_knot_mm", KNOT_STATES, optional=True)
    edge = row.get_section("edge_knot_share", KNOT_STATES, optional=True)
    return AppearanceGrade(
        row.get_text("name"),
        tuple(
            -math.inf
            if face.values.get(state) == "barred"
            else face.get_number(state, 0, 500, math.inf)
            for state in KNOT_STATES
        ),
        tuple(edge.get_number(state, 0, 1, math.inf) for state in KNOT_STATES),
        **{key: row.get_number(key, 0, high, math.inf) for key, high in _SIDE_LIMITS.items()},
    )


def _parse_strength_grades(section: ConfigSection) -> tuple[StrengthGrade, ...]:
    return tuple(
        StrengthGrade(
            row.get_text("name"),
            joist=_parse_strength_limits(row.get_section("joist", [*_STRENGTH_LIMITS])),
            board=_parse_strength_limits(row.get_section("board", [*_STRENGTH_LIMITS])),
        )
        for row in section.get_sections("grades", ("name", "joist", "board"), _MAX_GRADES)
    )


def _parse_strength_limits(section: ConfigSection) -> StrengthLimits:
    return StrengthLimits(
        **{
            key: section.get_number(key, 0, high, default)
            for key, (high, default) in _STRENGTH_LIMITS.items()
        }
    )


_GRADE_PARSERS = {
    "cuttings": _parse_cutting_grades,
    "appearance": _parse_appearance_grades,
    "strength": _parse_strength_grades,
}
