"""`ctlog species`: species identification from photos of end grain."""

import argparse
from pathlib import Path
from typing import Any

from ctlog import surface
from ctlog.cli import photo_common
from ctlog.cli.photo_common import add_action, add_model_options


def add_parser(subparsers: Any) -> None:
    command = subparsers.add_parser("species", help="identify the species from end-grain photos")
    actions = command.add_subparsers(title="actions", metavar="ACTION", required=True)

    parser = add_action(actions, "train", _run_train, "train a model on DIR/SPECIES/*.jpg")
    photo_common.add_training_options(parser, ("default", "haralick", "texture"))

    parser = add_action(actions, "predict", _run_predict, "print each photo's most likely species")
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO", help="or a directory")
    add_model_options(parser, required=True)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="write each photo's attribution map there"
    )

    parser = add_action(actions, "evaluate", _run_evaluate, "score a model on DIR/SPECIES/*.jpg")
    parser.add_argument("directory", type=Path, metavar="DIR")
    add_model_options(parser, required=True)


def _run_train(args: argparse.Namespace) -> None:
    photo_common.train_classifier(args, surface.SpeciesModel)


def _run_evaluate(args: argparse.Namespace) -> None:
    photo_common.evaluate_classifier(args, surface.SpeciesModel.load(args.model, args.backbone))


def _run_predict(args: argparse.Namespace) -> int:
    from ctlog.surface.common.image_io import find_photos, read_photo
    from ctlog.surface.species.attribution_plot import draw_attribution_map, save_attribution_image

    model = surface.SpeciesModel.load(args.model, args.backbone)

    def predict_photo(path: Path) -> "surface.Prediction":
        pixels = read_photo(path, model.decode_size_px)
        prediction = model.predict(pixels)
        if args.output:
            caption = photo_common.format_prediction(prediction, include_reason=False)
            image = draw_attribution_map(pixels, model.evidence(pixels, prediction), caption)
            save_attribution_image(image, args.output, path.stem)
        return prediction

    errors = photo_common.ErrorCollector()
    predictions = photo_common.map_photos(find_photos(args.photos), predict_photo, errors)
    return photo_common.print_predictions(args, predictions, errors)
