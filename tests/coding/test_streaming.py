"""A long signal, coded a window at a time, has the whole signal's code and a true certificate."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal

from striate import (
    Code,
    ConvergenceWarning,
    Dictionary,
    InputError,
    encode,
    encode_files,
    encode_many,
    max_penalty,
    read_recording,
)
from striate.coding.streaming import windows

LENGTH = 16


def problem(channels=1, samples=9000, density=0.01):
    rng = np.random.default_rng(0)
    atoms = np.hanning(LENGTH) * rng.standard_normal((3, channels, LENGTH))
    maps = (rng.random((3, 1, samples)) < density) * rng.uniform(1, 2, (3, 1, samples))
    signal = sum(map(scipy.signal.fftconvolve, maps, atoms))[:, :samples]
    return signal + 0.1 * rng.standard_normal(signal.shape), Dictionary(atoms, channel_axis=1)


@pytest.fixture
def stream(monkeypatch):
    """`encode`, with a seam every two thousand samples."""

    def streamed(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr("striate.coding.streaming.encode.is_long", lambda *_: True)
            patch.setattr(windows, "_WINDOW_VALUES", 1)
            return encode(*arguments, **options)

    return streamed


@pytest.mark.parametrize(
    ("channels", "density", "options"),
    [
        (1, 0.01, {"penalty": 1.0}),
        (1, 0.2, {"penalty": 0.05}),
        (3, 0.02, {"penalty": 0.5, "nonnegative": True, "weights": [1, 2, 0.5]}),
        (2, 0.02, {"penalty": 0.5, "mask": np.arange(9000) % 1800 > 150, "tol": 1e-6}),
    ],
)
def test_the_certificate_holds_across_the_seams(stream, channels, density, options):
    signal, bank = problem(channels, density=density)
    code = stream(signal, bank, **options)
    best = encode(signal, bank, **options | {"tol": code.certificate.tol / 10})
    assert code.converged
    assert code.certificate.dual <= best.objective
    assert best.certificate.dual <= code.objective

    error = (signal - code.reconstruct()) * options.get("mask", 1)
    charges = np.abs(code.to_dense()).sum(axis=1) @ options.get("weights", [1, 1, 1])
    assert code.objective == pytest.approx(0.5 * np.square(error).sum() + code.penalty * charges)
    if "tol" in options:
        np.testing.assert_allclose(code.to_dense(), best.to_dense(), atol=0.01)


def test_a_streamed_recording_is_restored_pruned_and_stored_like_any_other(stream, tmp_path):
    signal, bank = problem(2)
    signal += np.linspace(0, 40, signal.shape[1])
    signal[1, 1700:2300] = np.nan
    bank = bank.replace(preprocessing="highpass").with_default_penalty()
    recording = read_recording(signal, rate=100)
    stream(recording, bank).save(tmp_path / "code.npz")
    code, whole = Code.load(tmp_path / "code.npz"), encode(recording, bank)
    assert code.penalty == pytest.approx(whole.penalty)
    assert code.objective == pytest.approx(whole.objective, rel=0.002)
    np.testing.assert_array_equal(code.mask[:, 0, 0], ~np.isnan(signal))
    for each in (code, code.prune(0.5)):
        error = np.nanmean(np.square(signal - each.reconstruct()))
        assert each.restored_psnr == pytest.approx(10 * np.log10(np.nanmax(signal) ** 2 / error))


def test_integers_and_channels_last_keep_their_meaning(stream):
    signal, bank = problem(2)
    counts = (30_000 + 1000 * signal.T).astype(np.uint16)
    bank = Dictionary(bank.atoms.swapaxes(1, 2), channel_axis=-1, preprocessing="highpass")
    code, whole = (call(counts, bank.with_default_penalty()) for call in (stream, encode))
    assert (code.signal_shape, code.divisor) == (counts.shape, 65535)
    assert code.objective == pytest.approx(whole.objective, rel=0.002)


def test_what_goes_wrong_in_one_window_is_reported(stream):
    signal, bank = problem()
    with pytest.warns(ConvergenceWarning):
        assert not stream(signal, bank, penalty=0.05, max_iter=1).converged
    signal[0, 7000] = np.nan
    with pytest.raises(InputError, match="first at sample 7000"):
        stream(signal, bank, penalty=1)
    with pytest.raises(InputError, match="as many channels"):
        encode(read_recording(problem(2)[0], rate=1), bank, penalty=1)


@pytest.mark.parametrize("limit", [1000, 10**6])
def test_collections_and_files_take_recordings_of_any_length(limit, tmp_path, monkeypatch):
    signal, bank = problem(2, samples=5000)
    bank = bank.with_default_penalty()
    expected = encode(signal, bank, scale=0.5).objective
    monkeypatch.setattr("striate.coding.streaming.stretches.LONG", limit)
    monkeypatch.setattr("striate.validation.MAX_POSITIONS", limit)
    np.save(tmp_path / "x.npy", signal)
    (outcome,) = encode_files(tmp_path / "x.npy", tmp_path / "codes", bank, workers=1)
    assert (outcome.status, outcome.message) == ("coded", "")
    sources = [read_recording(signal, rate=1), tmp_path / "x.npy"]
    objectives = [code.objective for code in encode_many(sources, bank, scale=0.5, workers=1)]
    assert objectives == pytest.approx([expected] * 2, rel=0.002)


def test_a_recording_with_gaps_has_a_largest_penalty():
    signal, bank = problem(samples=2000)
    signal[0, 500:600] = np.nan
    expected = max_penalty(signal, bank, mask=~np.isnan(signal))
    assert max_penalty(read_recording(signal, rate=1), bank) == pytest.approx(expected)


def test_length_is_no_limit_and_costs_no_memory(stream, tmp_path, monkeypatch):
    monkeypatch.setattr("striate.validation.MAX_POSITIONS", 10_000)
    signal, bank = problem(channels=8, samples=100_000, density=1e-4)
    stream(signal[:, :5000], bank, penalty=5, scale=1)  # kernels load
    tracemalloc.start()
    code = stream(signal, bank, penalty=5, scale=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < signal.nbytes / 2
    code.save(tmp_path / "code.npz")
    assert Code.load(tmp_path / "code.npz").signal_shape == signal.shape
