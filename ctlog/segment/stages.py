"""The intermediate results of the pipeline, computed with the reference implementation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ctlog.inference import reference
from ctlog.inference.cpu.backend import CpuPreprocessingBackend
from ctlog.inference.protocols import InferenceBackend, to_numpy
from ctlog.labels import Label
from ctlog.model import CONTEXT_CHANNELS, ONE
from ctlog.segment.pipeline import analyze_foreground, compute_context_grids, label_slab
from ctlog.segment.slabs import Slab
from ctlog.segment.slice_parameters import ScanParameters


@dataclass(frozen=True, eq=False)
class SliceStages:
    """The output of each stage of the method for one cross-section.

    Attributes
    ----------
    foreground
        The thresholded log, as a mask with samples about 8 mm apart.
    normalised
        (rows, columns) values, scaled so that air is 0 and the clear-wood peak is 1.
    context
        (8, 96, 96) channels of the context net, over a frame around the log. None if the model
        has no context net, or the cross-section contains no log.
    probabilities
        (classes, rows, columns) probability of each `Label`, as in `predict_probabilities`.
    labels
        (rows, columns) labels after the clean-up of this cross-section.
    """

    foreground: NDArray[np.bool_]
    normalised: NDArray[np.float32]
    context: NDArray[np.float64] | None
    probabilities: NDArray[np.float32]
    labels: NDArray[np.uint8]


def iter_slice_stages(
    backend: InferenceBackend, scan: ScanParameters, slab: Slab, indices: Iterable[int]
) -> Iterator[SliceStages]:
    """Yield the stages of the slices `indices` of `slab`, which are in `slab.start:slab.stop`."""
    labels = np.zeros((slab.stop - slab.start, *scan.slice_shape), np.uint8)
    label_slab(backend, scan, slab, labels)
    slab = Slab(
        [to_numpy(values) for values in slab.slices], slab.first_index, slab.start, slab.stop
    )
    preprocessing, model = CpuPreprocessingBackend(), backend.model
    foreground = analyze_foreground(preprocessing, scan, slab)
    slice_parameters = foreground.slice_parameters
    grids = None
    if model.context_layers:
        grids = compute_context_grids(preprocessing, slab, slice_parameters)
    for index in indices:
        parameters, slice_labels = slice_parameters[index], labels[index - slab.start]
        probabilities = np.zeros((len(Label), *scan.slice_shape), np.float32)
        probabilities[Label.BACKGROUND] = 1
        context = None
        if parameters["present"]:
            outputs = reference.compute_slice_outputs(
                model, slab.slices, slice_parameters, grids, index
            )
            top, bottom, left, right = parameters["box"]
            box = probabilities[:, top:bottom, left:right]
            box[: len(outputs.logits)] = softmax(outputs.logits, axis=0)
            is_gated = outputs.gate_labels >= 0
            box[:, is_gated] = np.eye(len(Label))[:, outputs.gate_labels[is_gated]]
            context = None if outputs.context is None else outputs.context[:CONTEXT_CHANNELS]
        probabilities[:, slice_labels == Label.FOREIGN] = np.eye(len(Label))[:, [Label.FOREIGN]]
        normalised = reference.normalise_slice(slab.slices[index], parameters) / np.float32(ONE)
        mask = foreground.masks[parameters["anchor"]] > 0
        yield SliceStages(mask, normalised.astype(np.float32), context, probabilities, slice_labels)
