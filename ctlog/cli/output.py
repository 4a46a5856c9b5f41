"""Command output: results go to stdout, as text or JSON, and everything else to stderr."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from typing import Any


def print_result(args: argparse.Namespace, result: Any, lines: Iterable[str]) -> None:
    """Print `result` as JSON if `--json` was given, and `lines` otherwise."""
    print(json.dumps(result, indent=2) if args.json else "\n".join(lines))


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each warning on one line of stderr."""
    for warning in warnings:
        print(f"ctlog: warning: {warning}", file=sys.stderr)


def create_progress_bar(total: int | None, unit: str) -> Any:
    """Return a tqdm progress bar, which is disabled unless stderr is a terminal."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, disable=None, leave=False, dynamic_ncols=True)


def start_progress_stage(stage: str, step_count: int) -> Callable[[], object]:
    """Show a progress bar for one stage, and return the function that advances it."""
    bar = create_progress_bar(step_count, "step")
    bar.set_description(stage)

    def advance() -> None:
        bar.update()
        if bar.n >= step_count:
            bar.close()

    return advance
