import pytest

from ctlog.training.synthetic_data import simulate_example_set


@pytest.fixture(scope="session")
def examples():
    return simulate_example_set(seed=1, log_count=6, model_format=2, max_diameter_px=160)
