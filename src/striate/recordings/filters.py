"""Zero-phase filters, given in hertz."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from striate.errors import InputError
from striate.validation import positive_number

# Each filter runs forwards and backwards, which doubles these orders. A steep high-pass would ring
# around every large event, and the ringing would pass for events.
_HIGHPASS_ORDER = 2
_LOWPASS_ORDER = 4
_NOTCH_WIDTH_HZ = 2.0
_MAX_HARMONICS = 10
_FORGOTTEN = 1e-10  # what is left of an impulse's response where it counts as ended


class Filter(NamedTuple):
    """Butterworth filters and notches, as second-order sections."""

    sections: np.ndarray
    memory: int  # the samples after which an impulse is forgotten

    @classmethod
    def design(
        cls, rate: float, highpass: float | None, lowpass: float | None, notch: float | None
    ) -> "Filter":
        """The filter with these frequencies, of which at least one is given."""
        import scipy.signal  # it takes half a second, which an unfiltered recording need not pay

        highpass = _frequency(highpass, "highpass", rate)
        lowpass = _frequency(lowpass, "lowpass", rate)
        notch = _frequency(notch, "notch", rate)
        if highpass and lowpass and highpass >= lowpass:
            raise InputError(
                f"highpass ({highpass:g} Hz) must lie below lowpass ({lowpass:g} Hz), "
                "or nothing is left"
            )
        butter = partial(scipy.signal.butter, output="sos", fs=rate)
        parts = []
        if highpass:
            parts.append(butter(_HIGHPASS_ORDER, highpass, "high"))
        if lowpass:
            parts.append(butter(_LOWPASS_ORDER, lowpass, "low"))
        if notch:
            for harmonic in np.arange(notch, rate / 2, notch)[:_MAX_HARMONICS]:
                quality = harmonic / _NOTCH_WIDTH_HZ
                parts.append(np.concatenate(scipy.signal.iirnotch(harmonic, quality, rate)))
        sections = np.vstack(parts)
        slowest_pole = max(np.abs(np.roots(section[3:])).max() for section in sections)
        return cls(sections, math.ceil(math.log(_FORGOTTEN) / math.log(slowest_pole)))

    @property
    def reach(self) -> int:
        """How far away a sample can matter: it may also fill a gap that lies within `memory`."""
        return 2 * self.memory

    def apply(self, samples: np.ndarray) -> None:
        """Filter one channel in place, mirrored at its ends. Gaps hold their nearest sample."""
        import scipy.signal

        missing = np.isnan(samples)
        if missing.all():
            return
        if missing.any():
            known = np.flatnonzero(~missing)
            nearest = np.searchsorted((known[:-1] + known[1:]) / 2, np.flatnonzero(missing))
            samples[missing] = samples[known[nearest]]
        padding = min(self.memory, len(samples) - 1)
        samples[:] = scipy.signal.sosfiltfilt(
            self.sections, samples, padtype="even", padlen=padding
        )
        samples[missing] = np.nan


def _frequency(value: float | None, name: str, rate: float) -> float | None:
    if value is None:
        return None
    hertz = positive_number(value, name)
    if hertz >= rate / 2:
        raise InputError(
            f"{name} is in hertz and must lie below {rate / 2:g}, half the rate; got {hertz:g}"
        )
    return hertz
