"""`ctlog evaluate`: a model's metrics on corrected results."""

import argparse
from pathlib import Path
from typing import Any

from ctlog.cli.metrics_table import format_metrics
from ctlog.cli.options import make_min_validator
from ctlog.cli.output import print_result, start_progress_stage
from ctlog.cli.train import require_pytorch


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "evaluate", help="score a model against corrected or true labels"
    )
    add = parser.add_argument
    add("results", type=Path, nargs="+", metavar="RESULT", help="results, or a directory of them")
    add("--model", default="default", help="default, paper, or a model's file")
    add(
        "--folds",
        type=make_min_validator(2),
        metavar="K",
        help="also cross-validate fine-tuning, by log",
    )
    add("--steps", type=make_min_validator(1), metavar="N", help="of fine-tuning, in each fold")
    add("--seed", type=make_min_validator(0), default=0)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctlog.model import Model
    from ctlog.training.annotations import evaluate_model, load_annotated_logs

    model, logs = Model.load(args.model), load_annotated_logs(args.results)
    metrics = {"model": evaluate_model(model, logs).to_dict()}
    if args.folds:
        require_pytorch()
        from ctlog.training.fine_tuning import FineTuner

        tuner = FineTuner(model, args.steps, args.seed, start_progress_stage)
        metrics["tuned"] = tuner.cross_validate(logs, args.folds).to_dict()
    slice_count = sum(len(log.annotations) for log in logs)
    lines = [
        f"{model.name} on {slice_count} slices of {len(logs)} log(s):",
        *format_metrics(metrics),
    ]
    print_result(args, {"logs": len(logs), "slices": slice_count, **metrics}, lines)
