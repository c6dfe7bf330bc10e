"""The networks and optimisers of a torch training run, kept on disk so that it resumes."""

import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from striate.errors import InputError
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike

FORMAT_VERSION = 2
CHECKPOINT_SECONDS = 60.0
_OTHER_RUN = "it is the checkpoint of other images or settings; delete it to start afresh"

Part = torch.nn.Module | Optimizer


class TrainingState:
    """`run` names all that the state depends on. Each optimiser has one group of parameters."""

    def __init__(self, path: PathLike | None, run: str, parts: Mapping[str, Part]) -> None:
        self._path, self._run, self._parts = path, run, parts
        self._saved_at = time.monotonic()
        self._interrupted = False

    def save_if_due(self, progress: dict[str, Any]) -> None:
        """Call it between steps. It saves once a minute, and before it lets Ctrl-C through."""
        due = self._interrupted or time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        if self._path is not None and due:
            arrays = {
                f"{group}/{name}": tensor.cpu().numpy()
                for group, part in self._parts.items()
                for name, tensor in _tensors(part).items()
            }
            fields = {"run": self._run, "progress": progress}
            save_archive(self._path, "training", FORMAT_VERSION, fields, arrays)
            self._saved_at = time.monotonic()
        if self._interrupted:
            raise KeyboardInterrupt

    @contextmanager
    def saving_on_interrupt(self) -> Iterator[None]:
        """Hold Ctrl-C back until the step ends, since half a step cannot be resumed.

        A second Ctrl-C goes through at once. A handler that the program has set is left alone.
        """
        in_main_thread = threading.current_thread() is threading.main_thread()
        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._path is None or not (in_main_thread and is_default):
            yield
            return

        def hold_back(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, hold_back)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt

    def resume(self) -> dict[str, Any]:
        """Put the saved tensors in place, and return the progress saved with them, if any.

        A file of version 1 is from an earlier recipe. Its weights start a new run.
        """
        if self._path is None or not Path(self._path).exists():
            return {}
        with open_archive(self._path, "training", FORMAT_VERSION) as (fields, arrays):
            saved = _by_group(arrays)
            if fields["run"] == self._run:
                for group, part in self._parts.items():
                    _put(part, saved[group])
                return dict(fields["progress"])
            if fields["version"] == FORMAT_VERSION:
                raise InputError(_OTHER_RUN)
            for group, part in self._parts.items():
                if isinstance(part, torch.nn.Module):
                    _start_from(part, saved[group])
            return {}


def saved_tensors(path: PathLike) -> dict[str, dict[str, torch.Tensor]]:
    """The tensors of each part in a checkpoint of any run."""
    with open_archive(path, "training", FORMAT_VERSION) as (_, arrays):
        return _by_group(arrays)


def _by_group(arrays: Mapping[str, np.ndarray]) -> dict[str, dict[str, torch.Tensor]]:
    saved: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        saved[group][name] = torch.from_numpy(array)
    return saved


def _tensors(part: Part) -> dict[str, torch.Tensor]:
    if isinstance(part, torch.nn.Module):
        return part.state_dict()
    tensors: dict[str, torch.Tensor] = {}
    for number, state in part.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
    return tensors


def _put(part: Part, tensors: dict[str, torch.Tensor]) -> None:
    if isinstance(part, torch.nn.Module):
        part.load_state_dict(tensors)
        return
    for key, tensor in tensors.items():
        number, name = key.split("/")
        parameter = part.param_groups[0]["params"][int(number)]
        # Fused steps assume that a parameter's state has its memory order.
        like = torch.empty_like(parameter) if tensor.ndim else parameter.new_empty(())
        part.state[parameter][name] = like.copy_(tensor)


def _start_from(network: torch.nn.Module, tensors: dict[str, torch.Tensor]) -> None:
    """The network may have grown since, but must have a place for every saved tensor."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if any(shapes.get(name) != tensor.shape for name, tensor in tensors.items()):
        raise InputError(_OTHER_RUN)
    network.load_state_dict(tensors, strict=False)
