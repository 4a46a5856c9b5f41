"""The `ctlog` command.

Each command is a module whose `add_parser(subparsers)` sets `run`. `run(args)` imports the heavy
modules, calls the library, and may return an exit status. `--json` is added to every command here.
"""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from ctlog import __version__
from ctlog.errors import CtlogError
from ctlog.io.read_errors import silence_parser_logging
from ctlog.utils.file_access import WRITE_ERROR_REMEDY

COMMANDS = (
    *("demo", "info", "segment", "measure", "batch", "view", "saw", "report"),
    *("calibrate", "simulate", "train", "evaluate", "species", "boards"),
)

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.suggest_on_error = True  # Python 3.12 rejects it as a keyword

    def error(self, message: str) -> NoReturn:
        """Report a usage error like any other invalid input, without the usage text."""
        sys.exit(_report_error(f"{message}. See {self.prog} --help."))


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = _ArgumentParser(
        prog="ctlog",
        description="Map bark, knots, decay, splits and clear wood in CT scans of sawlogs.",
    )
    parser.add_argument("--version", action="version", version=f"ctlog {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        import_module(f"ctlog.cli.{name}").add_parser(subparsers)
    for command in subparsers.choices.values():
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv`), and return its exit status."""
    if argv is None:  # ctlog is the main program, so it may configure the interpreter
        # With default settings, garbage collection takes a tenth of a short command's time.
        gc.set_threshold(10_000)
        atexit.register(_skip_final_garbage_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may not cover every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    silence_parser_logging()
    args = build_parser().parse_args(argv)
    try:
        return args.run(args) or 0
    except CtlogError as error:
        return _report_error(str(error))
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        cause = error.strerror or error
        return _report_error(f"{location}{cause}. {WRITE_ERROR_REMEDY}, and run again.")
    except MemoryError:
        return _report_error("Out of memory. Close other programs, or crop the scan.")
    except KeyboardInterrupt:
        print("ctlog: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED


def _skip_final_garbage_collection() -> None:
    if "triton" not in sys.modules:  # Triton reports uncollected objects as leaks
        gc.freeze()


def _report_error(message: str) -> int:
    print(f"ctlog: error: {message}", file=sys.stderr)
    return EXIT_BAD_INPUT
