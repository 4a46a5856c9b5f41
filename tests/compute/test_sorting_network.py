import numpy as np
import pytest

from ctlog.compute.sorting_network import build_sorting_network


@pytest.mark.parametrize("element_count", [1, 2, 3, 8, 12, 13])
def test_build_sorting_network_sorts_all_binary_inputs(element_count):
    # By the zero-one principle, such a network sorts every input.
    values = np.arange(2**element_count) >> np.arange(element_count)[:, None] & 1
    expected = np.sort(values, axis=0)
    for pair in map(list, build_sorting_network(element_count)):
        values[pair] = np.sort(values[pair], axis=0)
    np.testing.assert_array_equal(values, expected)
