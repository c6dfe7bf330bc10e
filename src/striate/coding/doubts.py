"""One warning for a whole batch of codes, where `encode` would give one for each."""

from collections.abc import Sequence
from typing import NamedTuple

from striate.coding.encode import describe_doubt
from striate.errors import ConvergenceWarning, EmptyCodeWarning, warn_the_caller
from striate.model.code import Code


class Doubt(NamedTuple):
    """What `warn_of_batch` needs to know of a code. It is far smaller than the code."""

    converged: bool
    is_empty: bool
    description: str  # "" for a sound code

    @classmethod
    def of(cls, code: Code) -> "Doubt":
        """That of this code."""
        return cls(code.converged, code.nnz == 0, describe_doubt(code))


def warn_of_batch(doubts: Sequence[Doubt]) -> None:
    """Warn if any code is unfinished, or if all are empty. A few empty ones are to be expected."""
    unfinished = [number for number, doubt in enumerate(doubts) if not doubt.converged]
    descriptions = [doubt.description for doubt in doubts if doubt.description]
    if unfinished:
        first = unfinished[0]
        warn_the_caller(
            f"{len(unfinished)} of {len(doubts)} codes did not converge; "
            f"signal {first} {doubts[first].description}",
            ConvergenceWarning,
        )
    elif descriptions and all(doubt.is_empty for doubt in doubts):
        warn_the_caller(f"for every signal, {descriptions[0]}", EmptyCodeWarning)
