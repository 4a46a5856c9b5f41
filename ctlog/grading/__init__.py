"""Board grading from label images. docs/grading.md lists the rules and their sources."""

from ctlog.grading.grade import grade_board
from ctlog.grading.result import Cutting, Grading, KnotMark
from ctlog.grading.rules import STANDARD_RULES, Rules, load_rules

__all__ = ["STANDARD_RULES", "Cutting", "Grading", "KnotMark", "Rules", "grade_board", "load_rules"]
