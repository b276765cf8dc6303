"""Each estimator against a reference implementation."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

from skillwinnow.estimation.assignments import Experiment
from skillwinnow.estimation.combination import combine_likelihoods
from skillwinnow.estimation.designs.between_tasks import estimate_between_tasks
from skillwinnow.estimation.designs.randomized import estimate_offer_effects, estimate_randomized
from skillwinnow.estimation.designs.within_task import estimate_within_task
from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS
from skillwinnow.estimation.regression import RegressionProblem, fit_ridge
from skillwinnow.estimation.shrinkage import CellRole, fit_posterior
from skillwinnow.estimation.statistics import apply_benjamini_hochberg, sum_rows
from skillwinnow.estimation.substitution import estimate_substitution
from skillwinnow.estimation.tables import Cells, Likelihood, Observations

FLAT_PRIORS = replace(DEFAULT_PARAMETERS, effect_sd=100, call_count_sd=1e-9)
EFFECTS = np.array([0.1, -0.05, 0.0])
TASK_COUNT = 200


def create_observations(calls, task, outcome):
    run_count, skill_count = calls.shape
    cells = Cells(np.zeros(skill_count, int), np.arange(skill_count), 1, skill_count)
    zeros = np.zeros(run_count, int)
    matrix = sparse.csr_array(calls.astype(float))
    return Observations(cells, matrix, zeros, task, zeros, np.ones(run_count), outcome)


@pytest.fixture
def confounded():
    """Return calls, tasks and outcomes, where difficult tasks make more calls."""
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(TASK_COUNT), 8)
    difficulty = rng.random(TASK_COUNT)[task]
    calls = rng.random((len(task), len(EFFECTS))) < 0.2 + 0.4 * difficulty[:, None]
    return calls, task, 0.7 - 0.4 * difficulty + calls @ EFFECTS + rng.normal(0, 0.3, len(task))


def assert_matches(likelihood, reference, columns, error_tolerance):
    np.testing.assert_allclose(likelihood.mean, reference.params[columns], atol=1e-5)
    np.testing.assert_allclose(
        likelihood.precision**-0.5, reference.bse[columns], rtol=error_tolerance
    )


def test_within_task_matches_least_squares_with_task_dummies(confounded):
    calls, task, outcome = confounded
    fit = estimate_within_task(create_observations(*confounded), FLAT_PRIORS)
    reference = sm.OLS(outcome, np.column_stack([calls, np.eye(TASK_COUNT)[task]])).fit()
    assert_matches(fit.likelihood, reference, slice(3), error_tolerance=0.03)


def test_between_tasks_matches_least_squares_on_task_means(confounded):
    calls, _, outcome = confounded
    fit = estimate_between_tasks(create_observations(*confounded), FLAT_PRIORS)
    task_calls = calls.reshape(TASK_COUNT, 8, 3).mean(axis=1)
    reference = sm.OLS(
        outcome.reshape(TASK_COUNT, 8).mean(axis=1), sm.add_constant(task_calls)
    ).fit()
    assert_matches(fit.likelihood, reference, slice(1, None), error_tolerance=0.2)


def test_offer_effects_match_least_squares_with_stratum_dummies(confounded):
    offers, stratum, outcome = confounded
    likelihood = estimate_offer_effects(sparse.csr_array(1.0 * offers), stratum, outcome)
    reference = sm.OLS(outcome, np.column_stack([offers, np.eye(TASK_COUNT)[stratum]])).fit()
    assert_matches(likelihood, reference, slice(3), error_tolerance=0.01)


def test_call_effect_matches_wald_estimator_for_any_initial_effect():
    rng = np.random.default_rng(1)
    is_offered, is_difficult = rng.random((2, 4000)) < 0.5
    is_called = is_offered & is_difficult
    outcome = 1.0 * (rng.random(4000) < 0.8 - 0.5 * is_difficult + 0.2 * is_called)
    runs = create_observations(is_called[:, None], np.arange(4000), outcome)
    treatments = sparse.csr_array(1.0 * is_offered[:, None])
    experiment = Experiment(0, np.arange(4000), np.zeros(4000, int), [[0]], treatments)
    difference = outcome[is_offered].mean() - outcome[~is_offered].mean()
    for initial_effect in 0.0, -0.3:
        estimates = estimate_randomized(runs, [experiment], np.array([initial_effect]))
        assert estimates.offer.mean[0] == pytest.approx(difference)
        assert estimates.call.mean[0] == pytest.approx(difference / is_called[is_offered].mean())


def test_block_solver_matches_dense_bayesian_regression():
    rng = np.random.default_rng(2)
    block, context = np.array([0, 0, 1, 1, 1, 2, 2]), rng.integers(3, size=300)
    treatments = (rng.random((300, 7)) < 0.4) & (block == context[:, None])
    covariates, outcome, weight = rng.random((300, 2)), rng.random(300), rng.uniform(2, 6, 300)
    matrices = sparse.csr_array(1.0 * treatments), sparse.csr_array(covariates)
    problem = RegressionProblem(
        matrices[0], block, matrices[1], np.array([0.3, 0.1]), context, outcome, weight
    )

    design = np.column_stack([treatments, covariates, np.eye(3)[context]])
    prior_precision = np.diag([*[0.2**-2] * 7, 0.3**-2, 0.1**-2, 0, 0, 0])
    covariance = np.linalg.inv(design.T * weight @ design + prior_precision)
    expected_mean = (covariance @ design.T @ (weight * outcome))[:7]
    posterior = fit_ridge(problem, 0.2).likelihood.shrink(0.2)
    np.testing.assert_allclose(posterior.mean, expected_mean)
    np.testing.assert_allclose(1 / posterior.precision, covariance.diagonal()[:7])

    group = np.array([0, 0, 1, 2, 3, 0, 0], float)
    fit = fit_ridge(problem, 0.2, sparse.csr_array(group[:, None]))
    with_mean = covariance[:7, :7] @ group
    np.testing.assert_allclose(fit.level_variance, (group > 0) * with_mean**2 / (group @ with_mean))


def test_agreeing_designs_are_inverse_variance_weighted_and_a_contradiction_is_discounted():
    trusted = Likelihood(np.array([0.1, 0.1]), np.full(2, 400.0))
    other = Likelihood(np.array([0.14, -0.5]), np.full(2, 1200.0))
    combined = combine_likelihoods(trusted, other, max_discrepancy=2)
    assert (combined.mean[0], combined.precision[0]) == pytest.approx((0.13, 1600))
    assert combined.mean[1] == pytest.approx(0.1, abs=0.01)


def test_posterior_approaches_bayes_rule_under_the_true_prior():
    rng = np.random.default_rng(3)
    support, prior = np.array([-0.2, 0, 0.3]), np.array([0.2, 0.6, 0.2])
    estimates = rng.choice(support, 3000, p=prior) + rng.normal(0, 0.1, 3000)
    posterior = fit_posterior(
        Likelihood(estimates, np.full(3000, 100.0)),
        scale=np.ones(3000),
        skill=np.arange(3000),
        role=np.full(3000, CellRole.PRIMARY),
        skill_class=np.zeros(3000, int),
        parameters=DEFAULT_PARAMETERS,
    )
    reference = prior * stats.norm.pdf(estimates[:, None], support, 0.1)
    reference /= reference.sum(axis=1, keepdims=True)
    assert np.abs(posterior.mean - reference @ support).mean() < 0.015
    probability, _ = posterior.compare(np.ones(3000), np.full(3000, 0.15))
    assert np.abs(probability - reference[:, :2].sum(axis=1)).mean() < 0.03


def test_selectivity_matches_correlation_between_paired_runs():
    rng = np.random.default_rng(4)
    task = np.repeat(np.arange(2000), 2)
    calls = rng.random((4000, 1)) < rng.beta(1, 2, 2000)[task, None]
    runs = create_observations(calls, task, np.zeros(4000))
    substitution = estimate_substitution(runs, task, np.array([False]), DEFAULT_PARAMETERS)
    expected = np.corrcoef(calls[::2, 0], calls[1::2, 0])[0, 1]
    assert substitution.selectivity[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_benjamini_hochberg_matches_statsmodels(seed):
    z_scores = np.random.default_rng(seed).normal(np.repeat([0, 3], [80, 20]))
    expected = multipletests(stats.norm.sf(z_scores), 0.05, "fdr_bh")[0]
    np.testing.assert_array_equal(apply_benjamini_hochberg(z_scores, 0.05), expected)


@pytest.mark.parametrize("group_count", [3, 3000])
def test_sum_rows_matches_dense_sum_for_few_and_many_groups(group_count):
    rng = np.random.default_rng(5)
    matrix, group = rng.integers(3, size=(200, 4)), rng.integers(-1, group_count, size=200)
    expected = (np.arange(group_count)[:, None] == group) @ matrix
    np.testing.assert_array_equal(
        sum_rows(sparse.csr_array(matrix), group, group_count).toarray(), expected
    )
