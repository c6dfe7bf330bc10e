"""`posterior` on planted events beside the lasso, and on calcium traces beside OASIS."""

import statistics
import warnings

import numpy as np
import scipy.signal
from measure import run_parts, timed
from oasis.functions import deconvolve

import striate

SAMPLES, SPACING, TOLERANCE = 100_000, 100, 5
TICKS = np.linspace(-1, 1, 49)
TONES = np.array(
    [
        np.hanning(49) * np.cos(np.pi * f * TICKS + p)
        for f, p in ((1, 1.5), (2.5, 0), (4, 1), (7, 2))
    ]
)
TONES /= np.linalg.norm(TONES, axis=1, keepdims=True)
BANK = striate.Dictionary(TONES)
SEEDS = (10, 11)

CALCIUM_RATE = 100
RISE, DECAY = 0.05, 1.0  # seconds
CALCIUM_BIN = 4  # samples: the spikefinder challenge scores at 25 Hz


def plant(noise, memory, seed):
    """Standard normal amplitudes, in noise whose neighbours have the correlation `memory`."""
    rng = np.random.default_rng(seed)
    code = rng.standard_normal((4, SAMPLES)) * (rng.random((4, SAMPLES)) < 0.25 / SPACING)
    clean = sum(np.convolve(row, atom, "same") for row, atom in zip(code, TONES, strict=True))
    errors = scipy.signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=SAMPLES))
    return code, clean, clean + noise * errors


def decibels(clean, estimate):
    return 10 * np.log10(clean.var() / np.mean((estimate - clean) ** 2))


def score(noise, memory, seed):
    code, clean, signal = plant(noise, memory, seed)
    belief = striate.posterior(signal, BANK)
    events = belief.events(TOLERANCE)
    happened = [
        code[atom, max(at - TOLERANCE, 0) : at + TOLERANCE + 1].any()
        for atom, at in zip(events.atom, events.position, strict=True)
    ]
    errors = np.bincount((events.probability * 9.99).astype(int), events.probability - happened)
    low, high = belief.interval(0.9)
    coverage = ((low <= clean) & (clean <= high))[high - low > noise / 10].mean()
    lassos = (
        striate.encode(signal, BANK, penalty=factor * noise).reconstruct()
        for factor in (1, 1.5, 2, 2.5, 3, 3.5, 4, 5)
    )
    with warnings.catch_warnings(action="ignore", category=striate.EmptyCodeWarning):
        best_lasso = max(decibels(clean, estimate) for estimate in lassos)
    return np.abs(errors).sum() / len(events), coverage, decibels(clean, belief.mean), best_lasso


def planted(_):
    for memory in (0, 0.9):
        for noise in (0.4, 0.2, 0.1, 0.03, 0.01):
            error, coverage, ours, lasso = np.mean([score(noise, memory, s) for s in SEEDS], axis=0)
            print(
                f"noise {noise}, correlation {memory}: calibration error {error:.3f}, "
                f"coverage {coverage:.1%}, {ours:.1f} dB against the best lasso's {lasso:.1f}",
                flush=True,
            )


def speed(_):
    for memory in (0, 0.9):
        signal = plant(0.1, memory, SEEDS[0])[2]
        runs = [timed(striate.posterior, signal, BANK) for _ in range(4)][1:]
        seconds, belief = statistics.median(seconds for seconds, _ in runs), runs[0][1]
        print(
            f"correlation {memory}: {seconds:.2f} s for {SAMPLES:,} samples; then events "
            f"{timed(belief.events)[0]:.2f} s, an interval {timed(belief.interval)[0]:.2f} s"
        )


def binned_correlation(estimate, spikes, delay=0):
    whole = len(spikes) // CALCIUM_BIN * CALCIUM_BIN
    series = np.array([np.roll(estimate, -delay)[:whole], spikes[:whole]])
    return np.corrcoef(series.reshape(2, -1, CALCIUM_BIN).sum(axis=2))[0, 1]


def mean_spikes(trace):
    """The mean code, moved from the transient's middle to its onset."""
    seconds = np.arange(1, 4 * DECAY * CALCIUM_RATE + 1) / CALCIUM_RATE
    transient = np.exp(-seconds / DECAY) * (1 - np.exp(-seconds / RISE))
    belief = striate.posterior(trace, striate.Dictionary([transient]), nonnegative=True)
    return np.roll(belief.mean_code[0], -(len(transient) // 2))


def calcium(data):
    """One transient serves all cells. The recorded spikes serve only to score."""
    traces, spikes = (
        striate.read_recording(data / f"recordings/spikefinder-{kind}.csv", rate=CALCIUM_RATE)
        for kind in ("calcium", "spikes")
    )
    known = np.isfinite(traces.values)
    truths = [row[is_known] for row, is_known in zip(spikes.values, known, strict=True)]
    cells = [row[is_known] for row, is_known in zip(traces.values, known, strict=True)]
    same_transient = {"tau_d": DECAY, "tau_r": RISE, "framerate": CALCIUM_RATE}
    methods = {
        "OASIS, at its defaults": lambda trace: deconvolve(trace)[1],
        "OASIS, given the transient": lambda trace: deconvolve(trace, **same_transient)[1],
        "posterior": mean_spikes,
    }
    for name, method in methods.items():
        pairs = list(zip(map(method, cells), truths, strict=True))
        table = np.array([[binned_correlation(*pair, lag) for pair in pairs] for lag in range(16)])
        print(
            f"{name}: {table[0].mean():.3f} ({table[0].round(2)}); "
            f"at its best delay {table.mean(axis=1).max():.3f}"
        )


if __name__ == "__main__":
    run_parts(__doc__, [planted, speed, calcium])
