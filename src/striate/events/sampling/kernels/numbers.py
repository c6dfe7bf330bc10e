"""Random numbers from an explicit state, and special functions that a compiler can vectorise."""

import math

import numpy as np

from striate.events.kernels import subroutine

NEGLIGIBLE = -32.0  # a log weight this far below the largest counts as no weight


@subroutine
def uniform(state: np.ndarray) -> float:
    """A draw from (0, 1), by Steele, Lea and Flood's SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return ((bits >> np.uint64(14)) + 0.5) * 2.0**-50


@subroutine
def below(state: np.ndarray, count: int) -> int:
    """A whole number from 0 to `count - 1`."""
    return int(uniform(state) * count)


@subroutine
def normal(state: np.ndarray) -> float:
    """A standard normal draw, by Leva's ratio of uniforms, which seldom needs a logarithm."""
    while True:
        u, v = uniform(state), 1.7156 * (uniform(state) - 0.5)
        x, y = u - 0.449871, abs(v) + 0.386595
        q = x**2 + y * (0.196 * y - 0.25472 * x)
        if q < 0.27597 or (q <= 0.27846 and v**2 <= -4 * u**2 * math.log(u)):
            return v / u


@subroutine
def normal_above(state: np.ndarray, bound: float) -> float:
    """A standard normal draw, given that it exceeds `bound`; far out, by Robert's method."""
    rate = (bound + math.sqrt(bound**2 + 4)) / 2
    while True:
        if bound < 0:
            value = normal(state)
            if value > bound:
                return value
        else:
            value = bound - math.log(uniform(state)) / rate
            if uniform(state) < math.exp(-0.5 * (value - rate) ** 2):
                return value


@subroutine
def decay(exponent: float) -> float:
    """`exp(exponent)` for an exponent of at most 0: a Taylor series, squared six times."""
    x = max(exponent, NEGLIGIBLE) * (1 / 64)
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        value *= value
    return value if exponent > NEGLIGIBLE else 0.0


@subroutine
def scaled_tail(z: float) -> float:
    """`P(Z > z) exp(z^2 / 2)` for z of at least 0 (Abramowitz and Stegun, 26.2.17)."""
    t = 1 / (1 + 0.2316419 * z)
    series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    return t * (0.319381530 + t * (-0.356563782 + t * series)) / math.sqrt(2 * math.pi)
