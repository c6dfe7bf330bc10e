"""The penalty at which some atoms code the crops to a target error or number of non-zeros."""

from dataclasses import replace
from functools import partial

import numpy as np

from striate.coding.driver import solve_all
from striate.coding.settings import Settings
from striate.coding.targets import solve_to_target
from striate.learning.crops import Crop
from striate.learning.feedback import pose_crop
from striate.runtime.defaults import MAX_ITER

_CROPS = 16
_TOL = 0.02


def penalty_for_target(atoms: np.ndarray, crops: list[Crop], settings: Settings) -> float:
    """One absolute penalty for all crops. A target of non-zeros is that of a whole signal."""
    crops, nonzeros = crops[:_CROPS], settings.target_nonzeros
    if nonzeros:
        nonzeros = max(1, round(nonzeros * sum(crop.share for crop in crops)))
    settings = replace(settings, target_nonzeros=nonzeros, tol=_TOL, max_iter=MAX_ITER)
    guess = max(float(np.abs(crop.detail).max()) for crop in crops) or 1.0
    parts = [pose_crop(crop, atoms.astype(np.float32), guess, settings) for crop in crops]
    solve = partial(solve_all, threads=1)
    return solve_to_target(parts, settings, solve, threads=1)[0][0].penalty
