"""One round of steps on a fixed working set."""

from typing import NamedTuple

import numpy as np

from striate.objective.problem import Problem
from striate.operators.convolution import Convolution, Support
from striate.operators.kernels import descent
from striate.operators.kernels.crew import MAX_BLOCKS
from striate.operators.kernels.dense import blend
from striate.operators.kernels.entries import SUMS, Entries, Proximal
from striate.solvers.pacing import Pace, Totals
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.preconditioner import Preconditioner
from striate.solvers.working_set.state import Iterate


class Round(NamedTuple):
    """What a round leaves."""

    iterate: Iterate
    totals: Totals
    step_length: float  # the new running mean


def descend(
    problem: Problem,
    operator: Convolution,
    entries: Entries,
    dual: np.ndarray,
    *,
    steps: int,
    pace: Pace,
    preconditioner: Preconditioner,
    whitens: bool,
    tuning: WorkingSetTuning,
) -> Round:
    """Take conjugate-gradient steps on `dual`, and move the anchor every few.

    `entries` and `dual` are updated in place. The preconditioner serves only if it `whitens`.
    """
    support, data = Support(entries.starts, entries.keys), problem.data
    number, flat = dual.dtype.type, (len(dual), problem.positions)
    scratch = np.zeros((4, *flat), dual.dtype)
    signals = descent.Signals(
        signal=data.signal.reshape(flat),
        mask=np.empty((0, 0), bool) if data.mask is None else _as_kernels_take(data.mask, dual),
        dual=dual.reshape(flat),
        direction=scratch[0],
        scaled=scratch[1],
        gradients=scratch[2:],
    )
    shared = descent.Shared(
        windows=operator.new_windows(),
        tile_sums=np.zeros((operator.tiles, SUMS)),
        block_sums=np.zeros((MAX_BLOCKS, 2)),
        numbers=np.zeros(descent.NUMBERS),
    )
    shared.numbers[descent.MEAN_LENGTH] = pace.step_length
    schedule = descent.Schedule(
        steps=steps,
        steps_per_anchor=pace.steps_per_anchor,
        overshoot=tuning.overshoot,
        anchor_memory=tuning.anchor_memory,
        trial_lengths=np.array(tuning.trial_lengths),
        whitens=whitens,
    )
    operator.run(
        steps * operator.seconds(support),
        descent.descend,
        dual.shape,
        operator.layout,
        (operator.writing, operator.rough_reading),
        entries,
        Proximal(number(problem.penalty.floor), number(pace.sigma)),
        preconditioner.whitening,
        schedule,
        signals,
        shared,
    )

    totals = Totals(*shared.tile_sums.sum(axis=0).tolist())
    error = signals.gradients[steps % 2]
    dual_error = data.value(error)
    blend(error, 1.0, dual, 1.0)
    iterate = Iterate(support, entries.work, dual, data.value(error) + totals.penalty, dual_error)
    return Round(iterate, totals, float(shared.numbers[descent.MEAN_LENGTH]))


def _as_kernels_take(mask: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """A contiguous, writable `(channels, positions)` mask; another kind would be compiled anew."""
    return np.array(np.broadcast_to(mask, dual.shape), order="C").reshape(len(dual), -1)
