"""What the loop relies on in every solver."""

import gc
import tracemalloc

import numpy as np
import pytest
from reference import Case

from striate import Blur
from striate.coding.driver import pose_prepared
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.objective.problem import Coefficients
from striate.runtime.threads import Team
from striate.solvers.admm.costs import admm_bytes
from striate.solvers.admm.solver import Admm
from striate.solvers.backend import NUMPY
from striate.solvers.safeguard.newton import NewtonPreconditioner
from striate.solvers.safeguard.solver import ProximalPoint
from striate.solvers.tuning import TUNING
from striate.solvers.working_set.solver import WorkingSet

SOLVERS = {
    "working-set": lambda problem, start: WorkingSet(
        problem, start, problem.stopping_rule(1e-6), Team(), TUNING.working_set
    ),
    "admm": lambda problem, start: Admm([problem], [start], NUMPY, Team(), TUNING.admm),
    "safeguard": lambda problem, start: ProximalPoint(problem, start, Team(), TUNING.safeguard),
}


def problem_of(case, tol=1e-6):
    options = dict(case.options)
    prepared = prepare(case.signal, case.dictionary, options.pop("mask", None))
    return pose_prepared(prepared, Settings(penalty=case.penalty, tol=tol, **options)).problem


@pytest.mark.parametrize("name", SOLVERS)
def test_only_advancing_changes_a_solver_or_its_snapshots(name):
    problem = problem_of(Case.random((20, 23), (5, 4)))
    watched, alone = (SOLVERS[name](problem, Coefficients.empty(problem.dtype)) for _ in range(2))
    taken = []
    for _ in range(4):
        assert watched.certify() == watched.certify()
        taken.append((watched.snapshot(0), watched.snapshot(0)()))
        for solver in (watched, alone):
            solver.advance(budget=5)
    assert 4 <= watched.iterations <= 20
    assert watched.certify() == alone.certify()
    for snapshot, then in taken:
        np.testing.assert_equal(snapshot(), then)


@pytest.mark.parametrize("solver", ["working-set", "admm"])
@pytest.mark.parametrize(
    "options", [{}, {"background": 5, "huber": 0.5, "operator": Blur(np.ones((2, 2)))}]
)
def test_a_solve_leaves_no_cycles_for_its_arrays_to_wait_in(solver, options):
    """The command line seldom collects garbage, and a folder's solves would pile up."""
    case = Case.random((20, 23), (5, 4), solver=solver, tol=0.1, **options)
    case.encode()  # kernels load
    while gc.collect():  # what earlier tests left may take several passes
        pass
    gc.disable()
    try:
        case.encode()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        held = [type(each) for each in gc.garbage + gc.get_referents(*gc.garbage)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
    assert not [kind for kind in held if kind is np.ndarray or "striate" in kind.__module__]


@pytest.mark.parametrize("has_stalled", [False, True])
def test_a_working_set_that_has_stalled_only_grows(has_stalled):
    problem = problem_of(Case.random((40, 43), (5, 4)))
    solver = SOLVERS["working-set"](problem, Coefficients.empty(problem.dtype))
    solver.state.pace.steps_per_anchor *= 1 + has_stalled
    sets = []
    for _ in range(3):
        solver.advance(budget=100)
        sets.append(set(problem.operator().index(solver.state.iterate.support)))
    assert (sets[0] <= sets[1] <= sets[2]) == has_stalled


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
@pytest.mark.parametrize(
    ("shape", "atom_shape"),
    [((31,), (4,)), ((6, 15), (3, 2)), ((9, 3, 4), (2, 3, 2)), ((3, 4), (7, 6))],
)
def test_newtons_preconditioner_is_the_exact_inverse(shape, atom_shape, boundary):
    rng = np.random.default_rng(0)
    mask = rng.random(shape) > 0.2
    problem = problem_of(Case.random(shape, atom_shape, channels=2, boundary=boundary, mask=mask))
    operator, data = problem.operator(), problem.data
    in_use, _ = operator.locate(np.flatnonzero(rng.random(3 * problem.positions) < 0.3))
    newton = NewtonPreconditioner(problem, operator)
    newton.fit(in_use, sigma=50)
    gram_product = operator.synthesise(in_use, operator.analyse(in_use, data.signal))
    product = data.signal + 50 * data.apply_mask(gram_product)
    np.testing.assert_allclose(newton(product, np.empty_like(product)), data.signal, atol=1e-10)


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
@pytest.mark.parametrize(("count", "channels"), [(1, 0), (24, 0), (2, 3), (24, 3), (2, 8)])
def test_admm_takes_the_memory_that_it_says(count, channels, boundary):
    case = Case.random((300, 300), (9, 9), count, channels, boundary=boundary)
    problem = problem_of(case, tol=0.01)
    tracemalloc.start()
    SOLVERS["admm"](problem, Coefficients.empty(problem.dtype)).advance(2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.75 * admm_bytes(problem) < peak <= admm_bytes(problem)
