"""The errors and warnings that striate raises on purpose."""

from importlib.util import find_spec


class InputError(ValueError):
    """An argument or a file cannot be used. The command line prints the message and no traceback."""


class ForeignFileError(InputError):
    """A file is intact, but of another kind or of a newer format."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before its duality gap reached `tol`."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise, naming the install command, unless `module` can be imported."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{purpose} needs the [{extra}] extra. In a clone of striate, run: pip install '.[{extra}]'"
        )
