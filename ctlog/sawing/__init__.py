"""Sawing optimization. docs/sawing.md describes mills, plans and the search."""

from ctlog.sawing.board_evaluation import Inspection, apply, inspect_board
from ctlog.sawing.mill import PRESETS, Mill
from ctlog.sawing.output.serialization import load_plan, save_plan, saved_plan
from ctlog.sawing.output.tables import cut_list
from ctlog.sawing.plan import Board, Curve, Cut, Plan
from ctlog.sawing.planner import Grid, Planner, optimize

__all__ = [
    "PRESETS",
    "Board",
    "Curve",
    "Cut",
    "Grid",
    "Inspection",
    "Mill",
    "Plan",
    "Planner",
    "apply",
    "cut_list",
    "inspect_board",
    "load_plan",
    "optimize",
    "save_plan",
    "saved_plan",
]
