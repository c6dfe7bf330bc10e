"""What keeps `PosteriorLista` quick where `D` is in the thousands."""

import numpy as np
import pytest

from striate import lista
from striate.lista import posterior
from striate.lista.leverage import Leverages
from striate.lista.pairs import Pairs
from striate.lista.prior import fit_linear_model


@pytest.mark.parametrize(("columns", "decades"), [(400, 0), (400, 5), (100, 0)])
def test_few_terms_give_the_exact_leverages(columns, decades):
    design, _, truth = lista.make_problem(50, 300, columns, random_state=0)
    design *= np.logspace(0, -decades, 300)[:, None]
    model = fit_linear_model(design, Pairs(truth @ design.T, truth))
    noise_ratios = model.spectrum.max() * np.logspace(-8, 4, 25)[:, None]
    exact = Leverages(model.spectrum, model.cross_covariance**2 / model.prior.variance)
    few = Leverages.of(model)
    assert len(few.weights) < len(exact.weights) / 2
    np.testing.assert_allclose(few.at(noise_ratios), exact.at(noise_ratios), rtol=1e-6)


def test_long_pairs_train_in_small_batches_on_one_fold(monkeypatch):
    design, observations, truth = lista.make_problem(1050, 150, 4000, density=0.004, random_state=0)
    batches, models = [], set()

    def spy(model, leverages, corrections, batch, run=posterior.unrolled_vamp):
        batches.append(len(batch))
        models.add(id(model))
        return run(model, leverages, corrections, batch)

    monkeypatch.setattr(posterior, "unrolled_vamp", spy)
    model = lista.PosteriorLista(design, steps=10, random_state=0)
    model.fit(observations[:1000], truth[:1000])
    assert (batches, len(models)) == ([4] * 10, 1)
    assert lista.relative_error(truth[1000:], model.predict(observations[1000:])) < 0.2
