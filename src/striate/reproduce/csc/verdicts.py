"""From a claim's outcomes under each protocol to one verdict."""

from typing import NamedTuple

from striate.comparison.conventions import PAPERS
from striate.reproduce.csc.claims import ON_A_SUBSET, Outcome, Test
from striate.reproduce.csc.evidence import Evidence, Variation

RULES = (
    "A difference holds if Mann-Whitney's test, the paper's, finds it at p < 0.05. A claim is "
    "reproduced if it holds as published. It is not robust to a change if it fails under our "
    "controls and that change alone ends it on a subset of the images, or if it holds with the "
    "authors' unfinished codes but not with converged ones. Subsets are judged by Wilcoxon's "
    "signed-rank test. Learned atoms are labelled by a log-Gabor fit."
)

_NOT_RUN = Outcome("This run did not include it", None)
_PAPERS_IMAGES = 596  # four of its 600 are copies
_NOT_ROBUST = "reproduced, but not robust to"


class Judgement(NamedTuple):
    published: Outcome
    controls: Outcome
    verdict: str


def judge(test: Test, evidence: Evidence) -> Judgement:
    """Judge one claim twice."""
    published = test(evidence.published, PAPERS) if evidence.has_published else _NOT_RUN
    controls = test(evidence.controls, PAPERS)
    return Judgement(published, controls, _verdict(test, evidence, published, controls))


def _verdict(test: Test, evidence: Evidence, published: Outcome, controls: Outcome) -> str:
    if published.holds is None or controls.holds is None:
        return "not judged"
    if published.holds and controls.holds:
        return "reproduced"
    if published.holds:
        causes = [words for words, change in evidence.changes().items() if _is_ended(test, change)]
        return f"{_NOT_ROBUST} {', or to '.join(causes) or 'our controls together'}"
    if _is_ended(test, evidence.convergence()):
        return f"{_NOT_ROBUST} solving to convergence"
    is_small_run = len(evidence.published.images) < _PAPERS_IMAGES
    if is_small_run and test(evidence.published, ON_A_SUBSET).holds:
        return "not judged: a paired test finds it, and the paper's may with more images"
    return "not reproduced"


def _is_ended(test: Test, variation: Variation) -> bool:
    return [test(tables, ON_A_SUBSET).holds for tables in variation] == [True, False]
