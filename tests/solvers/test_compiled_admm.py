"""The compiled ADMM beside the general one, on each kind of grid that it takes."""

import numpy as np
import pytest

from striate import Dictionary, encode
from striate.coding.driver import pose_prepared
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.objective.problem import Coefficients
from striate.runtime.threads import Team
from striate.solvers.admm.compiled import CompiledAdmm
from striate.solvers.admm.costs import can_compile
from striate.solvers.admm.solver import Admm
from striate.solvers.backend import NUMPY
from striate.solvers.tuning import TUNING

SHAPES = [((300,), (9,)), ((24, 35), (6, 5)), ((40, 3), (4, 2)), ((7, 9, 12), (3, 4, 3))]


def posed(shape, sides, masked=False, weighted=False, **options):
    rng = np.random.default_rng(0)
    atoms, signal = rng.standard_normal((2, *sides)), rng.standard_normal(shape)
    mask = rng.random(shape) < 0.8 if masked else None
    weights = rng.uniform(1, 2, (2, *shape)) if weighted else None
    prepared = prepare(signal, Dictionary(atoms), mask)
    return pose_prepared(prepared, Settings(penalty=0.5, weights=weights, **options)).problem


def after(solver, steps):
    while solver.iterations < steps:
        solver.advance(steps)
    return solver.certify()[0].bounds, solver.snapshot(0)()


@pytest.mark.parametrize(("shape", "sides"), SHAPES)
@pytest.mark.parametrize(
    "options",
    [{}, {"boundary": "periodic"}, {"masked": True, "weighted": True, "nonnegative": True}],
)
def test_both_reach_the_same_code_and_bounds(shape, sides, options):
    problem = posed(shape, sides, **options)
    if not can_compile(problem):  # only a periodic plane or line joins up with itself
        assert problem.periodic
        assert len(shape) == 3 or min(shape) < 8
        return
    empty = Coefficients.empty(problem.dtype)
    bounds, code = after(CompiledAdmm(problem, empty, Team(), TUNING.admm), 600)
    expected, other = after(Admm([problem], [empty], NUMPY, Team(), TUNING.admm), 600)
    assert bounds.primal == pytest.approx(expected.primal, rel=1e-5)
    assert expected.primal * (1 - 1e-3) < bounds.dual < expected.primal * (1 + 1e-5)
    dense = np.zeros((2, 2 * problem.positions))
    dense[0, code.indices], dense[1, other.indices] = code.values, other.values
    np.testing.assert_allclose(*dense, atol=0.01)

    restarted = CompiledAdmm(problem, code, Team(), TUNING.admm)
    assert restarted.certify()[0].bounds.primal == pytest.approx(bounds.primal, rel=1e-5)


def test_deconvolution_goes_to_admm_and_gives_the_same_bits_on_any_threads(colour_photo):
    profile = np.exp(-0.5 * (np.arange(-10, 11) / 2) ** 2)
    blur, image = Dictionary(np.outer(profile, profile)[None]), colour_photo[:150, :200, 1]
    one, three = (encode(image, blur, penalty=0.05, tol=0.01, threads=n) for n in (1, 3))
    assert (one.certificate.solver, one.converged) == ("admm", True)
    np.testing.assert_array_equal(one.values, three.values)
