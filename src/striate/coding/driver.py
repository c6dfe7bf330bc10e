"""Pose, solve and assemble: the one way from prepared signals to codes."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice

from numpy.typing import ArrayLike

from striate.coding.assemble import assemble
from striate.coding.pose import Posed, as_starts, as_weights, pose, require_equal_in_groups
from striate.coding.prepare import Prepared
from striate.coding.settings import SHARE_OF_TOL, Settings
from striate.coding.targets import penalty_guess, solve_to_target
from striate.model.code import Code
from striate.objective.data_term import SquaredError
from striate.objective.problem import Coefficients, Problem
from striate.solvers.admm.costs import admm_bytes
from striate.solvers.backend import NUMPY, torch_backend
from striate.solvers.loop import Callback, Solution, solve
from striate.solvers.protocol import Headway


def encode_prepared(
    signals: Sequence[Prepared],
    settings: Settings,
    threads: int,
    start: Code | ArrayLike | None = None,
    callback: Callback | None = None,
) -> list[Code]:
    """A code for each signal, as `encode` gives it but without any warning."""
    if settings.has_target:
        return [_encode_to_target(signal, settings, threads, callback) for signal in signals]

    # The parts of all signals go to the solver together, since a device solves many at once.
    posed = [pose_parts(signal, settings) for signal in signals]
    problems, starts = [], []
    for signal, parts in zip(signals, posed, strict=True):
        problems += [part.problem for part in parts]
        starts += as_starts(start, parts, signal.geometry)
    solutions = iter(solve_all(problems, starts, settings, threads, callback))
    return [
        assemble(signal, parts, list(islice(solutions, len(parts))), settings, threads)
        for signal, parts in zip(signals, posed, strict=True)
    ]


def _encode_to_target(
    signal: Prepared, settings: Settings, threads: int, callback: Callback | None
) -> Code:
    guessed = pose_parts(signal, settings, penalty_guess(signal))
    solve_some = partial(solve_all, threads=threads, callback=callback)
    parts, solutions = solve_to_target(guessed, settings, solve_some, threads)
    return assemble(signal, parts, solutions, settings, threads)


def pose_parts(signal: Prepared, settings: Settings, penalty: float | None = None) -> list[Posed]:
    """A signal's independent problems: one for each layer, unless groups join those.

    The `penalty` is absolute, and by default that of the settings.
    """
    weights = as_weights(settings.weights, signal.geometry)
    channels = [slice(layer, layer + 1) for layer in range(len(weights))]
    if settings.joins_channels or len(weights) == 1:
        for of_layer in weights[1:]:
            if of_layer is not None and weights[0] is not None:
                require_equal_in_groups(of_layer, weights[0])
        channels = [slice(None)]
    data = SquaredError(signal.detail, signal.mask, signal.sample_weights)
    return [
        pose(
            data.of_channels(part),
            signal.dictionary.to_canonical(signal.dictionary.atoms),
            penalty or settings.absolute_penalty(signal),
            settings,
            of_layer,
            signal.background,
        )
        for part, of_layer in zip(channels, weights, strict=False)
    ]


def pose_prepared(signal: Prepared, settings: Settings) -> Posed:
    """The problem that these settings set for a signal that is of one part."""
    (posed,) = pose_parts(signal, settings)
    return posed


def solve_all(
    problems: Sequence[Problem],
    starts: Sequence[Coefficients],
    settings: Settings,
    threads: int,
    callback: Callback | None = None,
    keep_witness: bool = False,
    headway: Headway | None = None,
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
                tol=SHARE_OF_TOL * settings.tol,
                max_iter=settings.max_iter,
                method="admm" if on_device else settings.solver,
                backend=backend,
                threads=1 if on_device else threads,
                callback=callback,
                keep_witness=keep_witness,
                headway=headway,
            )
    return solutions


def _likeness(problem: Problem) -> tuple[object, ...]:
    if not problem.is_lasso:
        return (id(problem),)
    return problem.shape, problem.periodic, problem.atoms.shape, problem.atoms.tobytes()
