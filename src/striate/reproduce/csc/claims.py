"""The paper's claims, each with the test that says whether one set of codes bears it out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from striate.analysis import Comparison, compare_samples, mean_interval
from striate.comparison.conventions import (
    PAPERS,
    TOO_FEW,
    Convention,
    describe_interval,
    describe_median,
)
from striate.comparison.tables import Tables
from striate.model.orientation import angle_between
from striate.reproduce.banks import (
    FIXED,
    FIXED_LEARNED,
    HETEROGENEOUS,
    HETEROGENEOUS_LEARNED,
    SCRATCH,
    UNLEARNED,
)
from striate.reproduce.csc.evidence import FINE_GRID

# On a dozen images an unpaired test would miss most of what it finds on hundreds.
ON_A_SUBSET = replace(PAPERS, is_paired=True)

_CARDINAL_DEG = 7.5  # half the spacing of twelve orientations


class Outcome(NamedTuple):
    measurement: str
    holds: bool | None  # None where these codes cannot tell


Test = Callable[[Tables, Convention], Outcome]


class _Figure(NamedTuple):
    column: str
    form: str
    unit: str = ""


class _Pair(NamedTuple):
    """Two dictionaries, in the order that a claim gives them."""

    greater: str
    lesser: str

    def __str__(self) -> str:
        return f"{self.greater} - {self.lesser}"


_PSNR = _Figure("psnr", "+.2f", " dB")
_SPARSENESS = _Figure("sparseness", "+.5f")
_SCALE = _Figure("scale", "+.3f")
_BASELINE = _Figure("baseline", "+.1e")

_BEFORE_LEARNING = _Pair(HETEROGENEOUS, FIXED)
_AFTER_LEARNING = _Pair(HETEROGENEOUS_LEARNED, FIXED_LEARNED)
_LEARNING_FIXED = _Pair(FIXED_LEARNED, FIXED)
_LEARNING_HETEROGENEOUS = _Pair(HETEROGENEOUS_LEARNED, HETEROGENEOUS)


def paper_claims() -> dict[str, Test]:
    """Each statement's test, in the paper's order."""

    def greater(figure: _Figure, *pairs: _Pair) -> Test:
        return partial(_greater, figure, pairs)

    learning = (_LEARNING_FIXED, _LEARNING_HETEROGENEOUS)
    from_scratch = [_Pair(SCRATCH, name) for name in UNLEARNED]
    rivals = [_Pair(HETEROGENEOUS_LEARNED, FIXED), _LEARNING_HETEROGENEOUS, _AFTER_LEARNING]
    return {
        "Heterogeneous atoms give a higher PSNR than fixed ones": greater(_PSNR, _BEFORE_LEARNING),
        "Heterogeneous atoms give sparser codes than fixed ones": greater(
            _SPARSENESS, _BEFORE_LEARNING
        ),
        "Learning from scratch beats both unlearned banks in PSNR": greater(_PSNR, *from_scratch),
        "Learning raises the PSNR of both banks": greater(_PSNR, *learning),
        "Learning makes the codes of both banks sparser": greater(_SPARSENESS, *learning),
        "After learning, the heterogeneous bank is sparser than the fixed": greater(
            _SPARSENESS, _AFTER_LEARNING
        ),
        "After learning, the two have a similar PSNR": _similar_psnr,
        "Learning adds a bias toward cardinal orientations": _cardinal_bias,
        "The widest band is unused until learning activates it": _widest_band,
        "Before learning, the heterogeneous bank has the higher PSNR at every cut-off": partial(
            _better_when_pruned, [_BEFORE_LEARNING], 0
        ),
        "After learning, it beats the other three banks at every cut-off above 0.1": partial(
            _better_when_pruned, rivals, 0.1
        ),
        "A Dirac-Laplacian describes every bank's coefficients": _laplacian_fits,
        "The Laplacian's B is larger for heterogeneous than for fixed atoms": greater(
            _SCALE, _BEFORE_LEARNING
        ),
        "Its baseline A0 is larger for heterogeneous than for fixed atoms": greater(
            _BASELINE, _BEFORE_LEARNING
        ),
        "Learning raises the heterogeneous bank's B": greater(_SCALE, _LEARNING_HETEROGENEOUS),
        "Learning lowers the heterogeneous bank's A0": greater(
            _BASELINE, _Pair(HETEROGENEOUS, HETEROGENEOUS_LEARNED)
        ),
    }


def further_findings(controls: Tables) -> dict[str, Outcome]:
    """What the paper does not test."""
    fine = controls.with_codes(controls.records[FINE_GRID])
    at_equal_sparseness = controls.compare_at_equal_nonzeros(HETEROGENEOUS, FIXED)
    return {
        "The heterogeneous bank's gain in PSNR survives a fine frequency grid": _greater(
            _PSNR, [_BEFORE_LEARNING], fine, ON_A_SUBSET
        ),
        "On that grid, its codes are the sparser": _greater(
            _SPARSENESS, [_BEFORE_LEARNING], fine, ON_A_SUBSET
        ),
        "Its gain in PSNR holds at equal sparseness": Outcome(
            ON_A_SUBSET.describe(at_equal_sparseness, unit=" dB"),
            _all_greater([at_equal_sparseness], ON_A_SUBSET),
        ),
        "Patches of wider spread use wider atoms, before learning": _follows_spread(
            controls.values(HETEROGENEOUS, "follows_label")
        ),
        "Patches of wider spread use wider atoms, after learning": _follows_spread(
            controls.values(HETEROGENEOUS_LEARNED, "follows_fit")
        ),
    }


def _all_greater(comparisons: Iterable[Comparison | None], convention: Convention) -> bool | None:
    directions = []
    for test in comparisons:
        if test is None:
            return None
        directions.append(test.direction if convention.is_paired else test.unpaired_direction)
    return min(directions) > 0


def _greater(
    figure: _Figure, pairs: Sequence[_Pair], tables: Tables, convention: Convention
) -> Outcome:
    tests = {pair: tables.compare(pair.greater, pair.lesser, figure.column) for pair in pairs}
    measurements = [
        f"{pair}: {convention.describe(test, figure.form, figure.unit)}"
        for pair, test in tests.items()
    ]
    return Outcome(". ".join(measurements), _all_greater(tests.values(), convention))


def _similar_psnr(tables: Tables, convention: Convention) -> Outcome:
    """The paper's ground is that its test finds no difference, which says nothing on a subset."""
    test = tables.compare(HETEROGENEOUS_LEARNED, FIXED_LEARNED, "psnr")
    holds = None if test is None or convention.is_paired else test.unpaired_direction == 0
    return Outcome(convention.describe(test, unit=" dB"), holds)


def _true_labels(tables: Tables, name: str, label: str) -> np.ndarray:
    """Those that built an atom; or once it is learned, those of a good fit, or else NaN."""
    if name in UNLEARNED:
        return tables.labels(name, label)
    is_good = tables.labels(name, "fit_explained") >= tables.facts["good_fit"]
    return np.where(is_good, tables.labels(name, f"fit_{label}"), np.nan)


def _shares_before_and_after(
    tables: Tables, label: str, select: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """Of the heterogeneous bank's non-zeros on labelled atoms, the share on those selected."""
    shares = []
    for name in (HETEROGENEOUS, HETEROGENEOUS_LEARNED):
        labels = _true_labels(tables, name, label)
        labelled = tables.share(name, np.isfinite(labels))
        shares.append(tables.share(name, select(labels)) / np.where(labelled > 0, labelled, np.nan))
    return shares


def _cardinal_bias(tables: Tables, convention: Convention) -> Outcome:
    def is_cardinal(angles: np.ndarray) -> np.ndarray:
        return np.minimum(angle_between(angles, 0), angle_between(angles, 90)) < _CARDINAL_DEG

    before, after = _shares_before_and_after(tables, "orientation_deg", is_cardinal)
    return Outcome(
        f"Median share on horizontal and vertical atoms: {describe_median(before, '.1%')} before, "
        f"{describe_median(after, '.1%')} after; an even share is 16.7%",
        _all_greater([compare_samples(after, before)], convention),
    )


def _widest_band(tables: Tables, convention: Convention) -> Outcome:
    """The paper says "completely unused", so the median image must have no coefficient there."""
    lower_edge = np.unique(tables.labels(HETEROGENEOUS, "bandwidth_deg"))[-2:].mean()
    before, after = _shares_before_and_after(
        tables, "bandwidth_deg", lambda bandwidths: bandwidths > lower_edge
    )
    has_grown = _all_greater([compare_samples(after, before)], convention)
    return Outcome(
        f"Median share: {describe_median(before, '.3%')} before, "
        f"{describe_median(after, '.1%')} after",
        has_grown and bool(np.nanmedian(before) == 0),
    )


def _better_when_pruned(
    pairs: Sequence[_Pair], above: float, tables: Tables, convention: Convention
) -> Outcome:
    all_tests, measurements = [], []
    for pair in pairs:
        per_cutoff = zip(tables.facts["cutoffs"], tables.compare_pruned(*pair), strict=True)
        tests = [test for cutoff, test in per_cutoff if cutoff > above]
        gains = [test.difference.mean for test in tests if test]
        span = f"from {min(gains):+.2f} to {max(gains):+.2f} dB" if gains else TOO_FEW
        measurements.append(f"{pair}: {span}")
        all_tests += tests
    return Outcome(". ".join(measurements), _all_greater(all_tests, convention))


def _laplacian_fits(tables: Tables, convention: Convention) -> Outcome:
    """The paper gives no test, so the fit must beat that of its usual rival, a Gaussian."""
    tests, medians = [], []
    for name in tables.names:
        own, rival = tables.values(name, "distance"), tables.values(name, "gaussian_distance")
        tests.append(compare_samples(rival, own))
        medians.append(f"{name} {describe_median(own, '.3f')} ({describe_median(rival, '.3f')})")
    return Outcome(
        "Median Kolmogorov-Smirnov distances (and a Gaussian's): " + ", ".join(medians),
        _all_greater(tests, convention),
    )


def _follows_spread(correlations: np.ndarray) -> Outcome:
    interval = mean_interval(correlations)
    holds = None if interval is None else interval.low > 0
    return Outcome(f"Spearman's correlation {describe_interval(interval)}", holds)
