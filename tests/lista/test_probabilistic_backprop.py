import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from striate.lista import make_problem
from striate.lista.hidden_layer import hidden_layer
from striate.lista.moments import Moments, soft_threshold_moments
from striate.lista.network import ista_start
from striate.lista.prior_refinement import initial_sites, refine_prior
from striate.lista.probabilistic_backprop import (
    Gamma,
    Likelihood,
    Weights,
    differentiate,
    last_layer,
    log_normaliser,
    update,
)


def setting(depth, variance, pairs=5):
    design, observations, coefficients = make_problem(pairs, 6, 10, random_state=0)
    mean = ista_start(design, 0.1).stacked()
    variances = variance * np.random.default_rng(0).uniform(0.5, 1.5, mean.shape)
    likelihood = Likelihood(
        torch.tensor(observations),
        torch.tensor(coefficients),
        threshold=0.1,
        depth=depth,
        noise_precision=Gamma(shape=6.0, rate=3.0),
    )
    return Weights(torch.tensor(mean), torch.tensor(variances)), likelihood


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_a_hidden_layer_has_the_moments_of_the_spike_and_slab(dtype, tolerance):
    means = torch.tensor([-30, -0.2, -0.1, 0, 0.03, 0.1, 0.1001, 2], dtype=dtype)
    mean, variance = torch.cartesian_prod(means, torch.logspace(-10, 6, 9, dtype=dtype)).T
    threshold = means[5].item()
    layer = hidden_layer(Moments(mean, variance), threshold)
    exact = soft_threshold_moments(mean.double(), variance.double(), threshold)
    size = mean.abs() + variance.sqrt()
    assert_allclose(layer.output.mean / size, exact.mean / size, atol=tolerance)
    assert_allclose(layer.output.variance / variance, exact.variance / variance, atol=tolerance)
    assert_allclose(layer.slab, exact.slab, atol=tolerance)


def test_normaliser_is_the_posters():
    weights, likelihood = setting(3, 0.2)
    output, target = (
        last_layer(weights, likelihood.observations, 0.1, 3).output.numpy(),
        likelihood.targets.numpy(),
    )
    spike = output.spike * stats.t.pdf(target, df=12, scale=np.sqrt(3 / 6))
    slab = output.slab * stats.norm.pdf(
        target, output.slab_mean, np.sqrt(output.slab_variance + 3 / 5)
    )
    assert log_normaliser(weights, likelihood).item() == pytest.approx(np.log(spike + slab).sum())


@pytest.mark.parametrize("depth", [1, 2, 6])
@pytest.mark.parametrize(
    ("variance", "tolerance"), [(0.2, 1e-10), (1e-3, 1e-4)], ids=["double", "single"]
)
def test_derivatives_match_autograd_pair_by_pair(depth, variance, tolerance):
    weights, likelihood = setting(depth, variance)
    leaves = Weights(*(part.clone().requires_grad_() for part in weights))
    slope = curvature = 0
    for observation, target in zip(likelihood.observations, likelihood.targets, strict=True):
        total = log_normaliser(
            leaves, likelihood._replace(observations=observation[None], targets=target[None])
        )
        by_mean, by_variance = torch.autograd.grad(total, leaves)
        slope, curvature = slope + by_mean, curvature + by_mean**2 - 2 * by_variance
    derivatives = differentiate(weights, likelihood)
    assert slope.abs().max() > 0.1
    assert_allclose(derivatives.slope, slope, atol=tolerance * slope.abs().max().item())
    assert_allclose(derivatives.curvature, curvature, atol=tolerance * curvature.abs().max().item())


def test_update_is_exact_for_a_linear_gaussian_model():
    """Far above the threshold, one layer with one weight is Bayesian linear regression."""
    weights = Weights(torch.tensor([[5.0, 0.0]]).double(), torch.tensor([[0.01, 0.01]]).double())
    likelihood = Likelihood(
        torch.tensor([[2.0]]).double(),
        torch.tensor([[10.4]]).double(),
        threshold=0.1,
        depth=1,
        noise_precision=Gamma(6.0, 6.0),
    )
    posterior, _ = update(weights, likelihood)
    variance = 1 / (1 / 0.01 + 2**2 / 1.2)
    assert_allclose(posterior.variance, [[variance, 0.01]], rtol=1e-6)
    assert_allclose(posterior.mean, [[variance * (5 / 0.01 + 2 * 10.5 / 1.2), 0]], rtol=1e-6)


def test_an_overshooting_update_is_shortened():
    weights, likelihood = setting(8, 1e-3, pairs=50)
    likelihood = likelihood._replace(
        observations=likelihood.observations.tile(200, 1), targets=likelihood.targets.tile(200, 1)
    )
    posterior, derivatives = update(weights, likelihood)
    assert log_normaliser(posterior, likelihood) > derivatives.log_normaliser
    assert ((posterior.mean - weights.mean).abs() <= 3 * weights.variance.sqrt()).all()
    assert (posterior.variance > 0).all()


def test_prior_refinement_finds_the_posterior_of_the_precision():
    """Each weight is seen once through Gaussian noise, so the posterior is a 1-D integral."""
    noise = 0.02
    seen = np.random.default_rng(0).normal(0, np.sqrt(0.1 + noise), (20, 30))
    sites, gamma = initial_sites(np.full(seen.shape, 1.2)), np.array([6.0, 6.0])
    variance = np.full(seen.shape, 1 / (1 / 1.2 + 1 / noise))
    offset = variance * seen / noise
    for _ in range(5):
        refine_prior(offset, variance, sites, gamma)

    grid = np.linspace(3, 15, 400)
    log_density = stats.gamma.logpdf(grid, 6, scale=1 / 6) + stats.norm.logpdf(
        seen[..., None], 0, np.sqrt(noise + 1 / grid)
    ).sum((0, 1))
    density = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=density)
    assert gamma[0] / gamma[1] == pytest.approx(mean, rel=0.01)
    assert np.sqrt(gamma[0]) / gamma[1] == pytest.approx(
        np.sqrt(np.average((grid - mean) ** 2, weights=density)), rel=0.1
    )
    assert_allclose(offset, seen / (1 + noise * mean), rtol=0.01)
