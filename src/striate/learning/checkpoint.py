"""A learning run's state on disk."""

from pathlib import Path
from typing import NamedTuple

from striate.learning.update import State
from striate.storage.archive import open_archive, save_archive

FORMAT_VERSION = 3


class Evaluation(NamedTuple):
    """Mean objectives per sample, at one point of a learning run.

    Attributes:
        step: The steps taken so far.
        training_objective: On the crops since the last evaluation; NaN before the first step.
        held_out_objective: On fixed crops that are never learned from; NaN if there are none.
    """

    step: int
    training_objective: float
    held_out_objective: float


class Checkpoint(NamedTuple):
    """All that a run needs to go on."""

    state: State
    history: list[Evaluation]
    run: str | None  # the run's fingerprint; None if it followed an earlier recipe

    def save(self, path: Path) -> None:
        """Write it atomically."""
        fields = {"run": self.run, "history": self.history}
        save_archive(path, "checkpoint", FORMAT_VERSION, fields, self.state._asdict())

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        """Read a file of any version."""
        with open_archive(path, "checkpoint", FORMAT_VERSION) as (fields, arrays):
            history = [Evaluation(*row) for row in fields["history"]]
            run = fields["run"] if fields["version"] == FORMAT_VERSION else None
            return Checkpoint(State(**arrays), history, run)
