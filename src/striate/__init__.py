"""Sparse coding that is fast, certifies its answers and says how sure it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from striate.batch.files import encode_files as encode_files
    from striate.batch.many import encode_many as encode_many
    from striate.code import Code as Code
    from striate.coding.encode import encode as encode
    from striate.coding.encode import max_penalty as max_penalty
    from striate.dictionary import Dictionary as Dictionary
    from striate.errors import ConvergenceWarning as ConvergenceWarning
    from striate.errors import InputError as InputError
    from striate.gabor import log_gabor as log_gabor
    from striate.images import read_image as read_image
    from striate.learning.learn import learn_dictionary as learn_dictionary
    from striate.learning.learn import random_dictionary as random_dictionary
    from striate.preprocessing import ContrastNormalisation as ContrastNormalisation
    from striate.preprocessing import HighPass as HighPass
    from striate.restoration import denoise as denoise
    from striate.restoration import inpaint as inpaint

__version__ = "0.1.0"

# Names load on first use, so that `import striate` costs nothing.
_HOMES = {
    "Code": "code",
    "ContrastNormalisation": "preprocessing",
    "ConvergenceWarning": "errors",
    "Dictionary": "dictionary",
    "HighPass": "preprocessing",
    "InputError": "errors",
    "denoise": "restoration",
    "encode": "coding.encode",
    "encode_files": "batch.files",
    "encode_many": "batch.many",
    "inpaint": "restoration",
    "learn_dictionary": "learning.learn",
    "log_gabor": "gabor",
    "max_penalty": "coding.encode",
    "random_dictionary": "learning.learn",
    "read_image": "images",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'striate' has no attribute {name!r}")
    return getattr(import_module(f"striate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
