"""Coding to an error or a number of non-zeros, in place of a penalty."""

import numpy as np
import pytest
from reference import Case

import striate

CASE = Case.random((40, 44), (5, 5), count=6)
WEIGHTS = np.random.default_rng(1).uniform(0.5, 4, (40, 44))
OPTIONS = {
    "lasso": {},
    "admm": {"solver": "admm"},
    "masked": {"mask": WEIGHTS > 1, "nonnegative": True},
    "mixed": {"groups": "pairs", "ridge": 0.05, "background": 20, "sample_weights": WEIGHTS},
}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("error", [0.15, 0.7])
def test_the_error_is_met_by_the_certified_code_of_a_penalty(name, error):
    options = OPTIONS[name]
    code = CASE.encode(penalty=None, target_error=error, **options)
    squares = options.get("sample_weights", 1) * (CASE.signal - code.reconstruct()) ** 2
    assert 0.99 * error <= np.sqrt(squares.mean(where=options.get("mask", True))) <= error
    assert code.converged
    direct = CASE.encode(penalty=code.penalty, **options)
    assert code.objective == pytest.approx(direct.objective, rel=0.002)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("count", [6, 500])
def test_the_count_of_nonzeros_is_met(name, count):
    code = CASE.encode(penalty=None, target_nonzeros=count, **OPTIONS[name])
    assert 0.98 * count <= code.nnz <= count
    assert code.converged


def test_channels_share_one_penalty_and_one_target():
    signal = np.stack([CASE.signal, 0.5 * CASE.signal[::-1]])
    code = striate.encode(signal, CASE.dictionary, channel_axis=0, target_nonzeros=300)
    loud, quiet = np.bincount(code.coordinates[1], minlength=2)
    assert 294 <= loud + quiet <= 300
    assert loud > 5 * quiet


def test_a_count_that_no_code_has_gives_the_nearest_below():
    assert CASE.encode(penalty=None, target_nonzeros=7, groups="pairs").nnz == 6


def test_an_error_that_the_zero_code_meets_gives_that():
    with pytest.warns(striate.EmptyCodeWarning):
        assert CASE.encode(penalty=None, target_error=2).converged
    assert striate.encode(np.zeros(9), striate.Dictionary([[1]]), target_nonzeros=3).nnz == 0


def test_an_error_that_no_code_reaches_is_refused():
    with pytest.raises(striate.InputError, match=r"out of reach.*the error is 0.7"):
        striate.encode([1, -1] * 9, striate.Dictionary([[1]]), target_error=0.1, nonnegative=True)


def test_a_budget_that_runs_out_gives_a_warning():
    with pytest.warns(striate.ConvergenceWarning):
        code = CASE.encode(penalty=None, target_error=0.2, max_iter=20)
    assert (code.converged, code.certificate.iterations) == (False, 20)
