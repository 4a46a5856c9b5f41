"""The published method for defect crops: a deep extreme learning machine (ELM).

From Yang, Zhou, Liu, Hu and Ding, "Wood Defect Detection Based on Depth Extreme Learning Machine",
Applied Sciences 10:7488 (2020), doi:10.3390/app10217488. A shearlet transform denoises the image,
a convolutional network extracts features, superpixels segment the defect, and an ELM classifies
it, with hidden weights from a genetic algorithm. Each stage can be disabled for an ablation.
"""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn import functional

from ctlog.surface.classification.method import ClassificationMethod
from ctlog.surface.common.array_types import Features, FloatArray, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.backbone import RESNET
from ctlog.surface.common.image_ops import resize_image
from ctlog.surface.common.shearlet import denoise_image
from ctlog.surface.common.superpixels import segment_defect

HIDDEN_UNIT_COUNT = 100
_IMAGE_SIZE_PX = 112
_DEPTHS = (0.5, 0.75, 1.0)
_MAX_COMPONENT_COUNT = 200
_RIDGE_ALPHA = 0.01
_POPULATION_SIZE = 20
_GENERATION_COUNT = 30


class DeepElmMethod(ClassificationMethod):
    default_backbone = RESNET
    use_shearlets = True
    use_superpixels = True
    use_genetic_search = True

    def extract_features(self, pixels: Pixels) -> Features:
        """Pool the feature maps over the entire crop, then over the defect's mask."""
        square = resize_image(pixels, _IMAGE_SIZE_PX, _IMAGE_SIZE_PX)
        square = denoise_image(square) if self.use_shearlets else square
        feature_maps = [batch[0] for batch in self.backbone.compute_feature_maps([square], _DEPTHS)]
        pooled = [feature_map.mean(dim=(0, 1)) for feature_map in feature_maps]
        if self.use_superpixels:
            mask = torch.from_numpy(segment_defect(square)).float()[None]
            for feature_map in feature_maps:
                size = (feature_map.shape[0], feature_map.shape[1])
                coverage = functional.adaptive_avg_pool2d(mask, size)[0, ..., None]
                pooled.append((feature_map * coverage).sum(dim=(0, 1)) / coverage.sum())
        return torch.cat(pooled).numpy()[None]

    def fit_weights(
        self, features: Features, labels: IndexArray, class_count: int, seed: int
    ) -> NamedArrays:
        weights = _fit_projection(features[:, 0], labels, seed)
        inputs = _project_features(weights, features)
        targets = np.eye(class_count)[labels]
        rng = np.random.default_rng(seed)
        population = rng.uniform(-1, 1, (_POPULATION_SIZE, inputs.shape[1] + 1, HIDDEN_UNIT_COUNT))
        hidden = population[0]
        if self.use_genetic_search:
            hidden = _run_genetic_search(population, inputs, targets, rng)
        output, _ = solve_output_weights(_compute_activations(hidden, inputs), targets)
        return weights | {"hidden": hidden, "output": output}

    def compute_logits(self, weights: NamedArrays, features: Features) -> Features:
        inputs = _project_features(weights, features)
        logits: NDArray[Any] = _compute_activations(weights["hidden"], inputs) @ weights["output"]
        return logits


def _fit_projection(samples: Features, labels: IndexArray, seed: int) -> NamedArrays:
    """Fit the only trained layer of the network: PCA, then linear discriminant analysis."""
    mean, std = samples.mean(axis=0), samples.std(axis=0) + 1e-3
    component_count = min(_MAX_COMPONENT_COUNT, max(len(samples) // 4, 1), samples.shape[1])
    axes = PCA(component_count, random_state=seed).fit((samples - mean) / std).components_.T
    axes = axes / std[:, None]
    reduced = (samples - mean) @ axes
    class_count = len(np.unique(labels))
    if len(labels) > class_count > 1:
        with warnings.catch_warnings():  # a class with one sample has zero variance, which is valid
            warnings.filterwarnings("ignore", "Only one sample")
            discriminant = LinearDiscriminantAnalysis("eigen", shrinkage=0.05).fit(reduced, labels)
        axes = axes @ discriminant.scalings_[:, : class_count - 1]
    return {"mean": mean, "axes": axes / (((samples - mean) @ axes).std() + 1e-9)}


def _project_features(weights: NamedArrays, features: Features) -> Features:
    return (features[:, 0] - weights["mean"]) @ weights["axes"]


def _compute_activations(hidden: FloatArray, inputs: Features) -> FloatArray:
    return expit(inputs @ hidden[:-1] + hidden[-1])


def solve_output_weights(activations: FloatArray, targets: FloatArray) -> tuple[FloatArray, float]:
    """Return the ridge regression weights, and their mean squared leave-one-out error."""
    inverse = linalg.inv(activations.T @ activations + _RIDGE_ALPHA * np.eye(activations.shape[1]))
    output = inverse @ (activations.T @ targets)
    leverage = np.einsum("ij,ij->i", activations @ inverse, activations)
    residuals = (targets - activations @ output) / (1 - leverage)[:, None]
    return output, float(np.mean(residuals**2))


def _run_genetic_search(
    population: FloatArray, inputs: Features, targets: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return the hidden weights with the lowest leave-one-out error."""
    import pygad  # needed for training only

    def compute_fitness(search: Any, genes: FloatArray, solution_index: int) -> float:
        activations = _compute_activations(genes.reshape(-1, HIDDEN_UNIT_COUNT), inputs)
        return -solve_output_weights(activations, targets)[1]

    def mutate_offspring(offspring: FloatArray, search: Any) -> FloatArray:
        """Vectorised, whereas PyGAD's mutation loops over the genes in Python."""
        is_mutated = rng.random(offspring.shape) < 0.05
        return offspring + is_mutated * rng.normal(0, 0.5, offspring.shape)

    search = pygad.GA(
        initial_population=population.reshape(len(population), -1),
        num_generations=_GENERATION_COUNT,
        num_parents_mating=_POPULATION_SIZE // 3,
        fitness_func=compute_fitness,
        crossover_type="two_points",
        mutation_type=mutate_offspring,
        keep_elitism=2,
        random_seed=int(rng.integers(2**31)),
        suppress_warnings=True,
    )
    search.run()
    best_genes = search.best_solution(search.last_generation_fitness)[0]
    return best_genes.reshape(-1, HIDDEN_UNIT_COUNT).astype(float)
