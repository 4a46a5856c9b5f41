import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV

from ctlog.surface.defects import elm
from ctlog.surface.defects.kernel_ridge import KernelRidgeMethod


def test_solve_output_weights_matches_scikit_learn():
    rng = np.random.default_rng(0)
    activations, targets = rng.random((40, 9)), rng.random((40, 3))
    weights, error = elm.solve_output_weights(activations, targets)
    reference = RidgeCV([0.01], fit_intercept=False).fit(activations, targets)
    np.testing.assert_allclose(weights, reference.coef_.T)
    assert error == pytest.approx(-reference.best_score_)


@pytest.mark.filterwarnings("error")
def test_fit_projection_with_single_sample_class_does_not_warn():
    samples = np.random.default_rng(0).normal(size=(21, 8))
    assert np.isfinite(elm._fit_projection(samples, np.arange(21) // 10, 0)["axes"]).all()


def test_run_genetic_search_improves_on_the_initial_population():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(150, 3))
    targets = np.eye(2)[(inputs.prod(axis=1) > 0).astype(int)]
    population = rng.uniform(-1, 1, (20, 4, elm.HIDDEN_UNIT_COUNT))
    solution = elm._run_genetic_search(population.copy(), inputs, targets, rng)
    *initial_errors, final_error = (
        elm.solve_output_weights(elm._compute_activations(hidden, inputs), targets)[1]
        for hidden in (*population, solution)
    )
    assert final_error < 0.95 * min(initial_errors)


def test_kernel_ridge_method_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(60, 1, 20)).astype("f4"), rng.integers(0, 3, 50)
    method = KernelRidgeMethod()
    actual = method.compute_logits(method.fit_weights(features[:50], labels, 3, 0), features[50:])
    samples = features[:, 0]
    standardised = (samples - samples[:50].mean(axis=0)) / samples[:50].std(axis=0)
    reference = KernelRidge(0.15, kernel="rbf", gamma=0.4 / 20)
    reference.fit(standardised[:50], np.eye(3)[labels])
    np.testing.assert_allclose(actual, reference.predict(standardised[50:]), atol=0.005)
