"""Accuracies and their differences, with intervals that cover both the seeds and the images."""

import numpy as np
import scipy.stats

from striate.analysis import Interval
from striate.analysis.statistics import SIGNIFICANCE
from striate.reproduce.cifar.protocol import Condition
from striate.storage.records import Rows


def hits(networks: Rows, condition: Condition) -> np.ndarray:
    """100 where a network of this row is right and 0 elsewhere, `(seeds, test images)`."""
    return 100.0 * networks.where(**condition._asdict()).column("correct")


def interval(scores: np.ndarray) -> Interval:
    """The mean of `(seeds, images)` scores, with its 95% interval.

    The variances of the means by seed and by image add up, and have Satterthwaite's degrees of
    freedom. With one seed, only the images count.
    """
    samples = [means for means in (scores.mean(axis=1), scores.mean(axis=0)) if len(means) > 1]
    variances = np.array([means.var(ddof=1) / len(means) for means in samples])
    mean, variance, half_width = float(scores.mean()), variances.sum(), 0.0
    if variance > 0:
        freedom = variance**2 / (variances**2 / [len(means) - 1 for means in samples]).sum()
        half_width = float(scipy.stats.t.isf(SIGNIFICANCE / 2, freedom) * np.sqrt(variance))
    return Interval(mean, mean - half_width, mean + half_width, scores.size)
