"""Learning under the objective's other options."""

import numpy as np
import pytest
import scipy.ndimage

import striate
from striate import Blur
from striate.coding.settings import Settings
from striate.images import SAMPLE_PHOTOGRAPH
from striate.learning.crops import Crop
from striate.learning.feedback import code_crops, margins

PHOTO = striate.read_image(SAMPLE_PHOTOGRAPH)[60:156, 160:256] / np.float32(255)
PSF = np.outer([1, 2, 1], [1, 3, 1]) / 20
START = striate.random_dictionary((8, 5, 5), preprocessing="highpass")


@pytest.mark.parametrize("groups", ["pairs", "channels"])
def test_the_feedback_is_the_gradient_of_the_optimal_objective(groups):
    rng = np.random.default_rng(0)
    shape = (2 if groups == "channels" else 1, 1, 9, 10)
    weights = rng.uniform(1, 5, shape)
    crop = Crop(3 * rng.standard_normal(shape), None, False, sample_weights=weights, background=9.0)
    settings = Settings(tol=1e-9, ridge=0.1, groups=groups, huber=2.0, operator=Blur(2 * PSF, 2))
    atoms, direction = rng.standard_normal((2, 4, 1, 1, 3, 3)) / 3

    def feedback(atoms):
        return code_crops(atoms, 0.5, settings, False, [crop], 1)[0]

    rise = (
        feedback(atoms + 1e-3 * direction).objective - feedback(atoms - 1e-3 * direction).objective
    )
    widened = np.pad(direction, [(side, side) for side in (0, 0, *margins(atoms))])
    assert -(feedback(atoms).descent * widened).sum() == pytest.approx(rise / 2e-3, rel=0.01)


@pytest.mark.parametrize(
    ("signal", "options"),
    [
        (PHOTO, {"groups": "channels", "channel_axis": -1, "huber": 0.05, "ridge": 0.01}),
        (PHOTO, {"channel_axis": -1, "sample_weights": 1e3 / (0.5 + PHOTO), "groups": "pairs"}),
        (
            scipy.ndimage.convolve(PHOTO[..., 1], PSF),
            {"operator": Blur(PSF, cropped=True), "background": 2.0, "penalty": 0.02},
        ),
    ],
)
def test_learned_atoms_lower_the_objective_of_their_own_problem(signal, options):
    fit = striate.learn_dictionary([signal], START, steps=12, batch=2, workers=1, **options)
    before, after = (
        striate.encode(signal, bank, tol=0.02, **options).objective
        for bank in (START.with_default_penalty(), fit.dictionary)
    )
    assert after < 0.9 * before


@pytest.mark.parametrize("target", [{"target_error": 0.02}, {"target_nonzeros": 1500}])
def test_learning_to_a_target_leaves_the_penalty_that_about_meets_it(target):
    grey = PHOTO[..., 1]
    fit = striate.learn_dictionary([grey], START, steps=6, batch=2, workers=1, **target)
    needed = striate.encode(grey, fit.dictionary, **target).penalty
    assert fit.dictionary.penalty == pytest.approx(needed, rel=0.3)


def test_one_waveform_is_learned_from_the_channels_of_a_drifting_recording():
    rng, pulse = np.random.default_rng(0), np.diff(np.hanning(25))
    events = (rng.random(4000) < 0.01) * rng.uniform(1, 2, 4000)
    trace = np.convolve(events, pulse / np.linalg.norm(pulse), "same")
    values = np.outer([1, -0.6], trace) + 0.02 * rng.standard_normal((2, 4000))
    recording = striate.read_recording(values + np.linspace(5, 9, 4000), rate=100)
    options = {"groups": "channels", "background": 1000, "restarts": 0, "workers": 1}
    fit = striate.learn_dictionary(recording, atoms=1, size=32, steps=10, batch=1, **options)
    (atom,) = fit.dictionary.atoms
    assert np.abs(np.correlate(atom, pulse, "full")).max() > 0.95 * np.linalg.norm(pulse)
