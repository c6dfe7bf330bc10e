import numba
import numpy as np
import pytest

from striate.operators.kernels.compiler import subroutine
from striate.operators.kernels.crew import claim, claimed, run_together
from striate.runtime.threads import Team


@subroutine
def smooth(crew, rows):
    for row in range(1, len(rows)):
        while claim(crew, rows.shape[1]):
            for n in range(*claimed(crew)):
                rows[row, n] += (rows[row - 1, n - 1] + rows[row - 1, -1 - n]) % 1001


@numba.njit(nogil=True)
def smooth_unless_negative(crew, rows):
    while claim(crew, len(rows)):
        if rows[claimed(crew)[0], 0] < 0:
            raise ValueError("negative")
    smooth(crew, rows)


@pytest.mark.parametrize("threads", [2, 7])
def test_each_item_is_done_once_and_after_the_phase_before(threads):
    alone, together = np.zeros((2, 300, 100), np.int64)
    alone[0] = together[0] = np.arange(100)
    run_together(Team(), 1.0, smooth_unless_negative, alone)
    with Team(threads) as team:
        run_together(team, 1.0, smooth_unless_negative, together)
    assert alone[-1].any()
    np.testing.assert_array_equal(together, alone)


def test_an_error_in_one_thread_does_not_leave_the_others_waiting():
    rows = np.zeros((300, 100), np.int64)
    rows[0, 0] = -1
    with Team(3) as team, pytest.raises(ValueError, match="negative"):
        run_together(team, 1.0, smooth_unless_negative, rows)
