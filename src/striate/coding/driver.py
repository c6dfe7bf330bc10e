"""Pose, solve and assemble: the one way from prepared signals to codes."""

from collections.abc import Sequence
from itertools import groupby

from numpy.typing import ArrayLike

from striate.coding.assemble import assemble
from striate.coding.pose import Posed, as_start, as_weights, pose
from striate.coding.prepare import Prepared
from striate.coding.settings import Settings
from striate.model.code import Code
from striate.objective.data_term import SquaredError
from striate.objective.problem import Coefficients, Problem
from striate.solvers.admm.costs import admm_bytes
from striate.solvers.backend import NUMPY, torch_backend
from striate.solvers.loop import Callback, Solution, solve

# Solvers aim a little low, because a code's own figures are measured again with other rounding.
_SHARE_OF_TOL = 0.97


def encode_prepared(
    signals: Sequence[Prepared],
    settings: Settings,
    threads: int,
    start: Code | ArrayLike | None = None,
    callback: Callback | None = None,
) -> list[Code]:
    """A code for each signal, as `encode` gives it but without any warning."""
    posed = [pose_prepared(signal, settings) for signal in signals]
    starts = [
        as_start(start, each, signal.dense_shape)
        for each, signal in zip(posed, signals, strict=True)
    ]
    solutions = solve_all([each.problem for each in posed], starts, settings, threads, callback)
    return [
        assemble(signal, each, solution, settings.tol, threads)
        for signal, each, solution in zip(signals, posed, solutions, strict=True)
    ]


def pose_prepared(signal: Prepared, settings: Settings) -> Posed:
    """The problem that these settings set for this signal and its dictionary."""
    return pose(
        SquaredError(signal.detail, signal.mask),
        signal.dictionary.to_canonical(signal.dictionary.atoms),
        settings.absolute_penalty(signal),
        settings,
        as_weights(settings.weights, signal.dense_shape),
    )


def solve_all(
    problems: Sequence[Problem],
    starts: Sequence[Coefficients],
    settings: Settings,
    threads: int,
    callback: Callback | None = None,
    keep_witness: bool = False,
) -> list[Solution]:
    """Solve in turn. On a device, like neighbours go together, as many as its memory holds."""
    on_device = settings.device is not None
    backend = NUMPY if settings.device is None else torch_backend(settings.device)
    solutions: list[Solution] = []
    for _, group in groupby(problems, _likeness):
        alike = list(group)
        size = max(1, backend.batch_bytes // admm_bytes(alike[0]))
        for first in range(0, len(alike), size):
            batch, done = alike[first : first + size], len(solutions)
            solutions += solve(
                batch,
                list(starts[done : done + len(batch)]),
                tol=_SHARE_OF_TOL * settings.tol,
                max_iter=settings.max_iter,
                method="admm" if on_device else settings.solver,
                backend=backend,
                threads=1 if on_device else threads,
                callback=callback,
                keep_witness=keep_witness,
            )
    return solutions


def _likeness(problem: Problem) -> tuple[object, ...]:
    return problem.shape, problem.periodic, problem.atoms.shape, problem.atoms.tobytes()
