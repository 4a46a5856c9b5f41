"""`ctlog boards`: defects, cross-cuts and grades from photos of sawn boards."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctlog import surface
from ctlog.cli import photo_common
from ctlog.cli.options import make_min_validator, parse_numbers
from ctlog.cli.output import print_result, print_warnings, start_progress_stage
from ctlog.cli.photo_common import ErrorCollector, add_action
from ctlog.errors import ModelError

_DEFAULT_OUTPUT_DIRECTORY = Path("boards")


def add_parser(subparsers: Any) -> None:
    command = subparsers.add_parser("boards", help="detect defects in photos of sawn boards")
    actions = command.add_subparsers(title="actions", metavar="ACTION", required=True)

    parser = add_action(actions, "inspect", _run_inspect, "inspect boards and store the results")
    _add_inspection_options(parser, _DEFAULT_OUTPUT_DIRECTORY)

    summary = "inspect boards, storing results only with -o; or classify crops with a crop model"
    _add_inspection_options(add_action(actions, "predict", _run_predict, summary), None)

    parser = add_action(actions, "list", _run_list, "list the stored boards")
    parser.add_argument(
        "store", type=Path, nargs="?", default=_DEFAULT_OUTPUT_DIRECTORY, metavar="DIR"
    )
    parser.add_argument("--name", help="a substring of the board's name")
    parser.add_argument("--label", help="a substring of a defect's class, such as knot")
    parser.add_argument("--min-size-mm", type=_parse_number, metavar="MM", help="of that defect")
    parser.add_argument(
        "--min-clear-mm", type=_parse_number, metavar="MM", help="total clear length"
    )
    parser.add_argument("--grade")
    parser.add_argument("--limit", type=make_min_validator(1), metavar="N")
    parser.add_argument("--defects", action="store_true", help="list each board's defects too")

    summary = "train on photos with YOLO labels, or on crops in DIR/CLASS/*.jpg"
    parser = add_action(actions, "train", _run_train, summary)
    photo_common.add_training_options(parser, ("default", "elm"))
    _add_pixel_size_option(parser)
    parser.add_argument(
        "--steps", type=make_min_validator(1), metavar="N", help="of the default detector"
    )

    parser = add_action(actions, "evaluate", _run_evaluate, "score a model on labelled photos")
    parser.add_argument("directory", type=Path, metavar="DIR")
    _add_detection_options(parser)


def _parse_number(text: str) -> float:
    """Parse one number with a decimal point or comma. "1,200" is ambiguous, and is rejected."""
    values = parse_numbers(text.replace(",", "."))
    if len(values) != 1 or re.search(r",\d{3}(?!\d)", text):
        raise argparse.ArgumentTypeError(f"expected one number, such as 1200 or 2.5, got {text!r}")
    return values[0]


def _add_pixel_size_option(parser: Any) -> None:
    parser.add_argument(
        "--pixel-mm", type=parse_numbers, metavar="X,Y", help="pixel size; one number if square"
    )


def _add_detection_options(parser: Any) -> None:
    photo_common.add_model_options(parser, required=False)
    _add_pixel_size_option(parser)
    parser.add_argument("--min-score", type=_parse_number, metavar="SCORE", help="default: 0.3")


def _add_inspection_options(parser: Any, default_output: Path | None) -> None:
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO", help="or a directory")
    parser.add_argument("-o", "--output", type=Path, default=default_output, metavar="DIR")
    _add_detection_options(parser)
    parser.add_argument(
        "--width-mm", type=_parse_number, metavar="MM", help="instead of --pixel-mm"
    )
    parser.add_argument("--along", choices=("x", "y"), help="the image axis of the board's length")
    parser.add_argument("--join", action="store_true", help="the photos are one board's frames")
    parser.add_argument("--rules", default="en1611", help="en1611, nhla, or a rules file")
    group = parser.add_argument_group("cross-cutting")
    group.add_argument("--min-length-mm", type=_parse_number, metavar="MM", help="default: 100")
    group.add_argument(
        "--lengths-mm", type=parse_numbers, metavar="MM,...", help="cut only these lengths"
    )
    group.add_argument("--margin-mm", type=_parse_number, metavar="MM", help="default: 5")
    group.add_argument("--kerf-mm", type=_parse_number, metavar="MM", help="default: 4")
    group.add_argument(
        "--allow",
        dest="allowed",
        action="extend",
        type=lambda text: [label.strip() for label in text.split(",")],
        metavar="LABEL,...",
        help="defects that a piece may contain",
    )


def _get_set_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _load_crop_model(args: argparse.Namespace) -> "surface.DefectClassifier | None":
    """Load --model if it is a crop classifier, and return None if it is a board detector."""
    from ctlog.surface.common.checkpoint import read_checkpoint_kind

    is_default = args.model in (None, Path("default"))
    if is_default or read_checkpoint_kind(args.model, "boards", "crops") == "boards":
        return None
    return surface.DefectClassifier.load(args.model, args.backbone)


def _run_predict(args: argparse.Namespace) -> int:
    from ctlog.surface.common.image_io import find_photos

    if not (model := _load_crop_model(args)):
        return _run_inspect(args)
    if args.output:
        raise ModelError("Expected no -o with a crop model, which writes no files. Use --json.")
    errors = ErrorCollector()
    predictions = photo_common.map_photos(find_photos(args.photos), model.predict, errors)
    return photo_common.print_predictions(args, predictions, errors)


def _run_inspect(args: argparse.Namespace) -> int:
    from ctlog.surface.boards.output_directory import InspectionWriter, exclude_overlays
    from ctlog.surface.common.image_io import find_photos, read_photo, stitch_frames
    from ctlog.surface.cuts import CutRules

    inspector = surface.BoardInspector.load(args.model, args.backbone)
    options = _get_set_options(args, "pixel_mm", "width_mm", "along", "min_score", "rules")
    options["cuts"] = CutRules(
        **_get_set_options(args, "min_length_mm", "lengths_mm", "margin_mm", "kerf_mm", "allowed")
    )
    inspector.validate_options(**options)
    if args.join:
        options.setdefault("along", "x" if inspector.camera.is_transposed else "y")
    paths = find_photos(args.photos)
    writer = None
    if args.output:
        paths = exclude_overlays(paths, args.output)
        writer = InspectionWriter(args.output)

    def inspect_photo(path: Path) -> dict[str, Any]:
        pixels = stitch_frames(paths, options["along"]) if args.join else read_photo(path)
        board = inspector.inspect(pixels, **options)
        board = replace(board, name=path.stem, source=str(path.resolve()))
        board_id, overlay_path = writer.save_board(board, pixels) if writer else (None, None)
        return {"id": board_id, "picture": overlay_path and str(overlay_path)} | board.to_dict()

    errors = ErrorCollector()
    results = photo_common.map_photos(paths[:1] if args.join else paths, inspect_photo, errors)
    boards = [board for _, board in results]
    lines = [line for board in boards for line in _format_board(board, include_defects=True)]
    if writer:
        writer.write_tables()
        lines.append(f"Saved in {args.output}. To see the boards: ctlog view {args.output}")
    print_warnings(dict.fromkeys(warning for board in boards for warning in board["warnings"]))
    print_result(args, {"boards": boards, "skipped": errors}, lines)
    return photo_common.EXIT_PARTIAL_FAILURE if errors else 0


def _run_list(args: argparse.Namespace) -> None:
    names = ("name", "label", "min_size_mm", "min_clear_mm", "grade", "limit")
    records = surface.BoardStore(args.store).boards(**_get_set_options(args, *names))
    boards = [record.to_dict() for record in records]
    lines = [line for board in boards for line in _format_board(board, args.defects)]
    print_result(args, {"boards": boards}, lines or ["No board matches."])


def _format_board(board: dict[str, Any], include_defects: bool) -> Iterator[str]:
    line = f"{board['id'] or ''} {board['name']}: {len(board['defects'])} defect(s)".lstrip()
    if board["length_mm"] is not None:
        line += (
            "; {length_mm:.0f} × {width_mm:.0f} mm, {clear_length_mm:.0f} mm clear; "
            "this face grades {grade}".format(**board)
        )
    yield line
    if not include_defects:
        return
    for number, defect in enumerate(board["defects"], start=1):
        location = "box {:.0f}, {:.0f}, {:.0f}, {:.0f}".format(*defect["box"])
        if defect["length_mm"] is not None:
            location = (
                "{length_mm:.0f} × {width_mm:.0f} mm, {along_mm:z.0f} mm along and "
                "{across_mm:z.0f} across".format(**defect)
            )
        yield f"  {number:2} {defect['label']} {defect['score']:.2f}: {location}"
    if board["cuts_mm"]:
        yield f"  Cut at {', '.join(f'{cut_mm:.0f}' for cut_mm in board['cuts_mm'])} mm."


def _run_train(args: argparse.Namespace) -> None:
    from ctlog.surface.boards.detection.yolo_dataset import has_yolo_labels

    options = _get_set_options(args, "pixel_mm", "steps")
    if not (options or has_yolo_labels(args.directory) or (args.directory / "images").is_dir()):
        photo_common.train_classifier(args, surface.DefectClassifier)
        return
    errors = ErrorCollector()
    model = photo_common.train_and_save(args, surface.BoardInspector, errors, **options)
    if not args.pixel_mm:
        print_warnings(["Without --pixel-mm here, each inspection needs it for sizes and cuts."])
    print_result(
        args,
        {"model": str(args.output), "classes": model.classes, "skipped": errors},
        [
            f"Wrote {args.output}, which detects {', '.join(model.classes)}.",
            f"Evaluate it on other boards: ctlog boards evaluate DIR --model {args.output}",
        ],
    )


def _run_evaluate(args: argparse.Namespace) -> None:
    if model := _load_crop_model(args):
        photo_common.evaluate_classifier(args, model)
        return
    errors = ErrorCollector()
    options = _get_set_options(args, "pixel_mm", "min_score")
    metrics = surface.BoardInspector.load(args.model, args.backbone).evaluate(
        args.directory, **options, on_error=errors, progress=start_progress_stage
    )
    rows = {"all knots as one": metrics["knots"], "all defects as one": metrics["defects"]}
    rows |= metrics["classes"]
    name_width = max(map(len, rows))
    lines = [
        f"{metrics['photos']} photos; a box matches at an IoU of 0.5 or more.",
        f"{'':{name_width}}   true  found     AP recall precision",
    ]
    for name, row in rows.items():
        values = (row[key] for key in ("average_precision", "recall", "precision"))
        cells = "".join("      -" if value is None else f"{value:7.3f}" for value in values)
        lines.append(f"{name:{name_width}}{row['true']:7}{row['found']:7}{cells}")
    print_result(args, metrics | {"skipped": errors}, lines)
