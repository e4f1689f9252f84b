"""The regression under the routers, on outcomes that once made it diverge."""

from pathlib import Path

import numpy as np

from dynamictrf.routers.regression import MAX_ROUNDS, SHARE, SPREAD, TaskData, regress


def test_inputs_that_separate_right_from_wrong_still_give_draws():
    """The file has a loopback model's outcomes: 60 questions, and 9 routes that mostly agree."""
    with np.load(Path(__file__).with_name("separated.npz")) as data:
        inputs, right, groups = data["inputs"], data["right"], data["groups"]
    fit = regress([TaskData(inputs, right, np.ones_like(right))], SHARE, groups, MAX_ROUNDS)
    draws = fit.of_task(0, SPREAD).tangent_draws(inputs, 50, np.random.default_rng(0))
    assert np.abs(draws.mean(axis=1) - right.mean(axis=0)).max() < 0.15
