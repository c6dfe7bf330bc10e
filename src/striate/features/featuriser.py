"""All that a fitted transformer does to a signal, as one value that can be sent to workers."""

from dataclasses import dataclass

import numpy as np

from striate.coding.doubts import Doubt
from striate.coding.driver import encode_prepared
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.features.pooling import Pooling
from striate.model.dictionary import Dictionary
from striate.validation import float_type


@dataclass(frozen=True)
class Featuriser:
    """Codes and pools each signal by itself."""

    dictionary: Dictionary
    settings: Settings  # with the absolute penalty
    pooling: Pooling
    divisor: float  # that of the training signals' type, whatever type later ones have
    unit: float  # the training signals' scale, in the units of a code

    def __call__(self, signals: list[np.ndarray], threads: int) -> list[tuple[np.ndarray, Doubt]]:
        """Each signal's features, and any doubt about its code."""
        results = []
        for signal in signals:
            samples = np.divide(signal, self.divisor, dtype=float_type(signal.dtype))
            # The penalty is absolute, so no scale need be found.
            prepared = prepare(samples, self.dictionary, scale=1, settings=self.settings)
            (code,) = encode_prepared([prepared], self.settings, threads)
            results.append((self.pooling(code) / self.unit, Doubt.of(code)))
        return results
