"""`ctlog train`: a model from simulation, or one fine-tuned on corrected results."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctlog.cli.metrics_table import format_metrics
from ctlog.cli.options import make_min_validator
from ctlog.cli.output import print_result, start_progress_stage
from ctlog.errors import ModelError
from ctlog.utils.file_access import check_writable


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "train", help="make a model, or fine-tune one on corrected results"
    )
    add, positive = parser.add_argument, make_min_validator(1)
    add(
        "results",
        type=Path,
        nargs="*",
        metavar="RESULT",
        help="corrected results, or a directory of them",
    )
    add("-o", "--output", type=Path, required=True, metavar="MODEL.npz")
    add(
        "--from",
        dest="start",
        metavar="MODEL",
        help="the model to fine-tune: default, paper or a file",
    )
    add(
        "--design",
        choices=("default", "large", "paper"),
        help="without results: the model to make from simulation",
    )
    add("--resume", action="store_true", help="continue from the checkpoint beside the output")
    add("--scans", type=positive, metavar="N", help="with --design: simulated scans to train on")
    add("--steps", type=positive, metavar="N")
    add("--batch", type=positive, metavar="N", help="with --design: slices in each step")
    add("--device", choices=("cpu", "cuda"), help="with --design: where to train")
    add("--seed", type=make_min_validator(0), help="0 by default")
    add("--force", action="store_true", help="replace the output if it exists")
    parser.set_defaults(run=run)


def require_pytorch() -> None:
    if not find_spec("torch"):
        raise ModelError(
            "Training needs PyTorch, which is not installed. In ctlog's directory, run: pip "
            'install ".[train]"'
        )


def run(args: argparse.Namespace) -> None:
    is_from_simulation = bool(args.design or args.resume)
    if bool(args.results) == is_from_simulation or (args.start and is_from_simulation):
        raise ModelError(
            "Expected either result directories to fine-tune on, as in `ctlog train results/ "
            "--from default -o mill.npz`, or --design or --resume to train from simulation."
        )
    if args.results and (args.batch or args.device == "cuda"):
        raise ModelError(
            "Expected --batch and --device only with --design, since fine-tuning runs on the CPU. "
            "Omit them."
        )
    if args.output.is_dir() or (args.output.exists() and not args.force):
        raise ModelError(
            f"{args.output}: expected a new file, found that it exists. Choose another name, or "
            "add --force to replace a file."
        )
    require_pytorch()
    check_writable(args.output, ModelError)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    (_run_pretraining if is_from_simulation else _run_fine_tuning)(args)


def _run_pretraining(args: argparse.Namespace) -> None:
    from ctlog.training.pretraining import create_recipe, resume_training, train_from_simulation

    options = {
        "design": args.design,
        "seed": args.seed,
        "log_count": args.scans,
        "step_count": args.steps,
        "batch_size": args.batch,
        "device": args.device,
    }
    if args.resume:
        model = resume_training(args.output, start_progress_stage, **options)
    else:
        model = train_from_simulation(create_recipe(**options), args.output, start_progress_stage)
    summary = {"model": str(args.output), "trained_on": model.trained_on}
    print_result(args, summary, [f"Wrote {args.output}, from {model.trained_on}."])


def _run_fine_tuning(args: argparse.Namespace) -> None:
    from ctlog.training import fine_tune_and_validate

    result = fine_tune_and_validate(
        args.results,
        args.start or "default",
        step_count=args.steps,
        seed=args.seed or 0,
        progress=start_progress_stage,
    )
    result.model.save(args.output)
    summary = {"model": str(args.output), "logs": result.log_count, "slices": result.slice_count}
    lines = [
        f"Wrote {args.output}, tuned on {result.slice_count} slices of {result.log_count} log(s)."
    ]
    if result.before and result.after:
        held_out = [str(directory) for directory in result.held_out_directories]
        metrics = {"before": result.before.to_dict(), "after": result.after.to_dict()}
        summary |= {"left_out": held_out, **metrics}
        lines += [
            f"A trial that held out {', '.join(held_out)} scored this on them:",
            *format_metrics(metrics),
        ]
    else:
        lines.append("No log could be held out for validation. Correct slices in a second log.")
    print_result(args, summary, lines)
