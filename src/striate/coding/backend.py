"""The few array operations that ADMM needs beyond what NumPy and torch share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from striate.errors import InputError, require_extra

Array = Any  # np.ndarray or torch.Tensor


class Backend(NamedTuple):
    xp: Any
    rfftn: Callable[..., Array]  # (array, sizes, axes)
    irfftn: Callable[..., Array]
    send: Callable[[np.ndarray], Array]
    fetch: Callable[[Array], np.ndarray]
    block_bytes: int  # of the maps to treat at once: the cache on a CPU, far more on a GPU
    batch_bytes: int  # of the problems to solve side by side


NUMPY = Backend(np, scipy.fft.rfftn, scipy.fft.irfftn, np.asarray, np.asarray, 2**19, 0)


def torch_backend(name: str) -> Backend:
    require_extra("torch", "torch", f"device={name!r}")
    import torch

    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {name!r}")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"device={name!r} is not a torch device: {error}") from None
    block_bytes, batch_bytes = 2**22, 2**27
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"device={name!r} needs an NVIDIA GPU and a CUDA build of torch, which sees "
                f"{torch.cuda.device_count()} GPUs. Leave out the device to use the CPU's own solver"
            )
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        block_bytes, batch_bytes = min(2**28, free // 32), min(2**31, free // 2)  # a block has about ten temporaries
    return Backend(
        torch,
        torch.fft.rfftn,
        torch.fft.irfftn,
        lambda array: torch.tensor(array, device=device),
        lambda tensor: tensor.cpu().resolve_conj().numpy(),
        block_bytes,
        batch_bytes,
    )
