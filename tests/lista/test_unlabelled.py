import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Lasso

from striate.errors import InputError
from striate.lista import Fista, PosteriorLista, calibration_error, make_problem, relative_error
from striate.lista.unlabelled import fit_generator

DESIGN, OBSERVATIONS, TRUTH = make_problem(600, 15, 20, smallest=0, noise=0.3, random_state=0)


def test_the_prior_and_each_sensors_offset_and_noise_are_found():
    gains = np.append(1000, np.ones(14))
    design, observations = DESIGN * gains[:, None], OBSERVATIONS * gains + 20
    observations[:, 5] = 7  # a stuck sensor
    model = fit_generator(design, observations, np.random.default_rng(0))
    live = np.arange(15) != 5
    np.testing.assert_allclose(1 - model.prior.spike, 0.2, atol=0.04)
    np.testing.assert_allclose(model.prior.slab_variance, 1, rtol=0.25)
    np.testing.assert_allclose((np.sqrt(model.noise_variance) / gains)[live], 0.3, rtol=0.25)
    np.testing.assert_allclose(((model.offset - 20) / gains)[live], 0, atol=0.15)
    assert not model.design[5].any()


def test_posterior_lista_does_nearly_as_well_without_coefficients(tmp_path):
    model = PosteriorLista(DESIGN, depth=6, steps=20, random_state=0)
    with_them = model.fit(OBSERVATIONS[:300], TRUTH[:300]).predict(OBSERVATIONS[300:])
    model.fit(OBSERVATIONS[:300]).save(tmp_path / "model.npz")
    belief = PosteriorLista.load(tmp_path / "model.npz").predict_distribution(OBSERVATIONS[300:])
    assert relative_error(TRUTH[300:], belief.mean) < 1.05 * relative_error(TRUTH[300:], with_them)
    assert calibration_error(TRUTH[300:], belief) < 0.04


def test_a_fully_specified_fista_solves_the_lasso_without_any_pairs(tmp_path):
    lasso = Lasso(alpha=2 / len(DESIGN), fit_intercept=False, tol=1e-10)
    expected = lasso.fit(DESIGN, OBSERVATIONS[:5].T).coef_
    model = Fista(DESIGN, depth=2000, penalty=2)
    np.testing.assert_allclose(model.predict(OBSERVATIONS[:5]), expected, atol=1e-6)
    model.fit(OBSERVATIONS).save(tmp_path / "model.npz")
    loaded = Fista.load(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.predict(OBSERVATIONS[:5]), expected, atol=1e-6)
    with pytest.raises(NotFittedError):
        Fista(DESIGN).predict(OBSERVATIONS)


@pytest.mark.parametrize(
    ("model", "observations", "message"),
    [
        (PosteriorLista(), OBSERVATIONS, "or else the design"),
        (Fista(DESIGN), OBSERVATIONS, "or else the penalty"),
        (PosteriorLista(DESIGN), OBSERVATIONS[:3], "at least 10"),
        (PosteriorLista(DESIGN), OBSERVATIONS.T, "rows are samples"),
        (PosteriorLista(DESIGN), np.ones((20, 15)), "all the same"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_missing_is_named(model, observations, message):
    with pytest.raises(InputError, match=message):
        model.fit(observations)
