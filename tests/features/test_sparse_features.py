import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import striate
from striate import SparseFeatures

IMPULSE = striate.Dictionary([[1.0]], penalty=0.5)


@pytest.fixture(scope="module")
def patches(photo):
    return photo[:64, :72].reshape(4, 16, 4, 18).swapaxes(1, 2).reshape(16, 16, 18)[::3]


def pulses(count, seed):
    """Recordings in volts, whose class is the sign of a waveform that lies anywhere."""
    rng = np.random.default_rng(seed)
    signals, labels = 0.1 * rng.standard_normal((count, 80)), np.arange(count) % 2
    for signal, label in zip(signals, labels, strict=True):
        start = rng.integers(5, 70)
        signal[start : start + 5] += (2 * label - 1) * np.array([1, 3, 1, -1, -1])
    return 1e-5 * signals, labels


@pytest.mark.filterwarnings("ignore::striate.EmptyCodeWarning")
def test_scikit_learns_own_checks_pass():
    check_estimator(
        SparseFeatures(IMPULSE, grid=2),
        expected_failed_checks={"check_transformer_n_iter": "max_iter bounds transform, not fit"},
        on_skip=None,
    )


@pytest.mark.parametrize(
    ("pooling", "positive", "negative"),
    [
        ("mean", [(2 + 0.75 * 4) / 2, 0.25 * 4 / 2], [0, 1 / 2]),
        ("rms", np.sqrt([(4 + 0.75 * 16) / 2, 0.25 * 16 / 2]), [0, 0.5**0.5]),
        ("max", [3, 1], [0, 1]),
    ],
)
def test_cells_share_the_coefficients_between_their_centres(pooling, positive, negative):
    model = SparseFeatures(IMPULSE, grid=2, pooling=pooling, scale=1, tol=1e-7)
    features = model.fit_transform([[2.5, 4.5, 0, -1.5]])  # whose code is 2, 4, 0, -1
    np.testing.assert_allclose(features[0], [*positive, *negative], atol=1e-3)
    assert list(model.get_feature_names_out()[1:3]) == [
        "atom0_positive_cell1",
        "atom0_negative_cell0",
    ]


def test_the_features_pool_encodes_code(patches):
    model = SparseFeatures("natural", grid=1, pooling="mean", split_signs=False).fit(patches)
    expected = np.abs(striate.encode(patches[2], "natural").to_dense()).mean(axis=(1, 2))
    np.testing.assert_allclose(model.transform(patches)[2], expected, rtol=1e-5)
    assert (model.scale_, model.penalty_) == (255, model.dictionary_.penalty)


def test_a_signals_features_depend_on_the_fit_alone(patches, small_bank):
    images = patches.astype(np.float32)
    model = SparseFeatures(small_bank).fit(images)
    dark, glaring = images[0] / 4, images[1] * 16  # which `encode` would give scales of their own
    alone = model.transform([dark])
    np.testing.assert_array_equal(model.transform([glaring, dark, glaring[:9]])[1:2], alone)
    assert alone.sum() < model.transform(images[:1]).sum() / 4
    restored = pickle.loads(pickle.dumps(model)).set_params(n_jobs=-1)
    np.testing.assert_array_equal(restored.transform([dark]), alone)
    with pytest.raises(NotFittedError):
        clone(model).transform(images)


def test_units_and_flattening_decide_nothing(patches, small_bank):
    model = SparseFeatures(small_bank.replace(relative_penalty=True), tol=1e-4)
    expected = model.fit_transform(patches)
    assert expected.dtype == np.float32 and expected.shape == (6, len(small_bank) * 2 * 16)
    flat = clone(model).set_params(signal_shape=(16, 18)).fit_transform(patches.reshape(6, -1))
    twelve_bits = np.round(patches * (4095 / 255)).astype(np.uint16)
    others = [clone(model).fit_transform(each) for each in (patches / 255, twelve_bits)]
    for features in (flat, model.transform(patches.astype(float)), *others):
        assert np.linalg.norm(features - expected) < 0.03 * np.linalg.norm(expected)


def test_channels_may_come_first_or_last(colour_photo, small_bank):
    images = np.stack([colour_photo[100:116, 200:220], colour_photo[130:146, 210:230]])
    for dictionary in ("natural-colour", small_bank):
        model = SparseFeatures(dictionary, grid=(1, 2))
        features = model.fit_transform(images)
        np.testing.assert_array_equal(model.fit_transform(np.moveaxis(images, -1, 1)), features)
    is_green = [name.startswith("channel1_") for name in model.get_feature_names_out()]
    np.testing.assert_allclose(
        features[:, is_green], model.fit_transform(images[..., 1]), atol=1e-6
    )


def test_a_search_learns_waveforms_and_tells_new_recordings_apart():
    features = SparseFeatures(atoms=2, size=9, steps=6, nonnegative=True)
    pipeline = make_pipeline(features, RidgeClassifier(alpha=1e-3))
    search = GridSearchCV(pipeline, {"sparsefeatures__grid": [1, 8]}, cv=2).fit(*pulses(16, 0))
    assert search.best_params_ == {"sparsefeatures__grid": 1}
    assert search.score(*pulses(20, 1)) >= 0.95


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((4, 12, 12, 3), {"atoms": 2, "size": (3, 3)}, (2, 3, 3, 3)),
        ((4, 40, 2), {"atoms": 2, "size": 5, "channel_axis": -1}, (2, 2, 5)),
        ((4, 3, 12, 12), {"dictionary": striate.log_gabor(1, [30], 5), "learn": True}, (2, 5, 5)),
    ],
)
def test_learning_takes_channels_and_follows_its_seed(shape, options, expected):
    signals = np.random.default_rng(0).random(shape, np.float32)
    model = SparseFeatures(steps=2, penalty=0.1, **options)
    features, atoms = model.fit_transform(signals), model.dictionary_.atoms
    assert atoms.shape == expected and features.shape == (4, len(model.get_feature_names_out()))
    np.testing.assert_array_equal(model.fit(signals).dictionary_.atoms, atoms)
    assert (model.set_params(random_state=1).fit(signals).dictionary_.atoms != atoms).any()


def test_a_batch_gives_one_warning(patches, small_bank):
    with pytest.warns(striate.EmptyCodeWarning) as caught:
        SparseFeatures(small_bank).fit(patches).transform(patches / 255)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(striate.ConvergenceWarning, match="6 of 6 codes"):
        SparseFeatures(small_bank, max_iter=1).fit_transform(patches)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (2, 64), "give signal_shape"),
        ({"signal_shape": (7, 7)}, (2, 64), "do not fill"),
        ({"dictionary": "natural-colour"}, (2, 8, 8), "atoms have 3 channels"),
        ({"dictionary": "natural", "atoms": 4, "size": (3, 3)}, (2, 8, 8), "give either"),
        ({"atoms": 4, "size": 3}, (2, 8, 8), r"size=\(3, 3\) for images"),
        ({"channel_axis": 3}, (2, 8, 8, 3), "names no axis"),
        ({"grid": (1, 2, 3)}, (2, 8, 8), "grid must be"),
        ({"pooling": "median"}, (2, 8, 8), "pooling must be"),
        ({}, (0, 8, 8), "no signal"),
    ],
)
def test_bad_settings_are_named_in_fit(options, shape, message):
    model = SparseFeatures(**options)
    with pytest.raises(striate.InputError, match=message):
        model.fit(np.ones(shape))
    with pytest.raises(NotFittedError):
        model.transform(np.ones(shape))


def test_transform_refuses_other_axes_and_missing_values(patches):
    model = SparseFeatures().fit(patches)
    with pytest.raises(striate.InputError, match="2-D with no channels"):
        model.transform(np.ones((2, 8, 8, 3)))
    with pytest.raises(striate.InputError, match="signal 1 must be finite"):
        model.transform([patches[0], patches[1] * np.nan])


def test_coding_loads_no_scikit_learn_and_features_load_no_torch():
    program = """
import sys, striate
striate.encode
assert "sklearn" not in sys.modules
striate.SparseFeatures()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_8_bit_images_are_refused_after_a_fit_on_floats_up_to_1(patches):
    features = SparseFeatures("natural").fit(patches / np.float32(255))
    with pytest.raises(striate.InputError, match="dividing these by 255"):
        features.transform(patches)
