"""The solvers on ill-conditioned problems beyond the lasso."""

import numpy as np
import pytest
import scipy.ndimage
from general_reference import GeneralCase
from hard_problems import hard_problem

import striate
from striate.coding.driver import pose_prepared
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.solvers.general.step import Entries, ProximalStep, Sigmas, Unknowns
from striate.solvers.safeguard.sparse_newton import SparseNewton

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("seed", [*range(8), 29, 48])
def test_hard_problems_converge_within_the_default_budget(seed):
    assert striate.encode(**hard_problem(seed, with_options=True), threads=1).converged


def test_points_under_a_wide_blur_take_few_steps():
    """Their atoms are so alike that too large a sigma once kept the code swinging to zero."""
    psf = scipy.ndimage.gaussian_filter(np.pad([[1.0]], 9), 2.5)
    points = (RNG.random((64, 64)) < 0.01) * RNG.uniform(1, 3, (64, 64))
    signal = scipy.ndimage.convolve(points, psf, mode="constant")
    options = {"operator": striate.Blur(psf), "nonnegative": True, "penalty": 1e-3}
    code = striate.encode(signal, striate.Dictionary([[[1.0]]]), **options)
    assert code.certificate.solver == "working-set"
    assert code.certificate.iterations < 900


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
@pytest.mark.parametrize(("groups", "layers"), [(None, 0), ([0, 1, 0, 1], 0), ("channels", 2)])
def test_the_sparse_newton_step_inverts_the_duals_curvature(groups, layers, boundary):
    rng = np.random.default_rng(1)
    case = GeneralCase.draw((5, 6), (3, 2), layers=layers)
    options = {"ridge": 0.2, "huber": 0.5, "background": 2.0, "nonnegative": bool(layers)}
    blur = striate.Blur(rng.random((2, 3)), (1, 2))
    settings = Settings(
        penalty=0.3,
        tol=1e-9,
        groups=groups,
        boundary=boundary,
        operator=blur,
        **options,
        **case.options,
    )
    mask, weights = rng.random((5, 6)) > 0.2, rng.uniform(0.5, 2, (5, 6))
    prepared = prepare(case.signal, case.dictionary, mask, None, settings, weights)
    problem = pose_prepared(prepared, settings).problem
    operator, sigmas = problem.grouped_operator(), Sigmas(3.0, 2.0, 5.0)
    support, _ = operator.convolution.locate(np.arange(4 * problem.positions))
    entries, dual = Entries.of(problem, operator, support), problem.data.signal
    anchor = Unknowns(
        0 * entries.analyse(problem.back_project(dual)), 0 * dual, problem.empty_background
    )
    here = ProximalStep(problem, entries, anchor, dual, sigmas)
    move = problem.data.apply_mask(1e-7 * rng.standard_normal(dual.shape))
    fall = here.gradient - ProximalStep(problem, entries, anchor, dual + move, sigmas).gradient

    newton = SparseNewton(problem)
    newton.fit(entries, here.proposal, sigmas)
    assert 0 < np.count_nonzero(here.proposal.code) < here.proposal.code.size
    np.testing.assert_allclose(newton(fall, np.empty_like(fall)), move, atol=1e-11)


def test_the_code_does_not_depend_on_the_threads(colour_photo):
    options = {"groups": "channels", "channel_axis": -1, "huber": 0.05, "background": 5, "tol": 0.1}
    one, three = (
        striate.encode(colour_photo[60:156, 150:290], "natural", threads=threads, **options)
        for threads in (1, 3)
    )
    np.testing.assert_array_equal(one.values, three.values)
