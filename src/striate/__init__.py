"""Sparse coding that is fast, certifies its answers and says how sure it is."""

import importlib

import lazy_loader

from striate.errors import MissingExtraError

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each loads on first use, so importing costs little.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_PUBLIC_PACKAGES = ("analysis", "classification", "images", "lista", "nn", "restoration")


def __getattr__(name: str) -> object:
    """A function whose extra is not installed still exists, and says so when it is called."""
    if name in _PUBLIC_PACKAGES:
        return importlib.import_module(f"striate.{name}")
    try:
        return _load(name)
    except MissingExtraError as error:
        advice = str(error)

    def unavailable(*_args: object, **_options: object) -> None:
        raise MissingExtraError(advice)

    unavailable.__name__ = unavailable.__qualname__ = name
    unavailable.__doc__ = advice
    return unavailable
