import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import striate
from striate import restoration
from striate.restoration import ConvLista, layers, train
from striate.storage.archive import save_archive


@pytest.fixture
def tiny(small_bank):
    return ConvLista(small_bank, depth=2, width=8)


@pytest.mark.parametrize("shape", [(3, 1, 5, 5), (2, 3, 12, 7), (4, 1, 1, 2)])
def test_analysis_is_the_adjoint_of_synthesis_and_the_step_bounds_it(shape):
    rng = np.random.default_rng(0)
    atoms = layers.atoms_to_blocks(rng.standard_normal(shape)).double()
    blocks, code = (
        torch.tensor(rng.standard_normal((1, n, 9, 8))) for n in (atoms.shape[1], len(atoms))
    )
    synthesis = layers.synthesise(code, atoms)
    assert (synthesis * blocks).sum() == pytest.approx((layers.analyse(blocks, atoms) * code).sum())
    assert synthesis.square().sum() <= layers.largest_gain(atoms) * code.square().sum()


@pytest.mark.parametrize(
    "bank", ["heterogeneous", "natural-colour", striate.random_dictionary((3, 4, 9))]
)
def test_any_dictionary_starts_a_differentiable_module(bank):
    state = torch.get_rng_state()
    network = ConvLista(bank, depth=2, width=8)
    assert torch.equal(state, torch.get_rng_state())
    image = torch.rand(
        2, network.channels, 13, 18, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    mean, variance, coefficients = network(
        image, torch.tensor([0.1, 0.0]), image.detach()[:, :1] > 0.3
    )
    assert mean.shape == variance.shape == image.shape
    assert coefficients.shape == (2, len(network.dictionary), 7, 9)
    # The parts for other noise start at 0, so what feeds them has a gradient only after a step.
    (mean.square() + variance).sum().backward()
    torch.optim.Adam(network.parameters()).step()
    mean, variance, _ = network(image, torch.tensor([0.1, 0.0]), image.detach()[:, :1] > 0.3)
    (mean.square() + variance).sum().backward()
    for tensor in (image, *network.parameters()):
        assert tensor.grad.isfinite().all()
        assert tensor.grad.any()


def test_gradients_match_finite_differences(tiny):
    image = torch.rand(
        1,
        1,
        5,
        6,
        dtype=torch.float64,
        generator=torch.Generator().manual_seed(0),
        requires_grad=True,
    )
    assert torch.autograd.gradcheck(lambda x: tiny.double()(x, 0.1)[:2], image, fast_mode=True)


def test_other_dictionaries_and_shapes_are_refused(tiny):
    with pytest.raises(striate.InputError, match="2-D atoms"):
        ConvLista(striate.random_dictionary((3, 9)))
    with pytest.raises(striate.InputError, match=r"\(batch, 1, h, w\)"):
        tiny(torch.zeros(8, 8), 0.1)


def test_a_saved_network_predicts_the_same(tiny, photo, tmp_path):
    tiny.save(tmp_path / "model.npz")
    before, after = (
        striate.denoise(photo, 0.1, model=model) for model in (tiny, tmp_path / "model.npz")
    )
    np.testing.assert_allclose(after.mean, before.mean, atol=1e-3)


def test_the_shipped_weights_are_small():
    sizes = [
        path.stat().st_size for path in Path(restoration.__file__).with_name("weights").iterdir()
    ]
    assert len(sizes) == 6
    assert sum(sizes) < 25e6


def test_training_improves_a_copy(tiny, photo, colour_photo):
    clean = photo / np.float32(255)
    noisy = clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    before = striate.denoise(noisy, 0.1, model=tiny).mean
    trained = train([colour_photo[256:]], tiny, steps=60, batch=2)
    after = striate.denoise(noisy, 0.1, model=trained).mean
    assert np.std(after - clean) < 0.8 * np.std(before - clean)
    np.testing.assert_array_equal(striate.denoise(noisy, 0.1, model=tiny).mean, before)


def test_an_interrupted_run_resumes_exactly(tiny, photo, tmp_path, monkeypatch):
    def interrupt(done, _):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("striate.storage.training_state.CHECKPOINT_SECONDS", 0)
    options, steps = {"steps": 4, "batch": 1, "checkpoint": tmp_path / "checkpoint"}, []
    with pytest.raises(KeyboardInterrupt):
        train([photo], tiny, progress=interrupt, **options)
    with pytest.raises(striate.InputError, match="other images or settings"):
        train([photo[1:]], tiny, **options)
    resumed = train([photo], tiny, progress=lambda done, _: steps.append(done), **options)
    assert steps == [3, 4]
    torch.testing.assert_close(
        resumed.state_dict(), train([photo], tiny, steps=4, batch=1).state_dict(), rtol=0, atol=0
    )


@pytest.fixture
def keyboard():
    """A shell's background job starts with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("keyboard")
def test_ctrl_c_saves_the_step_that_it_interrupts(tiny, photo, tmp_path):
    def press(done, _):
        if done == 1:
            signal.raise_signal(signal.SIGINT)

    options, steps = {"steps": 4, "batch": 1, "checkpoint": tmp_path / "checkpoint"}, []
    with pytest.raises(KeyboardInterrupt):
        train([photo], tiny, progress=press, **options)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    train([photo], tiny, progress=lambda done, _: steps.append(done), **options)
    assert steps == [3, 4]


def test_a_checkpoint_of_version_1_serves_as_a_start(small_bank, tiny, photo, tmp_path):
    older = ConvLista(small_bank, depth=2, width=8, seed=5, white_only=True)
    arrays = {f"network/{name}": tensor.numpy() for name, tensor in older.state_dict().items()}
    fields = {"run": "an earlier recipe", "progress": {"steps": 9}}
    save_archive(tmp_path / "checkpoint", "training", 1, fields, arrays)
    trained = train([photo], tiny, steps=1, batch=1, checkpoint=tmp_path / "checkpoint")
    torch.testing.assert_close(trained.look.weight, older.look.weight, rtol=0, atol=1e-3)


def test_extending_a_white_only_network_changes_nothing_until_it_is_trained(small_bank, tmp_path):
    ConvLista(small_bank, depth=2, width=8, white_only=True).save(tmp_path / "white.npz")
    network = ConvLista.load(tmp_path / "white.npz")
    assert network.white_only
    image = torch.rand(1, 1, 16, 24, generator=torch.Generator().manual_seed(0))
    before = network(image, 0.1)[:2]
    network.extend_to_any_noise(torch.Generator())
    assert not network.white_only
    torch.testing.assert_close(network(image, 0.1)[:2], before)


def test_the_default_device_does_not_matter(photo, tmp_path):
    expected = striate.denoise(photo, model="grey").mean
    with torch.device("meta"):
        np.testing.assert_array_equal(striate.denoise(photo, model="grey").mean, expected)
        assert not train([photo], "grey", steps=1, batch=1).root_step.is_meta
