import copy

import numpy as np
import pytest
import torch

import striate
from striate.nn import SparseCoder, synthesise


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_presets_layer_codes_as_encode_does(colour_photo, is_masked):
    image = colour_photo[100:124, 200:228]
    known = np.random.default_rng(0).random(image.shape[:2]) < 0.7 if is_masked else None
    expected = striate.encode(image, "natural-colour", mask=known, tol=1e-6)
    signal = torch.tensor(image).movedim(-1, 0)[None] / 255
    solution = SparseCoder("natural-colour").solve(signal, known[None, None] if is_masked else None)
    np.testing.assert_allclose(solution.code[0].detach(), expected.to_dense(), atol=5e-3)
    restored = solution.reconstruction[0].detach().movedim(0, -1)
    np.testing.assert_allclose(restored, expected.reconstruct(), atol=5e-3)


def test_gradients_pass_through_the_high_pass(photo, small_bank):
    layer = SparseCoder(small_bank, 0.05).double()
    signal = torch.tensor(photo[None, None, 20:32, 20:30] / 255, requires_grad=True)
    assert torch.autograd.gradcheck(lambda signal: layer.solve(signal)[:2], signal, fast_mode=True)


def test_training_for_a_task_lowers_its_loss_on_new_signals():
    generator = torch.Generator().manual_seed(0)
    waveform = torch.tensor([[[0.2, 0.7, -0.6, -0.3, 0.1]]])

    def pairs():
        clean = synthesise(1.0 * (torch.rand(2, 1, 200, generator=generator) < 0.05), waveform)
        return clean + 0.1 * torch.randn(clean.shape, generator=generator), clean

    def loss(noisy, clean):
        return (layer.solve(noisy).reconstruction - clean).square().mean()

    layer = SparseCoder(torch.randn(2, 1, 7, generator=generator) / 3, torch.full((2,), 0.05))
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.05)
    held_out = pairs()
    before = loss(*held_out)
    for _ in range(40):
        optimiser.zero_grad()
        loss(*pairs()).backward()
        optimiser.step()
    assert loss(*held_out) < before / 3


@pytest.mark.parametrize("name", ["natural", "natural-colour"])
def test_the_dictionary_comes_back(name):
    original = striate.Dictionary.load(name)
    layer = SparseCoder(name)
    assert set(layer.state_dict()) == {"atoms", "log_penalty"}
    dictionary = copy.deepcopy(layer).to_dictionary()
    np.testing.assert_array_equal(dictionary.atoms, original.atoms)
    assert dictionary.penalty == pytest.approx(original.penalty)
    assert dictionary.preprocessing == original.preprocessing


def test_half_precision_and_another_default_device_work(photo, small_bank):
    layer = SparseCoder(small_bank).to(torch.bfloat16)
    signal = torch.tensor(photo[None, None, :16, :16] / 255, dtype=torch.bfloat16)
    with torch.device("meta"):
        code = layer(signal)
        code.square().sum().backward()
    assert code.dtype == layer.atoms.grad.dtype == torch.bfloat16
    assert layer.atoms.grad.any() and layer.log_penalty.grad < 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fixed"], "contrast normalisation"),
        ([torch.ones(2, 1, 3)], "carry no penalty"),
        (["natural", torch.ones(3)], "each of the 192 atoms"),
        (["natural", 0.0], "must be positive"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(striate.InputError, match=message):
        SparseCoder(*arguments)
