"""The layer's forward pass: `encode`'s solver, on each signal of a batch."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from striate.coding.doubts import Doubt, warn_of_batch
from striate.coding.driver import encode_prepared
from striate.coding.prepare import Prepared, prepare
from striate.coding.settings import Settings
from striate.coding.sources import named
from striate.model.code import Code
from striate.model.dictionary import Dictionary
from striate.model.distributions.arrays import to_numpy
from striate.nn.implicit import OnSupport
from striate.runtime.threads import Team

# The solvers compare objectives, which rounding makes equal not far below this gap.
_FINEST_SOLVER_TOL = 1e-8


def solve_batch(
    signal: Tensor,
    atoms: Tensor,
    penalties: Tensor,
    known: np.ndarray | None,
    start: Tensor | None,
    settings: Settings,
) -> list[Code]:
    """Each signal's code, in float64. None depends on the rest of the batch."""
    dictionary = Dictionary(to_numpy(atoms), channel_axis=1)
    by_signal = np.broadcast_to(to_numpy(penalties), (len(signal), *penalties.shape[1:]))
    codes = []
    for number, (samples, own) in enumerate(zip(to_numpy(signal), by_signal, strict=True)):
        least = own.min()
        problem = replace(settings, penalty=least, weights=own / least if own.size > 1 else None)
        mask = None if known is None else known[number]
        with named(f"signal {number}"):
            prepared = prepare(samples, dictionary, mask, scale=1, settings=problem)
            begin = None if start is None else to_numpy(start[number])
            codes.append(_solve_one(prepared, problem, begin, torch.get_num_threads()))
    warn_of_batch([Doubt.of(code) for code in codes])
    return codes


def _solve_one(
    signal: Prepared, settings: Settings, start: np.ndarray | None, threads: int
) -> Code:
    """Beyond the solvers' reach, a Newton step finishes the code, which they then certify."""
    reachable = replace(settings, tol=max(settings.tol, _FINEST_SOLVER_TOL))
    (code,) = encode_prepared([signal], reachable, threads, start)
    if reachable.tol == settings.tol:
        return code
    spent = code.certificate.iterations
    with Team(threads) as team:
        finished = OnSupport(code, settings.max_iter, team).newton_step(signal.source)
    rest = replace(settings, max_iter=max(0, settings.max_iter - spent))
    (code,) = encode_prepared([signal], rest, threads, finished)
    total = spent + code.certificate.iterations
    return replace(code, certificate=replace(code.certificate, iterations=total))
