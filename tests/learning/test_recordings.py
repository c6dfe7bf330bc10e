"""Learning from recordings: starts from pieces, restarts, artefacts and constraints."""

import json

import numpy as np
import pytest
import scipy.signal
from typer.testing import CliRunner

from striate import Dictionary, InputError, learn_dictionary, random_dictionary, read_recording
from striate.cli import app
from striate.coding.settings import Settings
from striate.learning.artefacts import find_artefacts
from striate.learning.crops import Crop
from striate.learning.feedback import code_crops

RATE, LENGTH = 100, 24
TIME = np.linspace(-1, 1, LENGTH)
WAVES = np.hanning(LENGTH) * np.array([np.sin(9 * TIME), TIME * np.exp(-8 * TIME**2)])
TRUTH = Dictionary.from_factors(
    [[0.8, 0.6, 0, 0], [0, -0.5, 0.5, 0.5**0.5]], WAVES / np.linalg.norm(WAVES, axis=1)[:, None]
)
QUICK = {"steps": 12, "batch": 1, "workers": 1}


def planted(samples=6000):
    """The first atom is frequent, and the second is rare but three times as large."""
    rng, maps = np.random.default_rng(0), np.zeros((2, 1, samples))
    maps[0, 0, rng.integers(samples, size=samples // 60)] = 1
    maps[1, 0, 250::500] = 3
    events = sum(map(scipy.signal.fftconvolve, maps, TRUTH.atoms))[:, :samples]
    return events + 0.03 * rng.standard_normal(events.shape)


def spoiled():
    values = planted()
    values[1, 1000:1060] += 30
    values[:, 2400:2430] += 20 * np.random.default_rng(1).standard_normal((4, 30))
    values[2:, 4000:4080] += 25 * np.sin(np.arange(80) / 3)
    return values


def recovery(dictionary):
    return min(
        max(np.abs(scipy.signal.correlate(true, atom)[3]).max() for atom in dictionary.atoms)
        for true in TRUTH.atoms
    )


@pytest.mark.parametrize("seed", range(3))
def test_both_waveforms_are_found_in_every_seed_despite_artefacts(seed):
    recording = read_recording(spoiled(), rate=RATE)
    fit = learn_dictionary(recording, atoms=2, duration=0.24, rank1=True, seed=seed, **QUICK)
    assert recovery(fit.dictionary) > 0.95
    aside = np.zeros(recording.samples, bool)
    for _, start, stop in fit.artefacts:
        aside[start:stop] = True
    assert aside[[1000, 1059, 2400, 2429, 4000, 4079]].all()
    assert not aside[250::500].any()


def test_kept_artefacts_take_the_atoms():
    fit = learn_dictionary([spoiled()], atoms=2, size=LENGTH, keep_artefacts=True, **QUICK)
    assert fit.artefacts == []
    assert recovery(fit.dictionary) < 0.8


def test_an_artefact_in_many_crops_is_no_lookalike_of_itself():
    whole = Crop(spoiled()[:, None, None].astype(np.float32), None)
    crops = [whole.cut(np.s_[:, :, start : start + 3000]) for start in range(0, 3001, 100)]
    assert find_artefacts(crops, LENGTH) == find_artefacts([whole], LENGTH) != []


def test_units_offsets_and_gaps_do_not_decide_the_atoms():
    values = planted()
    values[0, 3000:3100] = np.nan
    fits = [
        learn_dictionary(read_recording(given, rate=RATE), atoms=2, duration=0.24, **QUICK)
        for given in (values, 2.0**-20 * (values + 50))
    ]
    np.testing.assert_allclose(fits[0].dictionary.atoms, fits[1].dictionary.atoms, atol=1e-2)
    assert fits[0].dictionary.penalty == pytest.approx(fits[1].dictionary.penalty, rel=1e-3)
    assert recovery(fits[0].dictionary) > 0.95


def test_a_restart_replaces_a_poor_start_and_a_run_with_restarts_resumes(tmp_path):
    start = random_dictionary((2, 4, LENGTH), channel_axis=1)
    steps = []

    def learn(**options):
        return learn_dictionary([planted()], start, penalty=0.5, restarts=1, **QUICK, **options)

    def interrupt(done, total):
        steps.append((done, total))
        if len(steps) == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn(checkpoint=tmp_path / "state", progress=interrupt)
    resumed = learn(checkpoint=tmp_path / "state", progress=interrupt)
    assert steps == [(done, 16) for done in (*range(1, 10), *range(9, 17))]
    np.testing.assert_array_equal(resumed.dictionary.atoms, learn().dictionary.atoms)
    assert recovery(resumed.dictionary) > 0.95


def test_atoms_of_rank_1_are_the_product_of_their_factors():
    learned = learn_dictionary([planted().T], atoms=2, size=LENGTH, rank1=True, **QUICK).dictionary
    spatial, temporal = learned.spatial_factors, learned.temporal_factors
    np.testing.assert_allclose(learned.atoms, temporal[:, :, None] * spatial[:, None], atol=1e-6)
    np.testing.assert_allclose(TRUTH.spatial_factors[0], [0.8, 0.6, 0, 0], atol=1e-12)


def test_coding_in_the_span_of_the_spatial_factors_changes_nothing():
    atoms = TRUTH.to_canonical(TRUTH.atoms)
    crops = [Crop(planted(1000)[:, None, None], None)]
    (whole,), (narrow,) = (
        code_crops(atoms, 0.2, Settings(tol=1e-7), rank1, crops, 1) for rank1 in (False, True)
    )
    assert narrow.objective == pytest.approx(whole.objective, rel=1e-6)
    np.testing.assert_allclose(narrow.descent, whole.descent, atol=1e-2)


@pytest.mark.parametrize("rank1", [False, True])
def test_supports_and_zero_means_hold_and_still_let_the_atoms_improve(colour_photo, rank1):
    start = random_dictionary((6, 8, 8, 3), channel_axis=-1, preprocessing="highpass")
    options = {"support": [3, 3, 4, 4, 8, 8], "zero_mean": True, "rank1": rank1}
    fit = learn_dictionary([colour_photo[60:140, 150:280]], start, penalty=0.1, **options, **QUICK)
    atoms = fit.dictionary.atoms
    expected = np.zeros((6, 8, 8), bool)
    expected[:2, 3:6, 3:6] = expected[2:4, 2:6, 2:6] = expected[4:] = True
    np.testing.assert_array_equal(atoms.any(axis=-1), expected)
    np.testing.assert_allclose(atoms.sum(axis=(1, 2)), 0, atol=1e-6)
    np.testing.assert_allclose(np.square(atoms).sum(axis=(1, 2, 3)), 1, atol=1e-6)
    assert fit.history[-1].held_out_objective < 0.9 * fit.history[0].held_out_objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atoms": 2}, "either their duration in seconds or their size"),
        ({"duration": 0.2}, "the number of atoms"),
        ({"atoms": 2, "duration": 600}, "duration is in seconds"),
        ({"start": "natural"}, "needs 1-D atoms"),
        ({"atoms": 2, "size": 9, "support": [3, 10]}, "larger than the atoms"),
        ({"atoms": 2, "size": 9, "support": [1, 5], "zero_mean": True}, "two for a mean of zero"),
        ({"atoms": 2, "size": 9, "support": [3]}, "each of the 2 atoms"),
    ],
)
def test_impossible_requests_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        learn_dictionary(read_recording(planted(), rate=RATE), **options)


def test_recordings_of_unlike_rates_are_refused():
    recordings = [read_recording(planted(), rate=rate) for rate in (100, 200)]
    with pytest.raises(InputError, match="its rate is 200 Hz"):
        learn_dictionary(recordings, atoms=2, duration=0.24)


def test_the_command_learns_from_a_recording(tmp_path):
    np.save(tmp_path / "x.npy", spoiled())
    options = "--rate 100 --pick 1,2 --atoms 2 --duration 0.24 --steps 3 --batch 1 --restarts 0"
    options += " --rank1 --zero-mean --support 1x10,1x24 --json"
    output = tmp_path / "atoms.npz"
    result = CliRunner().invoke(app, ["learn", str(tmp_path), "-o", str(output), *options.split()])
    assert len(json.loads(result.stdout)["artefacts"]) >= 3
    assert np.count_nonzero(Dictionary.load(output).atoms, axis=2).tolist() == [[10, 10], [24, 24]]
