"""The solver survives the rounding of its own Hessians."""

import numpy as np

from kblend.metrics.losses import Squared
from kblend.solver import Objective, Piece, Prior, Quadratic, minimise


def test_the_hessian_of_nearly_equal_float32_inputs_stays_definite():
    random = np.random.default_rng(0)
    inputs = (1 + 1e-4 * random.normal(size=(300, 8000, 1))).astype(np.float32)
    ones = np.ones((8000, 1), np.float32)
    hessian = Objective([Piece(inputs, ones, ones, 0 * ones)], Squared()).hessian(np.zeros(301))
    assert np.linalg.eigvalsh(hessian[:300, :300])[0] > 0


def test_an_indefinite_hessian_still_gives_a_step_downhill():
    objective, zero = Quadratic(np.array([[0.001, 3.0], [3.0, 0.001]]), np.array([1.0, 1.0]), 1), np.zeros(2)
    theta = minimise(objective, Prior(zero, np.zeros((2, 2))), zero)
    assert objective.value_and_gradient(theta)[0] < 0
