"""A scan of a few tiles proves a bound only for the dual that they were found in."""

import math

import pytest

from striate import Dictionary
from striate.coding.driver import pose_prepared
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.objective.problem import Coefficients
from striate.runtime.threads import Team
from striate.solvers.tuning import TUNING
from striate.solvers.working_set.scanner import Scanner
from striate.solvers.working_set.solver import WorkingSet
from striate.solvers.working_set.state import Phase

TOL = 0.002


@pytest.fixture
def problem(colour_photo):
    prepared = prepare(colour_photo[100:228, 200:328, 1], Dictionary.load("natural"))
    return pose_prepared(prepared, Settings(tol=TOL)).problem


def test_an_outlook_proves_its_own_duals_bound_after_another_was_scouted(problem):
    operator = problem.operator()
    scanner = Scanner(problem, operator, TOL, TUNING.working_set)
    first, second = problem.data.signal.copy(), problem.data.signal.copy()
    first[..., 10, 10] += 5
    second[..., 110, 110] += 10
    outlook = scanner.scout(first, math.inf, math.inf)[1]
    other = scanner.scout(second, math.inf, math.inf)[1]
    assert not set(outlook.doubtful_tiles) & set(other.doubtful_tiles)
    scanner.sharpen(outlook)
    proved = problem.data.dual_value(first, problem.largest_score(operator, first))
    assert scanner.lower_bound == pytest.approx(proved, rel=1e-4)


def test_a_round_without_a_scan_rescans_no_earlier_tiles(problem, monkeypatch):
    """Polishing moves the dual, and may skip the scan that would find its largest score anew."""
    start = Coefficients.empty(problem.dtype)
    solver = WorkingSet(problem, start, problem.stopping_rule(TOL), Team(), TUNING.working_set)
    for _ in range(3):
        solver.advance(budget=100)
    bound = solver.certify()[0].bounds.dual
    # A refit is expected to close the gap, which it cannot so early.
    solver.state.phase, solver.state.refit_hope = Phase.POLISHING, 1e9

    scan, scanned_tiles = Scanner._scan, []

    def recorded_scan(self, table, dual, selection, tiles=None):
        scanned_tiles.append(tiles)
        return scan(self, table, dual, selection, tiles)

    monkeypatch.setattr(Scanner, "_scan", recorded_scan)
    # Any outlook that is left over would now pass for enough.
    monkeypatch.setattr(
        type(problem.stopping_rule(TOL)),
        "is_met_by",
        lambda _, objective, lower_bound: objective < 0 or 0 < lower_bound != bound,
    )
    solver.advance(budget=100)
    assert scanned_tiles == []
    assert solver.certify()[0].bounds.dual == bound
