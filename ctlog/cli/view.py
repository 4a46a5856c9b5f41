"""`ctlog view`: open a result, a scan, a batch directory or a board store in the browser."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog.cli.options import add_segment_options, make_min_validator
from ctlog.cli.output import print_result, print_warnings
from ctlog.cli.segment import segment_from_arguments
from ctlog.errors import CtlogError

if TYPE_CHECKING:
    from ctlog.viewer.api.log_repository import LogRepository
    from ctlog.viewer.input_kind import InputKind


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("view", help="show a log and its sawing plan in a browser")
    parser.add_argument(
        "scan",
        type=Path,
        metavar="RESULT_OR_SCAN",
        help="a result directory, a directory of results, a scan, or a store of board photos",
    )
    parser.add_argument("--mill", help="plan for this preset or TOML file, ignoring a saved plan")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
    parser.add_argument("--port", type=_parse_port, default=0, help="default: any free port")
    parser.add_argument("--read-only", action="store_true", help="disable editing and fine-tuning")
    parser.add_argument(
        "--steps", type=make_min_validator(1), metavar="N", help="training steps of fine-tuning"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    parser.add_argument(
        "--export", type=Path, metavar="FILE.html", help="write one page that needs no server"
    )
    add_segment_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from ctlog.viewer.input_kind import InputKind, detect_input_kind

    input_kind = detect_input_kind(args.scan)
    if args.export:
        return _export_log(args, input_kind)

    from ctlog.viewer.app import get_warnings, serve_boards, serve_logs
    from ctlog.viewer.http.address import check_address
    from ctlog.viewer.http.server import ServerOptions

    check_address(args.host, args.port)
    options = ServerOptions(args.host, args.port, args.read_only, not args.no_browser)
    if input_kind is InputKind.BOARDS:
        return serve_boards(args.scan, options, partial(_announce_url, args))
    repository = _open_repository(args, input_kind)
    print_warnings(get_warnings(repository))
    serve_logs(repository, options, partial(_announce_url, args), args.model, args.steps)


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"expected 0 to 65535, got {text}")
    return int(text)


def _export_log(args: argparse.Namespace, input_kind: "InputKind") -> None:
    from ctlog.viewer.app import get_warnings
    from ctlog.viewer.export import check_export_path, export_page
    from ctlog.viewer.input_kind import InputKind

    if input_kind not in (InputKind.RESULT, InputKind.SCAN):
        raise CtlogError(
            f"{args.scan}: expected one log to export, found {input_kind.value}. "
            "Specify a result directory or a scan."
        )
    check_export_path(args.export)
    repository = _open_repository(args, input_kind)
    export_page(repository, args.export)
    print_warnings(get_warnings(repository))
    size_mb = args.export.stat().st_size / 1e6
    print_result(args, {"export": str(args.export)}, [f"Wrote {args.export} ({size_mb:.1f} MB)."])


def _open_repository(args: argparse.Namespace, input_kind: "InputKind") -> "LogRepository":
    from ctlog.sawing import Mill
    from ctlog.viewer.api.log_repository import DirectoryLogRepository, InMemoryLogRepository
    from ctlog.viewer.input_kind import InputKind

    mill = Mill.load(args.mill) if args.mill else None
    if input_kind is InputKind.SCAN:
        return InMemoryLogRepository(args.scan.resolve().name, segment_from_arguments(args), mill)
    return DirectoryLogRepository(args.scan, mill)


def _announce_url(args: argparse.Namespace, url: str) -> None:
    print_result(args, {"url": url}, [f"The viewer is at {url}", "Ctrl-C stops it."])
    sys.stdout.flush()
