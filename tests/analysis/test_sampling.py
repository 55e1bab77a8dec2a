"""The sampler, on posteriors that are known."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime

from bootvit_analysis.effects.likelihood import JITTER, Likelihood
from bootvit_analysis.effects.sampling import MIXED, Chains, r_hat


def drawn(energy, mode, curvature, length):
    chains = Chains(energy, np.array(mode, float), np.array(curvature, float), np.random.default_rng(0))
    chains.warm_up(20)
    return chains.draw(length)


def test_a_correlated_gaussian_from_a_poor_guess_at_its_shape():
    mean, covariance = np.array([3.0, -1.0]), np.array([[4.0, 1.6], [1.6, 1.0]])
    precision = np.linalg.inv(covariance)
    draws = drawn(lambda x: ((x - mean) @ precision @ (x - mean) / 2, precision @ (x - mean)), [0, 0], np.eye(2), 600)
    assert draws.mean((0, 1)) == pytest.approx(mean, abs=0.15)
    assert np.cov(draws.reshape(-1, 2).T) == pytest.approx(covariance, rel=0.12)
    assert r_hat(draws).max() < 1.02


def test_a_skewed_density():
    draws = drawn(lambda x: (np.exp(x[0]) - 2 * x[0], np.exp(x) - 2), [np.log(2)], [[2]], 600)
    shares = [0.05, 0.5, 0.95]
    assert np.quantile(draws, shares) == pytest.approx(stats.loggamma(2).ppf(shares), abs=0.12)


def test_chains_in_different_modes_are_caught():
    def energy(x):
        halves = -((x[0] - np.array([-12, 12])) ** 2) / 2
        return -special.logsumexp(halves), np.array([special.softmax(halves) @ (x[0] - np.array([-12, 12]))])

    chains = Chains(energy, np.zeros(1), np.eye(1), np.random.default_rng(0))
    assert r_hat(chains.draw(100))[0] > MIXED


def likelihood(settings, random):
    prior = (random.normal(-2, 1, 9), random.random((9, 3)))
    features, targets = random.normal(size=(settings, 10)), random.normal(size=settings)
    return Likelihood(features, targets, prior, 2.0, 7), features, targets


@pytest.mark.parametrize("settings", [4, 8, 40])
def test_the_energy_is_a_gaussians_and_its_gradient_is_right(settings):
    model, features, targets = likelihood(settings, np.random.default_rng(0))

    def reference(z):
        terms, seed, misfit = model.variances(z)
        covariance = features * terms @ features.T + (seed + misfit + JITTER) * np.eye(settings)
        repeats = stats.gamma(7 / 2, scale=2 * (seed + JITTER)).logpdf(2.0)
        return z @ z / 2 - stats.multivariate_normal(cov=covariance).logpdf(targets) - repeats

    z, zero = np.array([0.3, -0.2, 0.1, 0.8, 2.0]), np.zeros(5)
    assert model.energy(z)[0] - model.energy(zero)[0] == pytest.approx(reference(z) - reference(zero))
    assert model.energy(z)[1] == pytest.approx(approx_fprime(z, reference, 1e-7), abs=1e-3)


def test_the_surrogates_own_posterior_against_importance_sampling():
    random = np.random.default_rng(1)
    model, _, _ = likelihood(6, random)
    draws = drawn(model.energy, np.zeros(5), model.curvature(np.zeros(5)), 150).reshape(-1, 5)
    proposals = random.standard_normal((8000, 5))
    weights = special.softmax([z @ z / 2 - model.energy(z)[0] for z in proposals])
    mean = weights @ proposals
    assert draws.mean(0) == pytest.approx(mean, abs=0.15)
    assert draws.std(0) == pytest.approx(np.sqrt(weights @ (proposals - mean) ** 2), rel=0.15)
