"""ADMM's step size. The *natural* rho is the threshold over the mean non-zero."""

import math
from typing import TypeVar

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.solvers.tuning import AdmmTuning

Rho = TypeVar("Rho", float, np.ndarray)  # of one problem, or of a batch

_MIN_MAGNITUDE = 1e-6


def power_share(problem: Problem, tuning: AdmmTuning) -> float:
    """What rho and the fill's power are multiplied by, for a dictionary of this size."""
    share = math.sqrt(len(problem.atoms) / tuning.full_dictionary)
    return min(max(share, tuning.min_power_share), 1)


def first_rho(problem: Problem, start: Coefficients, tuning: AdmmTuning) -> float:
    """From the start's mean non-zero, or from a guess at it."""
    if len(start.indices):
        magnitude = np.abs(start.values).mean()
    else:
        magnitude = tuning.cold_magnitude * problem.empty_residual.std()
    natural_rho = problem.penalty.typical_threshold / max(float(magnitude), _MIN_MAGNITUDE)
    return power_share(problem, tuning) * tuning.early_rho * natural_rho


def next_rho(problem: Problem, rho: Rho, natural_rho: Rho, steps: int, tuning: AdmmTuning) -> Rho:
    """The adaptation dies down, since ADMM is only sure to converge once rho is fixed."""
    youth = 1 / (1 + (steps / tuning.settling_steps) ** 2)
    factor = tuning.late_rho + youth * (tuning.early_rho - tuning.late_rho)
    wanted = factor * power_share(problem, tuning) * natural_rho
    return rho * (wanted / rho) ** (youth / 2)
