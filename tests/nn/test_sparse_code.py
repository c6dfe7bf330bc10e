"""The differentiable coder against `encode`, finite differences and dense algebra."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import striate
from striate.nn import sparse_code, synthesise
from striate.nn.linear_solve import solve_semidefinite

# The shapes of a batch and of its atoms.
SHAPES = {
    "1-D": ((2, 2, 12), (3, 2, 4)),
    "2-D": ((2, 1, 5, 6), (2, 1, 3, 2)),
    "3-D": ((1, 2, 3, 4, 3), (2, 2, 2, 3, 2)),
}


def draw(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [torch.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]


def number(value):
    return torch.tensor(value, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
@pytest.mark.parametrize("dimensions", SHAPES)
def test_the_code_is_encodes_and_the_synthesis_agrees(dimensions, boundary):
    signal, atoms = draw(*SHAPES[dimensions])
    solution = sparse_code(signal, atoms, 1.0, boundary=boundary)
    dictionary = striate.Dictionary(atoms.detach(), channel_axis=1)
    expected = striate.encode(
        signal[-1].detach(), dictionary, penalty=1, boundary=boundary, tol=1e-8
    )
    np.testing.assert_allclose(solution.code[-1].detach(), expected.to_dense(), atol=1e-6)
    assert solution.certificates[-1].dual == pytest.approx(expected.objective)
    assert solution.gap.shape == (len(signal),) and solution.gap.max() <= 1e-10
    made = synthesise(solution.code, atoms, boundary=boundary)
    torch.testing.assert_close(made, solution.reconstruction)


def test_every_entry_of_the_jacobian_matches_finite_differences():
    signal, atoms = draw((1, 1, 10), (2, 1, 3))
    assert gradcheck(lambda *inputs: sparse_code(*inputs)[:2], (signal, atoms, number(0.5)))


@pytest.mark.parametrize("options", ["zero", "periodic", "nonnegative", "mask"])
@pytest.mark.parametrize("dimensions", SHAPES)
def test_gradients_match_finite_differences(dimensions, options):
    signal, atoms = draw(*SHAPES[dimensions], seed=1)
    settings = {
        "nonnegative": {"nonnegative": True},
        "mask": {"mask": draw(signal.shape, seed=2)[0] > -0.5},
    }.get(options, {"boundary": options})

    def solve(signal, atoms, penalty, ridge=0.0):
        return sparse_code(signal, atoms, penalty, ridge=ridge, **settings)[:2]

    assert solve(signal, atoms, 0.8)[0].count_nonzero() > 5
    assert gradcheck(solve, (signal, atoms, number(0.8)), fast_mode=True)
    assert gradcheck(solve, (signal, atoms, number(0.8), number(0.3)), fast_mode=True)


@pytest.mark.parametrize("shape", [(3,), (2, 1, 1), (1, 1, 12), (2, 3, 12)])
def test_a_penalty_may_vary_by_atom_signal_or_position(shape):
    signal, atoms, logarithm = draw(*SHAPES["1-D"], shape)

    def solve(logarithm):
        return sparse_code(signal, atoms, (0.3 * logarithm).exp()).code

    assert gradcheck(solve, logarithm, fast_mode=True)


def test_float32_gradients_match_float64_on_a_photograph(photo, small_bank):
    detail = striate.HighPass().split(photo[None] / 255).detail[None]
    gradients = {}
    for dtype in (torch.float32, torch.float64):
        signal = torch.tensor(detail, dtype=dtype, requires_grad=True)
        atoms = torch.tensor(small_bank.atoms[:, None], dtype=dtype, requires_grad=True)
        code = sparse_code(signal, atoms, 0.1).code
        assert code.dtype == dtype
        gradients[dtype] = torch.autograd.grad(code.square().sum(), (signal, atoms))
    for single, double in zip(*gradients.values(), strict=True):
        assert (single - double).norm() < 0.02 * double.norm()


@pytest.mark.parametrize("difference", [0, 1e-8])
def test_copies_of_an_atom_act_as_one(difference):
    signal, atom, change, probe = draw((1, 1, 30), (1, 1, 4), (1, 1, 4), (1, 30))
    copies = torch.cat([atom, atom + difference * change])
    code = sparse_code(signal, copies, 0.5, tol=1e-7).code
    assert (code != 0).all(dim=1).any()  # so the Gram matrix is singular

    # How the copies share a coefficient is not defined, and gets no gradient.
    found = torch.autograd.grad((code[:, 0] * probe).sum(), (signal, atom))
    alone = sparse_code(signal, atom, 0.5).code
    expected = torch.autograd.grad((alone[:, 0] / 2 * probe).sum(), (signal, atom))
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


def test_the_backward_solve_is_the_pseudo_inverse():
    rng = np.random.default_rng(0)
    columns, target = rng.standard_normal((20, 50)) / 20**0.5, rng.standard_normal(50)
    gram = columns.T @ columns
    found = solve_semidefinite(gram.__matmul__, target, 1e-12, 200)
    np.testing.assert_allclose(found, np.linalg.pinv(gram) @ target, atol=1e-5)
    assert np.isnan(solve_semidefinite(gram.__matmul__, target * np.inf, 1e-12, 200)).all()
    with pytest.warns(striate.ConvergenceWarning, match="support stopped after 3"):
        solve_semidefinite(gram.__matmul__, target, 1e-12, 3)


def test_a_signal_does_not_depend_on_its_batch_or_on_masked_samples():
    signal, atoms = draw(*SHAPES["1-D"])
    known = (torch.arange(12) != 5).reshape(1, 1, 12)
    alone = sparse_code(signal[:1], atoms, 1.0, mask=known).code
    batch = torch.cat([signal[:1], 1e3 * signal[1:], 0 * signal[1:]]).where(known, torch.nan)
    together = sparse_code(batch, atoms, 1.0, mask=known).code[:1]
    torch.testing.assert_close(together, alone)
    gradients = [torch.autograd.grad(code.sum(), (signal, atoms)) for code in (together, alone)]
    torch.testing.assert_close(*gradients)


def test_a_start_saves_steps(photo, small_bank):
    signal = torch.tensor(striate.HighPass().split(photo[None] / 255).detail[None])
    atoms = torch.tensor(small_bank.atoms[:, None])
    cold = sparse_code(signal, atoms, 0.1, tol=1e-4)
    warm = sparse_code(signal, atoms, 0.1, tol=1e-4, start=cold.code)
    assert warm.certificates[0].iterations < cold.certificates[0].iterations


def test_empty_and_unfinished_codes_are_reported():
    signal, atoms = draw(*SHAPES["1-D"])
    with pytest.warns(striate.EmptyCodeWarning, match="every signal") as caught:
        sparse_code(signal, atoms, 1e3).reconstruction.sum().backward()
    assert caught[0].filename == __file__
    assert not signal.grad.any() and not atoms.grad.any()
    with pytest.warns(striate.ConvergenceWarning, match="2 of 2 codes"):
        solution = sparse_code(signal, atoms, 0.1, max_iter=2)
    assert solution.certificates[0].stop_reason == "max_iter"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signal": torch.ones(2, 12)}, r"must be \(batch, 2, length\)"),
        ({"signal": torch.ones(2, 2, 12, dtype=torch.uint8)}, "must hold floats"),
        ({"signal": np.ones((2, 2, 12))}, "must be a torch tensor"),
        ({"signal": torch.full((2, 2, 12), torch.nan)}, "signal 0: the signal must be finite"),
        ({"atoms": torch.ones(3, 4)}, r"atoms\[:, None\]"),
        ({"penalty": torch.ones(12)}, "one for each atom"),
        ({"penalty": -1.0}, "must be positive"),
        ({"ridge": -1.0}, "ridge must be"),
        ({"mask": torch.ones(12)}, "mask must have the signal's shape"),
        ({"start": torch.ones(3, 12)}, "start must have"),
    ],
)
def test_bad_input_is_named(change, message):
    signal, atoms = draw(*SHAPES["1-D"])
    with pytest.raises(striate.InputError, match=message):
        sparse_code(**{"signal": signal, "atoms": atoms, "penalty": 1.0} | change)
