"""Simulations: do the promised numbers of questions detect a gap about four times in five?"""

from math import log

import numpy as np
import pandas as pd
import pytest

from dynamictrf.evaluation.bootstrap import Estimate, Resampler, estimate
from dynamictrf.evaluation.power import detectable_gap, more_questions
from dynamictrf.gre import gre

TRIALS = 400


def accuracies(rng, accuracy, graphs, k):
    """A column a trial. With a + b = 1, two samples of a question have a correlation of a half."""
    ease = rng.beta(accuracy, 1 - accuracy, (graphs, TRIALS))
    return rng.binomial(k, ease) / k


def resampler(rng, graphs):
    return Resampler(pd.Series(range(graphs)), rng)


@pytest.mark.parametrize(("graphs", "k"), [([50] * 7, 1), ([30, 120], 3)])
def test_the_gap_that_the_estimate_names_is_detected_four_times_in_five(graphs, k):
    rng, gap = np.random.default_rng(1), detectable_gap(graphs, k)
    tasks = [
        resampler(rng, count).means(
            accuracies(rng, 0.7 + gap / 2, count, k) - accuracies(rng, 0.7 - gap / 2, count, k)
        )
        for count in graphs
    ]

    detected = np.mean([estimate(trial, graphs).low > 0 for trial in np.mean(tasks, axis=0)])

    print(f"gap {gap:.3f}: detected {detected:.1%}")
    assert 0.74 < detected < 0.88


def test_the_questions_that_a_tie_asks_for_detect_its_gap_four_times_in_five():
    rng = np.random.default_rng(2)

    def log_ratios(graphs):
        means = resampler(rng, graphs).means
        ours, theirs = (
            gre(
                means(accuracies(rng, accuracy, graphs, 2)),
                means(rng.gamma(4, 25, (graphs, TRIALS))),
                0.5,
            )
            for accuracy in (0.77, 0.7)
        )
        return [Estimate(*map(log, estimate(trial, [graphs]))) for trial in ours / theirs]

    first = log_ratios(80)
    more = int(np.median([more_questions(found, log(1.1), 80) for found in first]))

    detected = np.mean([found.low > 0 for found in log_ratios(80 + more)])
    print(f"{more} more: detected {detected:.1%}")
    assert np.mean([found.low > 0 for found in first]) < 0.3
    assert 0.74 < detected < 0.88


def test_tasks_with_no_interval_detect_nothing():
    assert detectable_gap([9] * 7, 3) is None
    assert detectable_gap([9, 40], 3) == detectable_gap([40], 3)
