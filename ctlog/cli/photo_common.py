"""Options and output that `ctlog species` and `ctlog boards` share."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ctlog.cli.options import make_min_validator
from ctlog.cli.output import create_progress_bar, print_result, print_warnings, start_progress_stage
from ctlog.errors import CtlogError, ModelError
from ctlog.utils.file_access import check_writable

EXIT_PARTIAL_FAILURE = 1


class ErrorCollector(list[str]):
    """An `on_error` callback that prints each message on stderr and records it."""

    def __call__(self, message: str) -> None:
        self.append(message)
        print_warnings([message])


def add_action(subparsers: Any, name: str, handler: Callable[..., Any], summary: str) -> Any:
    parser = subparsers.add_parser(name, help=summary, description=summary)
    # A default value would override a --json that precedes the action.
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON"
    )
    parser.set_defaults(run=handler)
    return parser


def add_training_options(parser: Any, methods: Sequence[str]) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.npz")
    parser.add_argument("--method", choices=methods, default="default")
    parser.add_argument("--backbone", help="a name on the Hugging Face hub, or a directory")
    parser.add_argument("--seed", type=_parse_seed, default=0)
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")


def _parse_seed(text: str) -> int:
    return make_min_validator(0)(text) % 2**32


def add_model_options(parser: Any, required: bool) -> None:
    parser.add_argument("--model", type=Path, required=required, metavar="MODEL.npz")
    parser.add_argument("--backbone", help="the location of the model's backbone, if it has moved")


def train_and_save(
    args: argparse.Namespace, model_type: Any, errors: ErrorCollector, **options: Any
) -> Any:
    if args.output.is_dir() or (args.output.exists() and not args.force):
        raise ModelError(
            f"{args.output}: expected a new file, but the path exists. Choose another name, or "
            "add --force to replace a file."
        )
    check_writable(args.output, ModelError)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    options |= {"on_error": errors, "progress": start_progress_stage}
    model = model_type.train(args.directory, args.method, args.backbone, args.seed, **options)
    model.save(args.output)
    return model


def train_classifier(args: argparse.Namespace, model_type: Any) -> None:
    errors = ErrorCollector()
    model = train_and_save(args, model_type, errors)
    validation = model.validation
    lines = [
        f"Wrote {args.output}: {len(model.classes)} classes, from {validation['photos']} photos.",
        f"Cross-validation accuracy: {validation['accuracy']:.3f}.",
    ]
    if class_count := len(validation["not_split_by_specimen"]):
        lines.append(
            f"{class_count} of the classes have fewer than two specimens, so they were split by "
            "file order. Expect a lower accuracy on new specimens."
        )
    result = {"model": str(args.output), "classes": model.classes, "validation": validation}
    print_result(args, result | {"skipped": errors}, lines)


def map_photos[T](
    paths: Sequence[Path], function: Callable[[Path], T], errors: ErrorCollector
) -> Iterator[tuple[Path, T]]:
    """Yield (path, function(path)) with a progress bar. Raise only if every photo fails."""
    from ctlog.surface.common.image_io import map_skipping_errors

    if len(paths) == 1:
        yield paths[0], function(paths[0])
        return
    with create_progress_bar(len(paths), "photo") as progress_bar:
        for item in map_skipping_errors(paths, function, errors):
            yield item
            progress_bar.update()
    if len(errors) == len(paths):
        raise CtlogError(f"Expected photos, but none of the {len(paths)} files could be used.")


def print_predictions(
    args: argparse.Namespace, predictions: Iterable[tuple[Path, Any]], errors: ErrorCollector
) -> int:
    items = list(predictions)
    records = [{"photo": str(path)} | prediction.to_dict() for path, prediction in items]
    lines = (f"{path}: {format_prediction(prediction)}" for path, prediction in items)
    print_result(args, {"photos": records, "skipped": errors}, lines)
    return EXIT_PARTIAL_FAILURE if errors else 0


def format_prediction(prediction: Any, include_reason: bool = True) -> str:
    ranking = ", ".join(f"{label} {confidence:.2f}" for label, confidence in prediction.top)
    reason = f" ({prediction.doubt})" if include_reason else ""
    return ranking if prediction.sure else f"unsure{reason}. Nearest: {ranking}"


def evaluate_classifier(args: argparse.Namespace, model: Any) -> None:
    errors = ErrorCollector()
    metrics = model.evaluate(args.directory, errors, start_progress_stage)
    name_width = max(map(len, metrics["recall"]))
    lines = [
        "{photos} photos: accuracy {accuracy:.3f}, balanced {balanced_accuracy:.3f}, top-3 "
        "{top_three:.3f}.\nUnsure: {unsure:.1%}. Wrong and sure: {wrong_and_sure:.1%}. "
        "Calibration error: {calibration_error:.3f}.".format(**metrics),
        *(f"  {name:{name_width}}  {recall:.2f}" for name, recall in metrics["recall"].items()),
    ]
    if metrics["unknown_classes"]:
        lines.append(f"Classes that the model lacks: {', '.join(metrics['unknown_classes'])}.")
    print_result(args, metrics | {"skipped": errors}, lines)
