"""scikit-learn's `random_state`, as a seed for our own generators."""

import numbers
from typing import Any

import numpy as np

from striate.errors import InputError


def check_seed(random_state: Any) -> None:
    """Refuse what is not a seed, a `RandomState` or None."""
    is_seed = isinstance(random_state, numbers.Integral) and 0 <= int(random_state) < 2**32
    if not (is_seed or random_state is None or isinstance(random_state, np.random.RandomState)):
        raise InputError(
            "the 'random_state' parameter must be a whole number from 0 to 2**32 - 1, "
            f"a RandomState or None, got {random_state!r}"
        )


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """A seed from scikit-learn's `random_state`. None leaves NumPy's global generator alone."""
    if not isinstance(random_state, np.random.RandomState):
        random_state = np.random.RandomState(random_state)
    return int(random_state.randint(2**31 - 1))
