"""The joint loss of the context net and the window net."""

import torch
from torch import Tensor
from torch.nn import functional

from ctlog.labels import Label
from ctlog.model import CLASS_COUNT, CONTEXT_CHANNELS, GATED_LABELS, GRID_CELLS, PITH_SHARPNESS
from ctlog.training.augmentation import Batch
from ctlog.training.example_extraction import REFERENCE_ODDS
from ctlog.training.network import Network

# Bark, splits and the rims of knots are thin, and would otherwise lose every near tie.
CLASS_WEIGHTS = (1.0, 1.0, 1.15, 1.9, 1.1, 1.3)
_TVERSKY_WEIGHT, _TVERSKY_MISS_COST = 0.06, 0.6
_CELL_CLASS_WEIGHT, _GATE_WEIGHT = 0.7, 1.5
_MIXED_CELL_WEIGHT = 3.0  # a gate that closes wrongly loses a defect; an open one only costs time
_PITH_WEIGHT, _PITH_SIGMA_CELLS = 0.02, 0.6


def compute_loss(network: Network, batch: Batch, class_weights: Tensor) -> Tensor:
    device = batch.grids.device
    context, loss = None, torch.zeros((), device=device)
    if network.context_layer_count:
        # bfloat16 is far slower than float32 on a CPU that lacks it.
        use_bfloat16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16, cache_enabled=False):
            outputs = network.compute_context(batch.grids).contiguous().float()
        context, gates, pith = outputs.split([CONTEXT_CHANNELS, len(GATED_LABELS), 1], dim=1)
        loss = _compute_cell_loss(context, gates, batch, class_weights) + _compute_pith_loss(
            pith, batch
        )
    logits = network.compute_logits(batch.windows, batch.coordinates, context)
    log_probabilities = logits.log_softmax(dim=2)
    targets = (batch.labels[..., None] == torch.arange(CLASS_COUNT, device=device)).float()
    cross_entropy = -(log_probabilities * targets * class_weights).sum(dim=2)
    loss = loss + (cross_entropy * (REFERENCE_ODDS / batch.sampling_odds).clamp(min=1)).mean()
    return loss + _TVERSKY_WEIGHT * _compute_tversky_loss(log_probabilities.exp(), targets, batch)


def _compute_tversky_loss(probabilities: Tensor, targets: Tensor, batch: Batch) -> Tensor:
    """Score the overlap of each defect class on each slice, so a small one counts as a large one.

    A missed voxel costs more than a false one (Salehi, Erdogmus and Gholipour, 2017).
    """
    areas = 1 / batch.sampling_odds[..., None]
    predicted, expected, overlap = (
        (values * areas).sum(dim=1)[:, Label.BARK :]
        for values in (probabilities, targets, probabilities * targets)
    )
    size = _TVERSKY_MISS_COST * expected + (1 - _TVERSKY_MISS_COST) * predicted
    return ((size - overlap) / (size + 1)).sum(dim=1).mean()


def _compute_cell_loss(
    context: Tensor, gates: Tensor, batch: Batch, class_weights: Tensor
) -> Tensor:
    """Train the gates, and the first channels on class fractions, so every cell has a gradient."""
    fractions = batch.class_fractions.transpose(1, 2).contiguous().float()
    known, unknown = fractions.split([CLASS_COUNT, 1], dim=1)
    log_probabilities = context[:, :CLASS_COUNT].flatten(2).mul(2).log_softmax(dim=1)
    class_loss = -(log_probabilities * known * class_weights[:, None]).mean() * CLASS_COUNT / 255
    gated = torch.stack([known[:, label] for label in GATED_LABELS], dim=1)
    is_pure = gated == known.sum(dim=1, keepdim=True)
    # A cell with unknown voxels may be known to be mixed, but never to be pure.
    weights = torch.where(is_pure, (unknown == 0).float(), _MIXED_CELL_WEIGHT)
    gate_loss = functional.binary_cross_entropy_with_logits(
        gates.flatten(2), is_pure.float(), weights
    )
    return _CELL_CLASS_WEIGHT * class_loss + _GATE_WEIGHT * gate_loss


def _compute_pith_loss(heatmap: Tensor, batch: Batch) -> Tensor:
    centres = torch.arange(GRID_CELLS, device=heatmap.device) + 0.5
    offsets = (centres - batch.pith_cells.nan_to_num(-1e3)[..., None]) / _PITH_SIGMA_CELLS
    rows, columns = torch.exp(-0.5 * offsets**2).unbind(dim=1)
    target = (rows[:, :, None] * columns[:, None, :]).flatten(1) / (
        2 * torch.pi * _PITH_SIGMA_CELLS**2
    )
    log_probabilities = (PITH_SHARPNESS * heatmap.flatten(1)).log_softmax(dim=1)
    cross_entropy = -(target * log_probabilities).sum(dim=1).mean()
    peaks = heatmap.flatten(1).amax(dim=1)
    # The kernels clamp the head's output, so the peak must stay within that range.
    return _PITH_WEIGHT * cross_entropy + 0.01 * functional.relu(peaks.abs() - 5).mean()
