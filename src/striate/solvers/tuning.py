"""Every tuned constant of the solvers, as one frozen value. None has a unit.

They decide how soon a solver ends, never what it certifies. `benchmarks/tune.py` fits them, and
`tests/solvers/test_steps.py` holds ceilings on the steps that they take on photographs.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorkingSetTuning:
    """The *natural* sigma is the one at which the threshold equals the mean non-zero."""

    # A scan admits what scores this much of its threshold, and of the best at its position.
    candidate_score: float = 0.985
    candidate_share_of_best: float = 0.985

    # Later scans list the near misses, and for some rounds only those are scored again.
    dear_scan: float = 1.0  # if a full scan costs this share of a round
    near_miss_margin: float = 3.0  # under the threshold, in typical violations...
    least_near_miss_margin: float = 0.13  # ...within these shares of it
    widest_near_miss_margin: float = 0.35
    near_miss_uses: int = 4
    near_miss_cost: float = 0.35  # of a full scan; a longer list is not kept

    cold_sigma: float = 0.7  # per threshold in the signal's typical correlation
    cold_correlation: float = 0.42  # the first dual's typical correlation, in thresholds
    far_from_zero: float = 10.0  # a signal that scores this much is no dual to go back to
    # A signal whose typical correlation scores this much will need an entry at every position. The
    # first rounds assume so before their working sets have filled.
    dense_score: float = 200.0
    first_rounds: int = 4
    warm_sigma: float = 0.15  # in natural sigmas; so small that errors cannot wreck the start

    # The atoms per position that the preconditioner assumes; they crowd where the detail is.
    density: float = 6.0
    density_per_atom: float = 0.15  # its limit, for a small dictionary
    crowded: float = 0.08  # with fewer entries per sample, the preconditioner only costs time

    overshoot: float = 1.25  # the anchor goes this far towards the code
    anchor_memory: float = 0.65  # the share of the direction that outlives such a move
    steps_per_anchor: int = 3
    stalled_rounds: int = 6  # after so many without progress, `steps_per_anchor` doubles
    progress: float = 0.95  # a gap must fall to this share of the best, to count as progress
    trial_lengths: tuple[float, ...] = (0.5, 1.0, 1.6, 3.0)  # of the line search, in recent steps

    # Rounds lengthen as the working set settles.
    first_round_steps: float = 4.0
    extra_steps_per_round: float = 1.4
    max_round_steps: int = 48

    # Sigma aims at this ratio of the dual's error to the anchor's move...
    balance: float = 10.0
    balance_growth: float = 0.12  # per round
    balance_exponent: float = 0.22  # the share of the imbalance that one round corrects
    min_sigma_factor: float = 0.9  # per round
    max_sigma_factor: float = 1.55
    # ...and keeps within these, in natural sigmas.
    min_sigma: float = 0.1
    min_sigma_growth: float = 0.5  # per round
    final_min_sigma: float = 4.3
    max_sigma: float = 100.0
    catch_up_factor: float = 3.0  # the most by which it rises in a round to reach its minimum
    setback: float = 10.0  # a round that ends at this many times the zero code's objective...
    setback_factor: float = 0.5  # ...changes sigma by this, whatever the above say

    refit_hope: float = 0.8  # the share of the dual's error that the first refit may remove
    refit_steps: int = 12
    refit_enough: float = 0.005  # an error of this share of the dual's energy ends it

    # A repair should leave a worst violation of so many typical ones; if it fails, expect more.
    repair_hope: float = 1.2
    repair_disappointment: float = 1.15
    repair_below: float = 0.03  # the largest typical violation that is worth one
    repair_weight: float = 0.1  # its preconditioner's, as a share of the descent's
    repair_steps: int = 20
    repair_patience: int = 5  # so many steps must cut the violation...
    repair_stall: float = 0.8  # ...to this share
    repair_margin: float = 1.3  # for violations outside the working set
    repair_slack: float = 0.4  # a step leaves alone violations under this share of the worst
    repair_overshoot: float = 1.9

    polish_below_tol: float = 0.1  # a rougher code gets no polishing rounds
    polish_error: float = 2.0  # the error that needs one, in `tol` times the dual's squared norm
    polish_length: float = 0.5  # in ordinary rounds
    polish_sigma_factor: float = 0.4
    max_polishing_rounds: int = 4
    # One of them brings in small coefficients, if in this last share of the rounds...
    filling_rounds: float = 0.35
    filling_growth: float = 11.0  # ...the non-zeros grew by so many times `tol`
    filling_sigma_factor: float = 0.25

    rounded_scans: int = 12  # in a row, before an exact one
    # A rounded scan's bound on its error, in its largest score. It errs by a fiftieth of that.
    max_scan_error: float = 0.5
    fast_scan_margin: float = 100  # Winograd's scan serves where `tol` is this many roundings


@dataclass(frozen=True)
class GeneralTuning:
    """What the working set needs besides, for problems beyond the lasso."""

    outlier_sigma: float = 3.0  # in the code's sigmas
    background_sigma: float = 5.0
    # Under `huber` the first sigma grows by so many times the median residual over `huber`, since
    # the dual is clipped where the code is not.
    cold_huber_sigma: float = 1.5
    cold_score: float = 1.3  # the least that the first dual's best candidate scores
    max_error_share: float = 0.4  # a dual's error of more of the gap than this is a setback
    ridge_share_of_best: float = 0.9  # `candidate_share_of_best`, since a ridge spreads a feature
    line_search_precision: float = 0.15


@dataclass(frozen=True)
class AdmmTuning:
    """The *natural* rho is the threshold over the mean non-zero."""

    relaxation: float = 1.8
    steps_per_round: int = 10
    compiled_steps_per_round: int = 20
    early_rho: float = 3.0  # in natural rhos; a large one fits the signal...
    late_rho: float = 1.0  # ...and a small one settles the support
    settling_steps: float = 100  # after about so many, rho stops moving
    cold_magnitude: float = 0.3  # a first guess at the mean non-zero, in the signal's deviations
    fill_power: float = 5.0  # the squared norm of the atom that fills unknown samples
    # Fewer atoms than `full_dictionary` have less power, and want rho and the fill smaller.
    full_dictionary: int = 144
    min_power_share: float = 0.15


@dataclass(frozen=True)
class SafeguardTuning:
    """The proximal point method converges whatever these are."""

    candidate_score: float = 0.98
    candidate_share_of_best: float = 0.98
    steps_per_round: int = 30
    steps_per_factorisation: int = 3
    quick_steps: int = 9  # a proximal step that took no more than these raises sigma...
    slow_steps: int = 60  # ...and one that needs more lowers it
    sigma_factor: float = 3.0


@dataclass(frozen=True)
class HandoverTuning:
    """When one solver gives way to another."""

    # ADMM needs more steps and a fresh start, so each must be this much cheaper.
    admm_handicap: float = 3.5
    one_atom_handicap: float = 2.5  # with one atom it needs fewer...
    periodic_one_atom_handicap: float = 0.8  # ...and fewest without a margin to fill
    rough_iterations: int = 30  # until then, the working set's code would mislead ADMM's first rho

    blow_up: float = 1e6  # an objective of this many times the zero code's has diverged
    patience: int = 3000  # the steps that a fast solver gets to halve the gap
    # Where the safeguard can take exact Newton steps, a fast solver runs only until it has cost as
    # much as so many of them, within these limits on its own steps.
    newton_steps: int = 200
    min_steps_before_newton: int = 300
    max_steps_before_newton: int = 6000


@dataclass(frozen=True)
class Tuning:
    """All of them."""

    working_set: WorkingSetTuning = WorkingSetTuning()
    general: GeneralTuning = GeneralTuning()
    admm: AdmmTuning = AdmmTuning()
    safeguard: SafeguardTuning = SafeguardTuning()
    handover: HandoverTuning = HandoverTuning()


TUNING = Tuning()
