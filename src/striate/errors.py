"""The errors and warnings that striate raises on purpose."""

import inspect
import warnings
from importlib.util import find_spec


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause."""


class ForeignFileError(InputError):
    """A file is intact, but of another kind or of a newer format."""


class DenseCodeError(InputError):
    """A signal needs so many overlapping events that its posterior cannot be sampled."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class WorkerLostError(RuntimeError):
    """Work was lost with the process that ran it, and trying again did not help."""


class ClusterLostError(WorkerLostError):
    """A Dask scheduler, or every one of its workers, is gone."""


class SkippedFilesWarning(UserWarning):
    """A folder holds images or recordings in a format that striate does not read."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before its duality gap reached `tol`, or chains before they agreed."""


class EmptyCodeWarning(UserWarning):
    """A signal that is not blank got a code without any coefficient."""


class DuplicateAtomsWarning(UserWarning):
    """Learning ended with atoms that are copies of each other."""


class DetachedTensorWarning(UserWarning):
    """A torch tensor requires a gradient, and was given to a call that passes none back."""


def warn_the_caller(message: str, category: type[Warning]) -> None:
    """Warn from the user's own line, however deep in striate, torch or scikit-learn this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("striate", "torch", "sklearn"):
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise `MissingExtraError`, with the command that installs it, unless a module is there.

    Args:
        extra: The extra that brings the module.
        module: The module's name.
        purpose: What needs it, as the subject of a sentence.
    """
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{purpose} needs the [{extra}] extra. "
            f"In a clone of striate, run: pip install '.[{extra}]'"
        )
