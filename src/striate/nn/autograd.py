"""The node that joins a batch of solved codes to torch's graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from striate.model.code import Code
from striate.model.distributions.arrays import to_numpy
from striate.nn.implicit import OnSupport
from striate.runtime.threads import Team


class Optimum(torch.autograd.Function):
    """Gives the codes' non-zeros, one signal's after another's, and their reconstructions.

    The codes are solved already. The tensors that posed their problem come in only to receive
    gradients; `thresholds` is the penalty at each non-zero.
    """

    @staticmethod
    def forward(
        ctx: Any,
        signal: Tensor,
        atoms: Tensor,
        thresholds: Tensor,
        ridge: Tensor,
        codes: Sequence[Code],
        max_iter: int,
    ) -> tuple[Tensor, Tensor]:
        ctx.codes, ctx.max_iter, ctx.signals = codes, max_iter, to_numpy(signal)
        reconstructions = np.stack([code.reconstruct() for code in codes])
        values = np.concatenate([code.values for code in codes])
        return signal.new_tensor(values), signal.new_tensor(reconstructions)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, values_gradient: Tensor, reconstruction_gradient: Tensor
    ) -> tuple[Tensor | None, ...]:
        ends = np.cumsum([code.nnz for code in ctx.codes])
        by_signal = zip(
            ctx.codes,
            ctx.signals,
            np.split(to_numpy(values_gradient), ends[:-1]),
            to_numpy(reconstruction_gradient),
            strict=True,
        )
        with Team(torch.get_num_threads()) as team:
            found = [
                OnSupport(code, ctx.max_iter, team).backpropagate(*arrays)
                for code, *arrays in by_signal
            ]
        gradients = (
            np.stack([each.signal for each in found]),
            sum(each.atoms for each in found),
            np.concatenate([each.thresholds for each in found]),
            sum(each.ridge for each in found),
        )
        return *map(values_gradient.new_tensor, gradients), None, None
