"""The working-set solver's scans, and the lower bound that they prove.

Most scans only look for candidates, and use rounded atoms. Their bound allows for the worst
rounding error, so it holds, but an exact scan may be needed to close the gap.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from striate.objective.problem import Problem
from striate.operators.convolution import Convolution, Scores, Selection, Support
from striate.operators.kernels.scan_table import ScanTable, scan_seconds
from striate.solvers.tuning import WorkingSetTuning

_FAST_SCAN_ERROR = 1e-3  # far more than any


class Outlook(NamedTuple):
    """What an exact scan of a scouted dual would probably prove, and the tiles that it needs.

    The tiles of one dual say nothing of where another's largest score lies, so they stay with it.
    """

    dual: np.ndarray
    bound: float = 0.0
    doubtful_tiles: np.ndarray = np.empty(0, np.int64)


class Scanner:
    """Scans the duals of one problem, and keeps the best bounds."""

    def __init__(
        self, problem: Problem, operator: Convolution, tol: float, tuning: WorkingSetTuning
    ) -> None:
        self._problem, self._operator, self._tuning = problem, operator, tuning
        self._fast = tol > tuning.fast_scan_margin * problem.rounding
        self._selection = Selection(
            problem.penalty.floor, tuning.candidate_score, tuning.candidate_share_of_best
        )
        self.lower_bound = 0.0  # proved
        self.likely_bound = 0.0  # the best that exact scans would have proved
        self._rounded_scans, self._error = 0, 0.0
        self._scan_seconds = scan_seconds(problem.atoms, problem.positions)
        self._near_misses: Support | None = None
        has_weights = problem.penalty.weights is not None  # which a list would have to look up
        self._widest_margin = 0 if has_weights else tuning.widest_near_miss_margin
        self._uses_left = 0

    def scout(
        self, dual: np.ndarray, violation: float, round_seconds: float
    ) -> tuple[np.ndarray, Outlook]:
        """Choose candidates, as bits, in the way that suits the last round's violation and cost."""
        problem, tuning = self._problem, self._tuning
        margin = max(tuning.near_miss_margin * violation, tuning.least_near_miss_margin)
        if self._uses_left <= 0 or margin > tuning.widest_near_miss_margin:
            self._near_misses, self._uses_left = None, 0
            is_dear = self._scan_seconds > tuning.dear_scan * round_seconds
            if is_dear and margin < self._widest_margin:
                self._list_near_misses(dual, margin)

        if self._near_misses is None:
            scores = self._scan_roughly(dual, self._selection)
            largest, chosen, doubtful = scores.likely_largest, scores.chosen, scores.doubtful_tiles
        else:
            self._uses_left -= 1
            doubtful = np.arange(self._operator.tiles)
            largest, chosen = self._operator.choose_among(
                self._near_misses, problem.penalty.atom_thresholds, dual, self._selection
            )
        outlook = Outlook(dual, problem.data.dual_value(dual, largest), doubtful)
        self.likely_bound = max(self.likely_bound, outlook.bound)
        return chosen, outlook

    def _list_near_misses(self, dual: np.ndarray, margin: float) -> None:
        operator, tuning = self._operator, self._tuning
        wide = self._selection._replace(min_score=1 - margin, min_share_of_best=0.0)
        self._near_misses = operator.listed(self._scan_roughly(dual, wide).chosen)
        self._uses_left = tuning.near_miss_uses
        if operator.seconds(self._near_misses) > tuning.near_miss_cost * self._scan_seconds:
            self._uses_left, self._widest_margin = 1, margin / 2

    def _scan_roughly(self, dual: np.ndarray, selection: Selection) -> Scores:
        tuning = self._tuning
        # Now and then an exact scan shows the supervisor, and the user, that the gap is closing.
        rounded = self._rounded_scans < tuning.rounded_scans and self._error < tuning.max_scan_error
        scores = self._scan(self._rounded_table if rounded else self._exact_table, dual, selection)
        self._rounded_scans = self._rounded_scans + 1 if rounded else 0
        self._error = (scores.largest - scores.likely_largest) / max(scores.likely_largest, 1)
        return scores

    def sharpen(self, outlook: Outlook) -> None:
        """Prove an outlook, by scanning again where its dual's largest score may lie."""
        if len(outlook.doubtful_tiles):
            self._scan(self._exact_table, outlook.dual, self._selection, outlook.doubtful_tiles)

    def scan(self, dual: np.ndarray) -> Scores:
        """An exact scan, after which any list of near misses is made anew."""
        self._near_misses, self._uses_left = None, 0
        return self._scan(self._exact_table, dual, self._selection)

    def scan_signal(self, signal: np.ndarray) -> Scores:
        """Scan the zero code's dual; with the least rounding error, if it may be feasible."""
        scores = self._scan_roughly(signal, self._selection)
        if (scores.by_tile - scores.errors).max() > 1 + _FAST_SCAN_ERROR:
            return scores
        return self._scan(self._problem.scan_table(self._operator), signal, self._selection)

    @cached_property
    def _rounded_table(self) -> ScanTable:
        return self._problem.scan_table(self._operator, self._fast, rounded=True)

    @cached_property
    def _exact_table(self) -> ScanTable:
        return self._problem.scan_table(self._operator, self._fast)

    def _scan(
        self,
        table: ScanTable,
        dual: np.ndarray,
        selection: Selection,
        tiles: np.ndarray | None = None,
    ) -> Scores:
        problem = self._problem
        scores = self._operator.scan(table, problem.penalty.weights, dual, selection, tiles)
        self.lower_bound = max(self.lower_bound, problem.data.dual_value(dual, scores.largest))
        self.likely_bound = max(self.likely_bound, self.lower_bound)
        return scores
