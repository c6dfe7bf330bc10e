"""How sure a convolutional code is, from one signal alone."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.prepare import Prepared, known_samples, prepare
from striate.coding.settings import Settings
from striate.coding.streaming.stretches import read_whole
from striate.errors import ConvergenceWarning, InputError
from striate.events.sampling.belief import Posterior
from striate.events.sampling.chains import CHAINS, Chains
from striate.events.sampling.density import require_room
from striate.events.sampling.likelihood import Draw, Observation
from striate.events.sampling.run import MAX_DISAGREEMENT, Given, Run
from striate.model.dictionary import DictionaryLike, as_dictionary
from striate.recordings.read import is_recording, read_recording
from striate.runtime.threads import Team, count_cores
from striate.validation import positive_number, real_array, whole_number

_BASELINE_PARTS = 8


def posterior(
    signal: ArrayLike,
    dictionary: DictionaryLike,
    *,
    mask: ArrayLike | None = None,
    nonnegative: bool = False,
    noise: float | None = None,
    rate: ArrayLike | None = None,
    slab: ArrayLike | None = None,
    seed: int = 0,
    max_sweeps: int = 1000,
    threads: int | None = None,
) -> Posterior:
    """Sample the codes that could have made a signal, under a spike-and-slab prior.

    The signal, after the dictionary's preprocessing, is `sum_k atom_k * map_k` plus Gaussian noise,
    with atoms cut off at the edges. The noise's level, colour and mean are fitted, and so are how
    often each atom occurs, its `rate`, and how strongly, its `slab`.

    Args:
        signal: Has exactly the axes of one atom, or is a recording, as in `encode`.
        dictionary: A `Dictionary`, a preset's name or a file. Its penalty is not used.
        mask: True where the signal is known; of its shape, with or without the channels.
        nonnegative: Forbid negative coefficients.
        noise: Says that the noise is white, of mean zero and of this standard deviation.
        rate: Fixes the probability that a coefficient is not zero: a number, or `(K,)`. It is not
            the sampling rate.
        slab: Fixes the standard deviation of such a coefficient, about zero: a number, or `(K,)`.
        seed: The same seed gives the same result.
        max_sweeps: The budget of each chain, if they do not agree after the first 148.
        threads: By default, every core. The result does not depend on it.

    Returns:
        The posterior, with the clean signal's `mean` and `interval`, and the `events`.

    Raises:
        DenseCodeError: If the signal needs so many events that no chain could mix.

    Warns:
        ConvergenceWarning: If the chains still disagree when the budget runs out.
    """
    dictionary = as_dictionary(dictionary)
    if is_recording(signal):
        signal, mask, _ = read_whole(read_recording(signal), dictionary, mask, Settings())
    source = real_array(signal, "the signal")
    require_room(len(dictionary), dictionary.without_channels(source.shape))
    prepared = prepare(source, dictionary, mask)
    detail = prepared.detail.astype(np.float64)
    known = np.ones(detail.shape, bool) if prepared.mask is None else prepared.mask
    atoms = np.array(dictionary.to_canonical(dictionary.atoms), np.float64, order="C")
    if not known.any() or not atoms.any():
        raise InputError("there is nothing to judge: the mask or the atoms are all zero")

    # The chains see a signal of variance 1 and atoms of norm 1, so units decide nothing.
    unit = _deviation(detail[known])
    norms = np.array([np.hypot.reduce(atom, axis=None) or 1.0 for atom in atoms])
    observation = Observation(detail / unit, known, atoms / norms[:, None, None, None, None])
    amplitude_unit = unit / norms
    given = Given(
        noise=None if noise is None else positive_number(noise, "noise") / unit,
        rate=None if rate is None else _per_atom(rate, "rate", len(atoms), limit=1),
        slab=None if slab is None else _per_atom(slab, "slab", len(atoms)) / amplitude_unit,
        nonnegative=bool(nonnegative),
    )
    rng = np.random.default_rng(whole_number(seed, "seed", minimum=0))
    max_sweeps = whole_number(max_sweeps, "max_sweeps")
    with Team(count_cores(threads)) as team:
        run = Run(observation, given, Chains(detail.shape[1:], atoms.shape[2:], rng, team))
        draws, disagreement, sweeps = run.sample(max_sweeps)
    if disagreement > MAX_DISAGREEMENT:
        message = (
            f"after {sweeps} sweeps the chains disagree on {disagreement:.0%} of the events, so "
            "their probabilities are rough; raise max_sweeps, or use atoms that fit better"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    residuals = np.array([observation.residual(draw) for draw in draws[-CHAINS:]])
    is_fitted = noise is None
    baseline = _steady_baseline(residuals.mean(axis=0), known) * is_fitted
    lowpass, contrast = _removed_by_preprocessing(prepared)
    return Posterior(
        noise=float(noise or unit * np.sqrt(np.mean(np.square(residuals - baseline)[:, known]))),
        is_coloured=run.likelihood.whitening.is_coloured,
        rate=run.prior.rate,
        slab_mean=run.prior.mean * amplitude_unit,
        slab_deviation=run.prior.deviation * amplitude_unit,
        disagreement=disagreement,
        sweeps=sweeps,
        _dictionary=dictionary,
        _draws=[Draw(events, sizes * amplitude_unit[events[:, 3]]) for events, sizes in draws],
        _offset=np.broadcast_to(lowpass + contrast * unit * baseline, detail.shape),
        _gain=np.broadcast_to(contrast, detail.shape),
    )


def _steady_baseline(residual: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each channel's mean, or zero if its parts differ by so much that it may be slow noise."""
    baseline = np.zeros((len(residual), 1, 1, 1))
    for channel, (samples, is_known) in enumerate(zip(residual, known, strict=True)):
        if len(values := samples[is_known]) >= _BASELINE_PARTS:
            means = [part.mean() for part in np.array_split(values, _BASELINE_PARTS)]
            baseline[channel] = values.mean() * (abs(values.mean()) > 3 * np.std(means))
    return baseline


def _removed_by_preprocessing(prepared: Prepared) -> tuple[np.ndarray | float, np.ndarray | float]:
    """The low-pass and the contrast, in more than the 16 bits that a code keeps."""
    dictionary = prepared.dictionary
    if dictionary.preprocessing is None:
        return 0.0, 1.0
    samples = known_samples(prepared.source, dictionary, prepared.mask)
    _, lowpass, contrast = dictionary.preprocessing.split(samples, prepared.mask)
    return lowpass, 1.0 if contrast is None else contrast


def _deviation(values: np.ndarray) -> float:
    """The standard deviation, without overflow; for a constant, any positive number."""
    peak = float(np.abs(values).max()) or 1.0
    return peak * max(float(np.std(values / peak)), 1e-6)


def _per_atom(values: ArrayLike, name: str, atoms: int, limit: float = np.inf) -> np.ndarray:
    array = real_array(values, name).astype(np.float64)
    if array.shape not in ((), (atoms,)) or not ((array > 0) & (array < limit)).all():
        bounds = "positive" if limit == np.inf else f"between 0 and {limit:g}"
        raise InputError(
            f"{name} must be one number or one for each of the {atoms} atoms, {bounds}; "
            f"got {values!r}"
        )
    return np.broadcast_to(array, atoms)
