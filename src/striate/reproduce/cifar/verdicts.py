"""The paper's table 1, and whether its pattern appears."""

from typing import NamedTuple

from striate.comparison.conventions import describe_interval
from striate.plotting.document import Claim
from striate.reproduce.banks import FIXED, FIXED_LEARNED, HETEROGENEOUS, HETEROGENEOUS_LEARNED
from striate.reproduce.cifar.protocol import CUTOFFS, DICTIONARIES, Condition
from striate.reproduce.cifar.scores import hits, interval
from striate.storage.records import Rows


def coded(dictionary: str, cutoff: float = 0) -> Condition:
    return Condition("reconstruction", dictionary, cutoff)


_PUBLISHED_CODED = {
    HETEROGENEOUS: (81.69, 75.73, 67.22),
    HETEROGENEOUS_LEARNED: (82.63, 80.68, 74.28),
    FIXED: (79.71, 74.44, 67.82),
    FIXED_LEARNED: (82.45, 80.2, 69.14),
}
PUBLISHED_ACCURACY = {Condition("image"): 82.27} | {
    coded(name, cutoff): accuracy
    for name, accuracies in _PUBLISHED_CODED.items()
    for cutoff, accuracy in zip(CUTOFFS, accuracies, strict=True)
}


class _Pair(NamedTuple):
    better: Condition
    worse: Condition


def paper_claims(networks: Rows) -> list[Claim]:
    rivals = [name for name in DICTIONARIES if name != HETEROGENEOUS_LEARNED]
    starts = {FIXED_LEARNED: FIXED, HETEROGENEOUS_LEARNED: HETEROGENEOUS}
    learning = {
        f"{name} at {cutoff:g}": _Pair(coded(name, cutoff), coded(start, cutoff))
        for name, start in starts.items()
        for cutoff in CUTOFFS[1:]
    }
    claims = {
        "Reconstructions by heterogeneous-learned beat the uncoded image": {
            "gain": _Pair(coded(HETEROGENEOUS_LEARNED), Condition("image"))
        },
        "Before learning and pruning, heterogeneous beats fixed": {
            "gain": _Pair(coded(HETEROGENEOUS), coded(FIXED))
        },
        f"Pruning at {CUTOFFS[-1]:g} costs every bank accuracy": {
            name: _Pair(coded(name), coded(name, CUTOFFS[-1])) for name in DICTIONARIES
        },
        "Under pruning, each learned bank beats its start": learning,
    }
    for cutoff in CUTOFFS[1:]:
        claims[f"Pruned at {cutoff:g}, heterogeneous-learned is the best"] = {
            f"over {name}": _Pair(coded(HETEROGENEOUS_LEARNED, cutoff), coded(name, cutoff))
            for name in rivals
        }
    return [_all_better(statement, pairs, networks) for statement, pairs in claims.items()]


def _all_better(statement: str, pairs: dict[str, _Pair], networks: Rows) -> Claim:
    """It holds if every difference's interval lies above zero, and not if any lies below."""
    gains, measurements = [], []
    for name, (better, worse) in pairs.items():
        gain = interval(hits(networks, better) - hits(networks, worse))
        published = PUBLISHED_ACCURACY[better] - PUBLISHED_ACCURACY[worse]
        gains.append(gain)
        measurements.append(f"{name}: {describe_interval(gain, '+.1f')} (paper {published:+.1f})")
    holds = None
    if any(gain.high < 0 for gain in gains):
        holds = False
    elif all(gain.low > 0 for gain in gains):
        holds = True
    return Claim(statement, "; ".join(measurements), holds)
