"""The pace of both working sets: how long a round is, and how sigma follows what the last did."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from striate.objective.stopping import StoppingRule
from striate.solvers.tuning import WorkingSetTuning


class Totals(NamedTuple):
    """Sums over a code."""

    penalty: float  # its part of the objective
    l1_norm: float
    nonzeros: float
    squared_move: float  # from the anchor

    @property
    def natural_sigma(self) -> float:
        """The sigma at which the threshold equals the mean non-zero."""
        return (self.l1_norm / self.nonzeros) * (self.l1_norm / self.penalty)

    def typical_violation(self, sigma: float) -> float:
        """The root mean square share by which the non-zeros' correlations miss their thresholds.

        A coefficient moves from its anchor by sigma times that miss.
        """
        if not self.penalty:  # nothing says that the dual has settled
            return math.inf
        return math.sqrt(self.squared_move / self.nonzeros) * self.l1_norm / self.penalty / sigma


@dataclass
class Pace:
    """The step sizes, and the history from which they adapt."""

    sigma: float
    steps_per_anchor: int
    step_length: float = 1.0  # a running mean, around which the line search looks
    rounds: int = 0
    polishing_rounds: int = 0  # those of them that began with the gap closed
    best_excess: float = math.inf  # of the objective over the lower bound
    best_round: int = 0


def round_steps(pace: Pace, tuning: WorkingSetTuning, polishing: bool = False) -> int:
    """The next round's steps, which serve a whole number of anchors."""
    wanted = tuning.first_round_steps + tuning.extra_steps_per_round * pace.rounds
    wanted = min(wanted, tuning.max_round_steps) * (tuning.polish_length if polishing else 1)
    anchors = round(wanted / pace.steps_per_anchor)
    return max(anchors, 1) * pace.steps_per_anchor


def adapt(
    pace: Pace, totals: Totals, dual_error: float, excess: float, tuning: WorkingSetTuning
) -> Pace:
    """The pace after a round that left the objective `excess` above the lower bound."""
    pace = replace(pace, sigma=_next_sigma(pace, totals, dual_error, tuning))
    if excess < tuning.progress * pace.best_excess:
        return replace(pace, best_excess=excess, best_round=pace.rounds)
    if pace.rounds >= pace.best_round + tuning.stalled_rounds:  # a more exact dual is safer
        steps = min(2 * pace.steps_per_anchor, tuning.max_round_steps)
        return replace(pace, steps_per_anchor=steps, best_round=pace.rounds)
    return pace


def has_stalled(pace: Pace, tuning: WorkingSetTuning) -> bool:
    """Whether `adapt` has ever seen several rounds without progress."""
    return pace.steps_per_anchor > tuning.steps_per_anchor


def is_setback(
    objective: float, dual_error: float, rule: StoppingRule, tuning: WorkingSetTuning
) -> bool:
    """Whether a round ended far worse than the zero code."""
    return max(objective, dual_error) > tuning.setback * rule.empty_objective


def after_setback(pace: Pace, last_sigma: float, tuning: WorkingSetTuning) -> Pace:
    """The pace after a round at `last_sigma` that was a setback.

    Such a code is mostly the dual's error times sigma. Were sigma to follow its mean non-zero, as
    it otherwise does, the two would drive each other up without end.
    """
    return replace(pace, sigma=tuning.setback_factor * last_sigma)


def _next_sigma(pace: Pace, totals: Totals, dual_error: float, tuning: WorkingSetTuning) -> float:
    """A larger sigma moves the anchor further but makes the dual harder to find."""
    sigma = pace.sigma
    if dual_error:
        balance = tuning.balance * (1 + tuning.balance_growth * pace.rounds)
        tolerable_error = balance * totals.squared_move / (2 * pace.sigma)
        factor = (tolerable_error / dual_error) ** tuning.balance_exponent
        sigma *= min(max(factor, tuning.min_sigma_factor), tuning.max_sigma_factor)
    least = min(tuning.min_sigma + tuning.min_sigma_growth * pace.rounds, tuning.final_min_sigma)
    least = min(least * totals.natural_sigma, tuning.catch_up_factor * pace.sigma)
    return min(max(sigma, least), tuning.max_sigma * totals.natural_sigma)


def is_still_filling(counts: list[float], tol: float, tuning: WorkingSetTuning) -> bool:
    """Whether the non-zeros have grown by more than the gap explains, in the last of the rounds."""
    earlier = counts[int(len(counts) * (1 - tuning.filling_rounds))]
    return counts[-1] > earlier * (1 + tuning.filling_growth * tol)


def atoms_in_use(crowding: float, atoms: int, tuning: WorkingSetTuning) -> float:
    """The atoms for each position that the preconditioner assumes, at so many entries for each."""
    return min(tuning.density, tuning.density_per_atom * (atoms + 1)) * min(1, crowding)


def may_polish(pace: Pace, tol: float, tuning: WorkingSetTuning) -> bool:
    """Whether a code whose gap is closed may have another round."""
    return tol < tuning.polish_below_tol and pace.polishing_rounds < tuning.max_polishing_rounds


def is_unsettled(
    dual_error: float, dual_energy: float, tol: float, tuning: WorkingSetTuning
) -> bool:
    """Whether the PSNR is in doubt. At a small penalty the gap says little of the residual."""
    return dual_error > tuning.polish_error * tol * dual_energy


def for_polishing(pace: Pace, sigma: float) -> Pace:
    """The pace of one more round after the gap has closed, at this smaller sigma."""
    return replace(pace, sigma=sigma, polishing_rounds=pace.polishing_rounds + 1)
