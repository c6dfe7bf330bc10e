"""Refusing a code too dense to sample, as early as that shows."""

import math

import numpy as np
import scipy.fft

from striate.errors import DenseCodeError, InputError
from striate.events.noise import box, fit_whitening
from striate.events.sampling.likelihood import Draw, Observation

MAX_COEFFICIENTS = 100_000_000  # each takes 16 bytes

_MAX_EVENTS_PER_SAMPLE = 0.15
# Events may lie this deep on average, but less where many atoms let them trade places.
_MAX_LAYERS = 32
_MAX_LAYERS_TIMES_ATOMS = 64
_ALWAYS_FEW = 50  # events

_SPECTRUM_SAMPLES = 2**14
_SPECTRUM_STEPS = 200
_MUCH_LEFT = 0.25  # of the signal's variance
_CLEAR_COLOUR = 0.1  # what predicting a sample must take off the log of its variance
_AS_GOOD = 0.96  # of that gain

_ADVICE = "`posterior` needs events that seldom overlap; `encode` takes a code of any density"


def require_room(atoms: int, shape: tuple[int, ...]) -> None:
    """Refuse a problem whose tables would not fit in memory."""
    if (count := atoms * math.prod(shape)) > MAX_COEFFICIENTS:
        raise InputError(
            f"the code has {count:,} coefficients, above the limit of 100 million for `posterior`; "
            "cut the signal into parts, or for a long recording use `find_events`"
        )


def require_few_events(observation: Observation, draw: Draw) -> None:
    """Refuse a draw whose events lie so thick that the chains could not mix."""
    count, positions = len(draw.events), observation.signal[0].size
    layers = count * min(observation.atoms[0, 0].size, positions) / positions
    is_thick = layers > np.clip(_MAX_LAYERS_TIMES_ATOMS / len(observation.atoms), 1, _MAX_LAYERS)
    is_crowded = count > _MAX_EVENTS_PER_SAMPLE * observation.known.sum()
    if count > _ALWAYS_FEW and (is_thick or is_crowded):
        raise DenseCodeError(
            f"the code is too dense to sample: it needs over {count:,} events in {positions:,} "
            f"positions, {layers:.2g} deep on average. {_ADVICE}"
        )


def require_noise_unlike_atoms(observation: Observation, residual: np.ndarray) -> None:
    """Refuse a dense code that passes for coloured noise, as a sum of many events is Gaussian.

    It shows in a residual that holds much of the signal, and whose spectrum is the atoms'.
    """
    if residual.var() < _MUCH_LEFT * observation.signal.var():
        return
    channel = int(residual.var(axis=(1, 2, 3)).argmax())
    axes = sum(size > 1 for size in residual.shape[1:])
    side = max(round(_SPECTRUM_SAMPLES ** (1 / axes)), *observation.atoms.shape[2:])
    shape = tuple(np.minimum(residual.shape[1:], side))
    middle = box(np.subtract(residual.shape[1:], shape) // 2, shape)
    part, known = residual[channel][middle], observation.known[channel][middle]
    part = (part - part.sum() / max(known.sum(), 1)) * known
    if not part.any():
        return

    whitening = fit_whitening(part[None], np.ones_like(known)[None])
    by_prediction = math.log(part.var() * whitening.taps[0, 0, 0] ** 2)
    by_atoms = _gain_of_atoms(part, observation.atoms[:, channel])
    if by_prediction > _CLEAR_COLOUR and by_atoms > _AS_GOOD * by_prediction:
        raise DenseCodeError(
            "the code is too dense to sample: much of the signal has the atoms' spectrum, but "
            f"holds no separate events. {_ADVICE}. If it is noise, give its level as `noise`"
        )


def _gain_of_atoms(part: np.ndarray, atoms: np.ndarray) -> float:
    """By how much white noise plus dense atoms beats white noise, in Whittle's likelihood."""
    for window in np.ix_(*(np.hanning(size + 2)[1:-1] for size in part.shape)):
        part = part * np.sqrt(window)  # or the strong bands would leak into the weak
    power = np.abs(scipy.fft.rfftn(part)).ravel() ** 2
    power /= power.mean()
    shapes = [np.abs(scipy.fft.rfftn(atom, part.shape)).ravel() ** 2 for atom in atoms]
    spectra = np.array([np.ones_like(power), *(s / s.mean() for s in shapes if s.any())], "f4")
    power, shares = power.astype("f4"), np.full(len(spectra), 1 / len(spectra), "f4")
    for _ in range(_SPECTRUM_STEPS):  # Fevotte, Bertin and Durrieu's multiplicative update
        inverse = 1 / np.maximum(shares @ spectra, 1e-9)
        shares *= (spectra @ (power * inverse**2)) / (spectra @ inverse)
    return float(np.mean(np.log(inverse) - power * inverse + 1))
