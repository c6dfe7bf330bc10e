"""The paper's claims, each with a verdict that is computed from the records."""

import numpy as np

from striate.analysis import mean_interval
from striate.plotting.document import Claim
from striate.reproduce.lista.methods import FISTA, ISTA, LISTA, PUBLISHED
from striate.reproduce.lista.protocol import DEEP, DIGIT_OBSERVATIONS, OBSERVATIONS, SHALLOW
from striate.storage.records import Records, Rows

SYNTHETIC_SHALLOW = f"Synthetic, depth {SHALLOW}"
SYNTHETIC_DEEP = f"Synthetic, depth {DEEP}"
DIGITS_FEW, DIGITS_MANY = (f"MNIST, K = {k}" for k in DIGIT_OBSERVATIONS)

_PUBLISHED_ERRORS = {
    SYNTHETIC_SHALLOW: 0.60,
    SYNTHETIC_DEEP: 0.515,
    DIGITS_FEW: 0.57,
    DIGITS_MANY: 0.52,
}
_MARGIN = 0.02  # the paper's figures are read from its plots, and its seeds are not ours
_STANDARD_ERRORS = 6  # of a variance by Monte Carlo
_LARGEST_VARIANCE_RATIO = 1.25
_LOWEST_COVERAGE, _HIGHEST_COVERAGE = 0.8, 0.97


def headline_problems(records: Records) -> dict[str, Rows]:
    """The rows of the four problems for which the paper gives a figure."""
    few, many = DIGIT_OBSERVATIONS
    return {
        SYNTHETIC_SHALLOW: records["synthetic"].where(k=OBSERVATIONS, depth=SHALLOW),
        SYNTHETIC_DEEP: records["synthetic"].where(k=OBSERVATIONS, depth=DEEP),
        DIGITS_FEW: records["mnist"].where(k=few),
        DIGITS_MANY: records["mnist"].where(k=many),
    }


def with_gains(active: Rows) -> Rows:
    """The rows of active learning, each with its `gain` over random choice on the same seed."""
    rows = Rows()
    for row in active:
        (control,) = active.where(strategy="random", seed=row["seed"], queries=row["queries"])
        rows.append(row | {"gain": control["relative_error"] - row["relative_error"]})
    return rows


def paper_claims(records: Records) -> list[Claim]:
    problems = headline_problems(records)
    return [
        *_propagation_claims(records),
        *_accuracy_claims(problems),
        _calibration_claim(problems[SYNTHETIC_DEEP]),
        *_active_learning_claims(with_gains(records["active"])),
    ]


def paired_claim(statement: str, gains: np.ndarray, prefix: str = "") -> Claim:
    """It holds if the 95% interval of the mean gain over seeds is above zero, and not if below."""
    interval = mean_interval(gains, fewest=2)
    if interval is None:
        return Claim(statement, f"{prefix}gain {gains[0]:+.4f} on one seed", None)
    half_width = interval.high - interval.mean
    measurement = (
        f"{prefix}gain {interval.mean:+.4f} ± {half_width:.4f} (95% interval, paired by seed)"
    )
    is_open = interval.low <= 0 <= interval.high
    return Claim(statement, measurement, None if is_open else interval.mean > 0)


def _propagation_claims(records: Records) -> list[Claim]:
    steps, deepest = records["steps"], records["network"][-1]
    worst = np.abs(steps.column("variance") / steps.column("sampled_variance") - 1).max()
    standard_error = np.sqrt(2 / records.settings["monte_carlo_draws"])
    ratio = deepest["variance"] / deepest["sampled_variance"]
    return [
        Claim(
            "Each step's moments can be propagated",
            f"variances within {worst:.1%} of Monte Carlo",
            bool(worst < _STANDARD_ERRORS * standard_error),
        ),
        Claim(
            "So can the whole network's",
            f"{ratio:.2f} of the sampled variance at depth {deepest['depth']}",
            1 / _LARGEST_VARIANCE_RATIO < ratio < _LARGEST_VARIANCE_RATIO,
        ),
    ]


def _accuracy_claims(problems: dict[str, Rows]) -> list[Claim]:
    claims = []
    for name, published in _PUBLISHED_ERRORS.items():
        error = problems[name].where(method=PUBLISHED).mean("relative_error")
        statement = f"Relative error {published} ({name}), to within {_MARGIN}"
        claims.append(Claim(statement, f"{error:.3f}", error <= published + _MARGIN))
    for name in (SYNTHETIC_DEEP, DIGITS_MANY):
        claims.append(_more_accurate(name, problems[name], rivals=[ISTA, FISTA]))
        claims.append(_more_accurate(name, problems[name], rivals=[LISTA]))
    return claims


def _more_accurate(problem: str, rows: Rows, rivals: list[str]) -> Claim:
    """Against the best of the rivals, on the seeds that the published method has."""
    seeds = rows.where(method=PUBLISHED).distinct("seed")
    shared = Rows(row for row in rows if row["seed"] in seeds)

    def errors(method: str) -> np.ndarray:
        return shared.where(method=method).column("relative_error")

    best = min(rivals, key=lambda method: errors(method).mean())
    statement = f"More accurate than {' and '.join(rivals)} ({problem})"
    return paired_claim(statement, errors(best) - errors(PUBLISHED), f"against {best}: ")


def _calibration_claim(rows: Rows) -> Claim:
    coverage = rows.where(method=PUBLISHED).mean("slab_coverage")
    return Claim(
        "The posterior quantifies the estimate's uncertainty",
        f"90% slab intervals hold {coverage:.1%} of the true non-zeros ({SYNTHETIC_DEEP})",
        _LOWEST_COVERAGE <= coverage <= _HIGHEST_COVERAGE,
    )


def _active_learning_claims(active: Rows) -> list[Claim]:
    last = active.where(queries=max(active.distinct("queries")))
    by_variance = last.where(strategy="variance").column("gain")
    by_norm = last.where(strategy="norm").column("gain")
    return [
        paired_claim("Labelling by largest variance beats random choice", by_variance),
        paired_claim("It beats largest ||y||, which needs no uncertainty", by_variance - by_norm),
    ]
