"""The estimators of `striate.lista` on the paper's synthetic problem.

python benchmarks/lista.py [speed] [without_coefficients] [large] [large_without_coefficients]
"""

import sys
import time
from functools import partial

import numpy as np
import torch

from striate.lista import (
    BayesianLista,
    Lista,
    PosteriorLista,
    calibration_error,
    make_problem,
    relative_error,
    slab_coverage,
)
from striate.lista.probabilistic_backprop import Gamma, Likelihood, Weights, log_normaliser, update


def median_seconds(run, repeats):
    run()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return np.median(times)


def gradient_by_autograd(weights, likelihood):
    leaves = Weights(*(part.detach().requires_grad_() for part in weights))
    torch.autograd.grad(log_normaliser(leaves, likelihood), leaves)


def without_coefficients():
    """Fit on 1,000 samples, with and without their coefficients, and score on 1,000 others."""
    for smallest, seed in ((0.1, 1), (0.1, 2), (0.1, 3), (0.0, 1)):
        design, observations, truth = make_problem(2000, smallest=smallest, random_state=seed)
        for name, known in (("with", truth[:1000]), ("without", None)):
            start = time.perf_counter()
            model = PosteriorLista(design, 20, random_state=0).fit(observations[:1000], known)
            seconds = time.perf_counter() - start
            belief = model.predict_distribution(observations[1000:])
            print(
                f"smallest {smallest}, seed {seed}, {name} coefficients: "
                f"error {relative_error(truth[1000:], belief.mean):.3f}, calibration error "
                f"{calibration_error(truth[1000:], belief):.3f}, fit in {seconds:.1f} s",
                flush=True,
            )


def fit_large(observations_each, density, has_coefficients):
    design, observations, truth = make_problem(
        1100, observations_each, 5000, density=density, random_state=0
    )
    known = truth[:1000] if has_coefficients else None
    start = time.process_time()
    model = PosteriorLista(design, random_state=0).fit(observations[:1000], known)
    fitted = time.process_time()
    belief = model.predict_distribution(observations[1000:])
    print(
        f"K = {observations_each}, D = 5,000: fit 1,000 in {fitted - start:.0f} s and predict 100 "
        f"in {time.process_time() - fitted:.1f} s of processor time; "
        f"error {relative_error(truth[1000:], belief.mean):.4f}, "
        f"calibration error {calibration_error(truth[1000:], belief):.4f}, "
        f"90% slab coverage {slab_coverage(truth[1000:], belief):.3f}",
        flush=True,
    )


def large():
    """The paper's problem at fifty times the size, and a sparser one with fewer observations."""
    fit_large(2500, 0.2, has_coefficients=True)
    fit_large(1000, 0.05, has_coefficients=True)


def large_without_coefficients():
    fit_large(1000, 0.05, has_coefficients=False)


def speed():
    design, observations, coefficients = make_problem(1000, random_state=0)
    print(f"K = 50, D = 100, 1,000 pairs, {torch.get_num_threads()} torch thread(s)")

    model = BayesianLista(design, 4, settings="published", epochs=10, random_state=0).fit(
        observations, coefficients
    )
    weights = Weights(torch.tensor(model.weight_mean_), torch.tensor(model.weight_variance_))
    for name, step, pairs in (
        ("autograd", gradient_by_autograd, 1),
        ("update", update, 1),
        ("update", update, 100),
    ):
        likelihood = Likelihood(
            torch.tensor(observations[:pairs]),
            torch.tensor(coefficients[:pairs]),
            threshold=0.1,
            depth=4,
            noise_precision=Gamma(6.0, 6.0),
        )
        milliseconds = 1e3 * median_seconds(partial(step, weights, likelihood), 100) / pairs
        print(f"{name}, depth 4, batch of {pairs}: {milliseconds:.3f} ms a sample")

    for estimator in (PosteriorLista, BayesianLista, Lista):
        model = estimator(design, 20, random_state=0)
        fit = median_seconds(partial(model.fit, observations, coefficients), 3)
        predict = median_seconds(partial(model.predict, observations), 5)
        print(f"{estimator.__name__}, depth 20: fit {fit:.1f} s, predict {predict * 1e3:.0f} ms")


if __name__ == "__main__":
    for part in (speed, without_coefficients, large, large_without_coefficients):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
