import numpy as np
import pytest

from benchmarks.verify import verify_bernoulli_agent
from skillwinnow.trials.confidence_sequence import compute_lower_bound, is_mean_above


def differences(rng, change, size):
    return (rng.random(size) < 0.5 + change) * 1.0 - (rng.random(size) < 0.5)


def test_sequential_test_controls_type_i_error():
    rng = np.random.default_rng(1)
    wrong = [is_mean_above(differences(rng, -0.1, 1000), -0.1) for _ in range(600)]
    right = [is_mean_above(differences(rng, 0.0, 1000), -0.1) for _ in range(100)]
    assert np.mean(wrong) <= 0.05
    assert np.mean(right) >= 0.9


def test_intervals_cover_true_mean_and_are_narrow():
    rng = np.random.default_rng(2)
    samples = [differences(rng, 0.2, 300) for _ in range(60)]
    intervals = np.array(
        [(compute_lower_bound(skill), -compute_lower_bound(-skill)) for skill in samples]
    )
    assert np.mean((intervals[:, 0] <= 0.2) & (intervals[:, 1] >= 0.2)) >= 0.9
    assert np.mean(np.diff(intervals)) < 0.25


@pytest.mark.parametrize(
    "truth",
    [
        {"common": -0.04},
        {"common": 0.2, "timeout_rate": 0.3},
        {"common": 0.2, "rare": -0.15},
        {"common": 0.2, "rare": 0.2, "step_ratio": 1.15},
        {"common": 0.2, "rare": 0.2, "runaway_rate": 0.02},
    ],
)
def test_plan_beyond_margin_rarely_passes(truth):
    verdicts = [verify_bernoulli_agent(seed, 2400, **truth).verdict for seed in range(10)]
    assert verdicts.count("pass") <= 1


def test_beneficial_plan_passes():
    verdicts = [
        verify_bernoulli_agent(seed, 2400, common=0.2, rare=0.2).verdict for seed in range(10)
    ]
    assert verdicts.count("pass") >= 9
