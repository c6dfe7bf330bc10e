"""A run of learning: its trials of several starts, its steps and its checkpoints."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.coding.settings import Settings
from striate.errors import EmptyCodeWarning, InputError
from striate.learning import update
from striate.learning.checkpoint import Checkpoint, Evaluation
from striate.learning.constraints import Constraints
from striate.learning.crops import Crop
from striate.learning.feedback import Feedback, code_crops
from striate.learning.reading import CropSets
from striate.runtime.defaults import LEARNING_STEPS, WAVEFORM_RESTARTS, WAVEFORM_STEPS
from striate.runtime.pool import Pool
from striate.runtime.progress import Progress
from striate.storage.fingerprint import fingerprint
from striate.validation import whole_number

# Rough codes give as good a gradient in far less time; judging atoms needs better ones.
_TRAINING_TOL = 0.4
# But a rough code spreads an oscillating waveform over its periods, which bends the atom.
_SETTLING_TOL = 0.11
_SETTLING_FROM = 0.5  # of a run with 1-D atoms
_HELD_OUT_TOL = 0.05
_TRIAL_TOL = 0.02
_EVALUATIONS = 6  # of a short run; a checkpoint is written at each
_MAX_STEPS_PER_EVALUATION = 200
_TRIAL_SHARE = 0.15  # of the run's steps, which each of several starts gets
_TRIAL_CROPS = 16  # on which they are compared


class Plan(NamedTuple):
    """How much work a run does."""

    steps: int
    batch: int
    restarts: int

    @classmethod
    def checked(
        cls, steps: int | None, batch: int, restarts: int | None, from_waveforms: bool
    ) -> "Plan":
        """From a user's arguments. The defaults differ if all starts are pieces of a recording."""
        if steps is None:
            steps = WAVEFORM_STEPS if from_waveforms else LEARNING_STEPS
        if restarts is None:
            restarts = WAVEFORM_RESTARTS if from_waveforms else 0
        return cls(
            steps=whole_number(steps, "steps", minimum=0),
            batch=whole_number(batch, "batch"),
            restarts=whole_number(restarts, "restarts", minimum=0),
        )


@dataclass(frozen=True)
class Run:
    """All that stays fixed while the atoms change."""

    starts: list[update.State]
    penalty: float  # in the crops' units
    settings: Settings
    constraints: Constraints
    crops: CropSets
    plan: Plan
    pool: Pool

    def learn(self, path: Path | None, progress: Progress | None) -> Checkpoint:
        """Take all steps that the checkpoint at `path`, if any, has not taken."""
        trial_steps = math.ceil(_TRIAL_SHARE * self.plan.steps) if len(self.starts) > 1 else 0
        all_trial_steps = trial_steps * len(self.starts)
        identity = self._fingerprint() if path else None
        begun = self._resume(path, identity) if path and path.exists() else None
        done = count(1 + (all_trial_steps + begun.history[-1].step if begun else 0))

        def tick() -> None:
            if progress:
                progress(next(done), all_trial_steps + self.plan.steps)

        if not begun:
            start, state = self._best_start(trial_steps, tick)
            begun = Checkpoint(state, [self._evaluate(0, [], start.atoms)], identity)
        return self._finish(begun, path, tick)

    def _fingerprint(self) -> str:
        starts = [start.atoms for start in self.starts]
        fixed = self.penalty, self.settings, self.constraints, self.plan
        return fingerprint(starts, fixed, self.crops)

    def _resume(self, path: Path, identity: str | None) -> Checkpoint:
        """Where to go on from. The atoms of an earlier recipe's checkpoint serve as a start."""
        stored = Checkpoint.load(path)
        if stored.run == identity:
            return stored
        if stored.run is not None or stored.state.atoms.shape != self.starts[0].atoms.shape:
            raise InputError(
                f"cannot resume from {path}: it is the checkpoint of other signals or settings; "
                "delete it to start afresh"
            )
        state = update.begin(stored.state.atoms, self.constraints, np.random.default_rng(0))
        return Checkpoint(state, [self._evaluate(0, [], state.atoms)], identity)

    def _best_start(
        self, steps: int, tick: Callable[[], None]
    ) -> tuple[update.State, update.State]:
        """The start that has the least objective after a short run, and where that run ended."""
        if not steps:
            return self.starts[0], self.starts[0]
        ends, objectives = [], []
        crops = self.crops.training[-_TRIAL_CROPS:]
        for start in self.starts:
            for end, _, _ in self._descend(start, 0, steps):  # noqa: B007
                tick()
            ends.append(start._replace(atoms=end.atoms))
            objectives.append(_mean_objective(crops, self._code(end.atoms, crops, _TRIAL_TOL)))
        best = int(np.argmin(objectives))
        return self.starts[best], ends[best]

    def _finish(self, begun: Checkpoint, path: Path | None, tick: Callable[[], None]) -> Checkpoint:
        """Take the remaining steps, writing a checkpoint at each evaluation."""
        state, history, identity = begun
        first = history[-1].step
        interval = min(math.ceil(self.plan.steps / _EVALUATIONS), _MAX_STEPS_PER_EVALUATION)
        objectives, anything_coded = [], False
        steps = self._descend(state, first, self.plan.steps)
        for done, (state, objective, has_code) in enumerate(steps, first + 1):
            objectives.append(objective)
            anything_coded = anything_coded or has_code
            if done == self.plan.steps and not anything_coded:
                message = "every code was empty, so nothing was learned; lower the penalty"
                warnings.warn(message, EmptyCodeWarning, stacklevel=4)
            if done % interval == 0 or done == self.plan.steps:
                history = [*history, self._evaluate(done, objectives, state.atoms)]
                objectives.clear()
                if path:
                    Checkpoint(state, history, identity).save(path)
            tick()
        return Checkpoint(state, history, identity)

    def _descend(
        self, state: update.State, first: int, total: int
    ) -> Iterator[tuple[update.State, float, bool]]:
        """After each step: the state, the batch's objective, and whether anything was coded."""
        for number in range(first, total):
            places = range(number * self.plan.batch, (number + 1) * self.plan.batch)
            crops = [self.crops.training[place % len(self.crops.training)] for place in places]
            is_settling = state.atoms.shape[2:4] == (1, 1) and number >= _SETTLING_FROM * total
            tol = _SETTLING_TOL if is_settling else _TRAINING_TOL
            feedback = self._code(state.atoms, crops, tol)
            state = update.step(state, feedback, number, total, self.constraints)
            has_code = any(each.usage.any() for each in feedback)
            yield state, _mean_objective(crops, feedback), has_code

    def _evaluate(self, step: int, objectives: list[float], atoms: np.ndarray) -> Evaluation:
        crops, held_out = self.crops.held_out, math.nan
        if crops:
            held_out = _mean_objective(crops, self._code(atoms, crops, _HELD_OUT_TOL))
        return Evaluation(step, float(np.mean(objectives or math.nan)), held_out)

    def _code(self, atoms: np.ndarray, crops: list[Crop], tol: float) -> list[Feedback]:
        settings = replace(self.settings, tol=tol)
        work = partial(
            code_crops, atoms.astype(np.float32), self.penalty, settings, self.constraints.rank1
        )
        chunk = len(crops) if settings.device else self.pool.share(len(crops))
        return list(self.pool.map(work, crops, chunk))


def _mean_objective(crops: list[Crop], feedback: list[Feedback]) -> float:
    samples = sum(crop.detail.size for crop in crops)
    return float(sum(each.objective for each in feedback)) / samples
