"""Calls that work in NumPy say so when they cut off a tensor's gradient."""

import numpy as np
import pytest
import torch

import striate
from striate import lista

SIGNAL = np.sin(np.arange(24.0))
ATOMS = striate.Dictionary([[1.0, 2.0, 1.0]], penalty=0.1)
DESIGN, OBSERVATIONS, COEFFICIENTS = lista.make_problem(20, 4, 6, random_state=0)
CALLS = {
    "signal": lambda tensor: striate.encode(tensor(SIGNAL), ATOMS).values,
    "penalty": lambda tensor: striate.encode(SIGNAL, ATOMS, penalty=tensor(0.5)).values,
    "atoms": lambda tensor: striate.Dictionary(tensor([[1.0, 2.0]])).atoms,
    "many": lambda tensor: next(striate.encode_many(tensor(SIGNAL[None]), ATOMS)).values,
    "denoise": lambda tensor: striate.denoise(tensor(np.outer(SIGNAL, SIGNAL)), 0.1).mean,
    "score": lambda tensor: lista.slab_coverage([1], lista.SpikeAndSlab(0.5, tensor([1.0]), 1)),
    "estimator": lambda tensor: (
        lista.LinearEstimator(tensor(DESIGN))
        .fit(tensor(OBSERVATIONS), tensor(COEFFICIENTS))
        .predict(tensor(OBSERVATIONS))
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_only_a_lost_gradient_gives_a_warning(name):
    def tracked(values):
        return torch.tensor(values, requires_grad=True)

    expected = CALLS[name](torch.tensor)
    with pytest.warns(striate.DetachedTensorWarning, match="striate.nn") as caught:
        np.testing.assert_array_equal(CALLS[name](tracked), expected)
    assert {warning.filename for warning in caught} == {__file__}
    with torch.no_grad():
        CALLS[name](tracked)
