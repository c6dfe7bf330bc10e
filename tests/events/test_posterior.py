import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats

import striate
from striate.events.noise import Whitening
from striate.events.sampling.chains import Chains
from striate.events.sampling.likelihood import Likelihood, Observation
from striate.events.sampling.prior import Prior
from striate.runtime.threads import Team

TICKS = np.linspace(-1, 1, 33)
TONES = np.array([np.hanning(33) * np.cos(np.pi * f * TICKS + f) for f in (1.5, 4)])
TONES /= np.linalg.norm(TONES, axis=1, keepdims=True)
BANK = striate.Dictionary(TONES)


def planted(noise, length=20_000, density=0.004, memory=0.0, seed=0):
    rng = np.random.default_rng(seed)
    code = rng.standard_normal((2, length)) * (rng.random((2, length)) < density)
    clean = sum(np.convolve(row, atom, "same") for row, atom in zip(code, TONES, strict=True))
    errors = scipy.signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=length))
    return code, clean, clean + noise * errors


def design_matrix(atoms, shape):
    """A column for each position and atom, from `(K, channels, d, h, w)` atoms."""
    columns = []
    for position, atom in itertools.product(np.ndindex(shape), atoms):
        padded = np.zeros((len(atom), *np.add(shape, atom.shape[1:])))
        padded[:, *(slice(p, p + n) for p, n in zip(position, atom.shape[1:], strict=True))] = atom
        inner = (slice(n // 2, n // 2 + s) for n, s in zip(atom.shape[1:], shape, strict=True))
        columns.append(padded[:, *inner].ravel())
    return np.transpose(columns)


def enumerate_posterior(design, signal, prior):
    """Each coefficient's probability and mean, summed over all supports; the noise is white."""
    count = design.shape[1]
    rate, mean, deviation = (np.resize(part, count) for part in prior[:3])
    normals = np.random.default_rng(0).standard_normal((4000, count))
    total, chances, means = 0.0, np.zeros(count), np.zeros(count)
    for support in map(np.array, itertools.product([False, True], repeat=count)):
        columns, centre, spread = design[:, support], mean[support], deviation[support]
        covariance = np.eye(len(signal)) + (columns * spread**2) @ columns.T
        weight = scipy.stats.multivariate_normal.pdf(signal, columns @ centre, covariance)
        weight *= np.where(support, rate, 1 - rate).prod()
        variance = np.linalg.inv(columns.T @ columns + np.diag(spread**-2))
        amplitudes = variance @ (columns.T @ signal + centre / spread**2)
        if prior.nonnegative:
            tries = amplitudes + normals[:, support] @ np.linalg.cholesky(variance).T
            allowed = tries[(tries > 0).all(axis=1)]
            weight *= len(allowed) / len(tries) / scipy.stats.norm.cdf(centre / spread).prod()
            amplitudes = allowed.sum(axis=0) / max(len(allowed), 1)
        total += weight
        chances += weight * support
        means[support] += weight * amplitudes
    return chances / total, means / total


@pytest.mark.parametrize(
    ("shape", "atom_shape", "options"),
    [
        ((1, 1, 5), (2, 1, 1, 1, 3), set()),
        ((1, 1, 10), (1, 1, 1, 1, 4), {"masked", "coloured"}),
        ((1, 1, 4), (2, 1, 1, 1, 3), {"nonnegative"}),
        ((1, 2, 5), (1, 2, 1, 2, 3), {"masked"}),
    ],
)
def test_the_chains_match_exact_enumeration(shape, atom_shape, options):
    rng = np.random.default_rng(1)
    atoms = rng.normal(0.5, 1, atom_shape)
    design = design_matrix(atoms, shape)
    signal = design[:, [2, 5]] @ [1.5, 1.0] + rng.standard_normal(len(design))
    known = np.ones((atom_shape[1], *shape), bool)
    known.flat[6:7] = "masked" not in options
    whitening, matrix, counted = Whitening.white(np.ones(len(known))), np.eye(len(design)), known
    if "coloured" in options:
        whitening = Whitening(np.array([[0, 0, 0], [0, 0, 1]]), np.array([[[1.0]], [[-0.6]]]))
        matrix = matrix - 0.6 * np.eye(len(design), k=-1)
        counted = known.ravel() & np.append(False, known.ravel()[:-1])
    matrix = matrix[counted.ravel()]
    slab = np.array([[0.25, 0.1], [0.5, -0.2], [1.2, 0.8]])[:, : len(atoms)]
    prior = Prior(*slab, "nonnegative" in options)
    chances, means = enumerate_posterior(matrix @ design, matrix @ signal, prior)

    observation = Observation(signal.reshape(known.shape) * known, known, atoms)
    tables = Likelihood(observation, whitening, np.zeros((len(known), 1, 1, 1))).tables
    chains, codes = Chains(shape, atom_shape[2:], rng, Team()), []
    for _ in range(1000):
        chains.advance(tables, prior, 1.0, sweeps=12)
        for events, amplitudes in chains.draws():
            codes.append(np.zeros((*shape, len(atoms))))
            codes[-1][*events.T] = amplitudes
    codes = np.reshape(codes, (len(codes), -1))
    np.testing.assert_allclose((codes != 0).mean(axis=0), chances, atol=0.025)
    np.testing.assert_allclose(codes.mean(axis=0), means, atol=0.045)


@pytest.mark.parametrize(("noise", "memory"), [(0.15, 0), (0.02, 0), (0.1, 0.9)])
def test_probabilities_and_intervals_hold_with_everything_fitted(noise, memory):
    code, clean, signal = planted(noise, 60_000, memory=memory)
    belief = striate.posterior(signal, BANK)
    assert belief.converged
    assert belief.is_coloured == (memory > 0)
    assert belief.noise == pytest.approx(noise, rel=0.03)
    np.testing.assert_allclose(belief.rate, 0.004, rtol=0.25)

    events = belief.events(tolerance=3)
    spans = zip(events.atom, events.position, strict=True)
    happened = np.array([code[atom, max(at - 3, 0) : at + 4].any() for atom, at in spans])
    errors = np.bincount((events.probability * 4.99).astype(int), events.probability - happened)
    assert np.abs(errors).sum() / len(events) < 0.04
    assert 0.5 < happened.sum() / np.count_nonzero(code) <= 1  # none is listed twice

    low, high = belief.interval(0.9)
    assert 0.87 < ((low <= clean) & (clean <= high))[high - low > noise / 10].mean() < 0.94
    assert np.mean((belief.mean - clean) ** 2) == pytest.approx(np.mean(belief.std**2), rel=0.2)


def test_neither_units_nor_threads_change_the_result():
    *_, signal = planted(0.1, 8000)
    first = striate.posterior(signal, BANK, threads=1)
    second = striate.posterior(signal * 2.0**-20, striate.Dictionary(TONES * 4), threads=3)
    np.testing.assert_array_equal(first.mean, second.mean * 2.0**20)
    np.testing.assert_array_equal(first.events().amplitude, second.events().amplitude * 2.0**22)
    assert not np.array_equal(first.mean, striate.posterior(signal, BANK, seed=1).mean)


def test_spots_on_a_background_are_found_through_a_mask():
    rng = np.random.default_rng(0)
    spot = np.outer(*[scipy.signal.windows.gaussian(7, 1.2)] * 2)
    code = np.zeros((60, 70))
    code[5::12, 4::15] = rng.uniform(3, 6, (5, 5))
    clean = 10 + scipy.signal.convolve(code, spot, "same")
    known = rng.random(code.shape) > 0.2
    image = np.where(known, clean + 0.3 * rng.standard_normal(code.shape), np.nan)
    belief = striate.posterior(image, striate.Dictionary([spot]), mask=known, nonnegative=True)
    events = belief.events(tolerance=1, min_probability=0.5)
    np.testing.assert_array_equal(events.position, np.argwhere(code))
    np.testing.assert_allclose(events.amplitude, code[code > 0], atol=0.6)
    assert list(events.to_table()) == ["atom", "y", "x", "amplitude", "probability"]
    assert np.std(belief.mean - clean) < 0.05
    assert belief.sample_codes(3).shape == (3, 1, 60, 70)
    assert belief.sample_codes(3).min() == 0


def test_a_recording_brings_its_gaps_as_a_mask():
    *_, clean, _ = planted(0, 1500)
    signal = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    signal[700:720] = np.nan
    masked = striate.posterior(signal, BANK, mask=~np.isnan(signal))
    belief = striate.posterior(striate.read_recording(signal, rate=1), BANK)
    np.testing.assert_array_equal(belief.mean, masked.mean)


def test_noise_that_channels_share_is_cancelled():
    rng = np.random.default_rng(0)
    *_, clean, _ = planted(0, 5000)
    signal = np.outer(clean, [1, -1]) + rng.normal(size=(5000, 1)) + rng.normal(0, 0.05, (5000, 2))
    belief = striate.posterior(
        signal, striate.Dictionary(TONES[..., None] * [1, -1], channel_axis=-1)
    )
    assert belief.mean.shape == belief.interval()[0].shape == (5000, 2)
    assert np.std(belief.mean[:, 0] - clean) < 0.01


def test_events_are_found_in_a_signal_that_lost_a_band_which_the_atom_has():
    rng, decay = np.random.default_rng(0), np.exp(-np.arange(60) / 10)
    code = np.zeros(6000)
    code[100:-100:200] = 1
    spectrum = np.fft.rfft(np.convolve(code, decay, "same") + rng.normal(0, 0.05, 6000))
    signal = np.fft.irfft(spectrum * (np.fft.rfftfreq(6000) < 0.3))
    belief = striate.posterior(signal, striate.Dictionary([decay]), nonnegative=True)
    events = belief.events(min_probability=0.5)
    large = events.position[events.amplitude > 0.4]
    np.testing.assert_allclose(large, np.flatnonzero(code), atol=2)


def test_samples_are_the_signals_of_the_sampled_codes():
    *_, signal = planted(0.1, 1000)
    belief = striate.posterior(signal, BANK, noise=0.1, rate=0.004, slab=1)
    codes = belief.sample_codes(belief.draws)
    signals = scipy.signal.fftconvolve(codes, TONES[None], axes=2)[..., 16:-16].sum(axis=1)
    np.testing.assert_allclose(belief.sample(belief.draws), signals, atol=1e-12)
    np.testing.assert_allclose(belief.mean, signals.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(belief.mean_code, codes.mean(axis=0), atol=1e-12)
    expected = np.quantile(signals, [0.1, 0.9], axis=0, method="weibull")
    np.testing.assert_allclose(belief.interval(0.8), expected, atol=1e-6)
    events = belief.events(tolerance=2)
    for atom, at, chance in zip(events.atom, events.position, events.probability, strict=True):
        assert chance == codes[:, atom, max(at - 2, 0) : at + 3].any(axis=1).mean()


@pytest.mark.parametrize(
    "signal",
    [np.zeros(300), np.full(300, 7.0), planted(1, 5000, 0)[2], planted(1, 5000, 0, 0.9)[2]],
)
def test_a_signal_without_events_has_none(signal):
    assert len(striate.posterior(signal, BANK).events(min_probability=0.9)) == 0


def test_a_signal_without_noise_gives_its_code():
    code, clean, _ = planted(0, 2000)
    belief = striate.posterior(clean, BANK)
    events = belief.events(tolerance=0, min_probability=0.5)
    np.testing.assert_array_equal(np.c_[events.position, events.atom], np.argwhere(code.T))
    np.testing.assert_allclose(belief.mean, clean, atol=1e-4)


@pytest.mark.parametrize("noise", [None, 0.01])
def test_a_dense_code_is_refused(noise):
    with pytest.raises(striate.DenseCodeError, match="too dense"):
        striate.posterior(planted(0.01, 4000, density=0.5)[2], BANK, noise=noise)


def test_chains_that_disagree_are_reported():
    *_, signal = planted(0.001, 1000, density=0.05)
    with pytest.warns(striate.ConvergenceWarning, match="disagree"):
        belief = striate.posterior(signal, BANK, noise=0.03, rate=1e-30, max_sweeps=1)
    assert not belief.converged


@pytest.mark.parametrize(
    "options", [{"rate": 1}, {"slab": [1, 2, 3]}, {"noise": 0}, {"mask": np.zeros(50, bool)}]
)
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(striate.InputError, match=next(iter(options))):
        striate.posterior(np.ones(50), BANK, **options)
