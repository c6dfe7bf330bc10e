import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import Case, synthesise

import striate
from striate import ConvergenceWarning, Dictionary, InputError, encode, max_penalty
from striate.errors import EmptyCodeWarning

SOLVERS = ["working-set", "admm"]
CASE = Case.random((20, 23), (5, 4), count=4)


def test_agrees_with_sporco_at_convergence(photo):
    with warnings.catch_warnings(action="ignore"):
        from sporco import signal, util
        from sporco.admm.cbpdn import ConvBPDN

        atoms, detail = (
            util.convdicts()["G:8x8x32"],
            signal.tikhonov_filter(photo[:48, :40] / 255, 5, 16)[1],
        )
        options = {
            "MaxMainIter": 1200,
            "RelStopTol": 0,
            "FastSolve": True,
            "rho": 3.0,
            "AutoRho": {"Enabled": False},
        }
        theirs = (
            ConvBPDN(atoms.astype(float), detail, 0.05, ConvBPDN.Options(options), dimK=0)
            .solve()
            .squeeze()
        )
    theirs = np.roll(theirs.transpose(2, 0, 1), 4, axis=(1, 2))
    case = Case(detail, Dictionary.from_sporco(atoms).atoms, 0.05, options={"boundary": "periodic"})
    for solver in SOLVERS:
        code, best = case.encode(tol=3e-4, solver=solver), case.objective(theirs)
        assert code.objective == pytest.approx(best, rel=1e-4)
        assert code.certificate.dual <= best
        assert code.nnz == pytest.approx(np.count_nonzero(theirs), rel=0.03)


@pytest.mark.parametrize("preset", ["natural", "heterogeneous-learned"])
def test_the_default_tolerance_is_as_good_as_converged(photo, preset):
    code, converged = encode(photo, preset), encode(photo, preset, tol=2e-4)
    assert code.psnr == pytest.approx(converged.psnr, abs=0.1)
    assert code.nnz == pytest.approx(converged.nnz, rel=0.03)


def test_rare_events_in_noise_are_found_at_the_default_tolerance():
    rng = np.random.default_rng(0)
    atom, signal = np.hanning(21) / np.linalg.norm(np.hanning(21)), rng.standard_normal(200_000)
    signal[5000:5021] += 12 * atom
    code = encode(signal, Dictionary([atom]), penalty=6)
    assert code.coordinates[1][code.values.argmax()] == pytest.approx(5010, abs=2)


@pytest.mark.parametrize("size", [4, 5])
def test_a_coefficient_puts_the_middle_element_on_its_own_pixel(size):
    atom, signal = np.random.default_rng(0).standard_normal((size, size)), np.zeros((12, 12))
    signal[3 : 3 + size, 5 : 5 + size] = atom
    code = encode(signal, Dictionary([atom]), penalty=0.01, tol=1e-6)
    assert np.transpose(code.coordinates).tolist() == [[0, 3 + size // 2, 5 + size // 2]]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "options", [{}, {"nonnegative": True, "boundary": "periodic"}, {"weights": [1, 2, 3, 0.5]}]
)
def test_the_code_is_zero_at_the_largest_penalty_and_not_just_below(solver, options):
    largest = max_penalty(CASE.signal, CASE.dictionary, **options)
    for factor in (1, 10):
        with pytest.warns(EmptyCodeWarning, match="the code is empty"):
            code = CASE.encode(penalty=factor * largest, solver=solver, **options)
        assert (code.nnz, code.converged) == (0, True)
    assert CASE.encode(penalty=0.999 * largest, solver=solver, **options).nnz > 0


def test_a_warm_start_saves_iterations(photo, small_bank):
    start = encode(photo, small_bank, penalty=0.021, tol=1e-3)
    warm, cold = (encode(photo, small_bank, tol=0.01, start=first) for first in (start, None))
    assert warm.certificate.iterations < cold.certificate.iterations
    assert warm.objective == pytest.approx(cold.objective, rel=0.01)


def test_scalar_atom_and_coefficient_weights_agree():
    expected = CASE.encode(penalty=0.6, tol=1e-7).to_dense()
    for weights in (2, np.full(4, 2), np.full(CASE.dense_shape, 2.0)):
        np.testing.assert_allclose(
            CASE.encode(weights=weights, tol=1e-7).to_dense(), expected, atol=1e-3
        )


@pytest.mark.parametrize("preprocessing", [None, "highpass", "contrast"])
def test_what_lies_under_the_mask_has_no_effect(photo, small_bank, preprocessing):
    bank, image = small_bank.replace(preprocessing=preprocessing), photo[:30, :30] / 255
    mask = np.random.default_rng(0).random(image.shape) > 0.3
    codes = [
        encode(np.where(mask, image, filler), bank, mask=mask, tol=0.1) for filler in (np.nan, 7)
    ]
    np.testing.assert_array_equal(*(code.reconstruct() for code in codes))
    codes = [encode(image, bank, mask=mask, tol=0.1) for mask in (None, np.ones(image.shape, bool))]
    np.testing.assert_array_equal(*(code.to_dense() for code in codes))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("budget", [0, 1, 2])
def test_a_short_budget_warns_with_its_gap(solver, budget):
    with pytest.warns(ConvergenceWarning, match=f"after {budget} iterations at a gap of [01]"):
        code = CASE.encode(max_iter=budget, solver=solver)
    assert not code.converged
    assert code.objective == pytest.approx(CASE.objective(code.to_dense()))
    assert code.certificate.dual <= CASE.encode(tol=1e-6).objective


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("preset", ["natural", "fixed"])
@pytest.mark.parametrize("level", [0, 0.3])
def test_a_blank_image_has_an_empty_code(solver, preset, level):
    code = encode(np.full((20, 20), level), preset, solver=solver)
    assert (code.nnz, code.gap, code.converged) == (0, 0, True)
    np.testing.assert_allclose(code.reconstruct(), level)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_any_scale_gives_the_same_code(scale):
    code = encode((CASE.signal * scale).astype("f"), CASE.dictionary, penalty=0.3 * scale, tol=1e-3)
    assert code.converged
    assert code.objective / scale**2 == pytest.approx(CASE.encode(tol=1e-3).objective, rel=1e-3)


def test_any_layout_and_type_gives_the_same_code_and_changes_nothing(photo, small_bank):
    expected = encode(photo / 255, small_bank, tol=1e-3)
    frozen = np.asfortranarray(photo / 255)
    frozen.flags.writeable = False
    forms = [
        photo,
        photo.astype(">u2") * np.uint16(257),
        frozen,
        np.repeat(frozen, 2, 1)[:, ::2],
        frozen.tolist(),
    ]
    for form in forms:
        before = np.array(form)
        assert encode(form, small_bank, tol=1e-3).objective == pytest.approx(
            expected.objective, rel=1e-3
        )
        np.testing.assert_array_equal(form, before)


def test_channels_may_lie_on_any_axis():
    case = Case.random((9, 11), (4, 3), channels=2)
    first = encode(
        np.moveaxis(case.signal, -1, 0),
        Dictionary(np.moveaxis(case.atoms, -1, 1), channel_axis=1),
        penalty=0.3,
    )
    np.testing.assert_array_equal(first.to_dense(), case.encode().to_dense())
    np.testing.assert_array_equal(
        np.moveaxis(first.reconstruct(), 0, -1), case.encode().reconstruct()
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_threads_never_change_the_result(colour_photo, small_bank, solver):
    def run(threads):
        return encode(
            colour_photo[:200, :200, 1], small_bank, tol=0.3, solver=solver, threads=threads
        ).to_dense()

    with ThreadPoolExecutor(3) as callers:
        first, *others = callers.map(run, [1, 2, 5])
    assert first.any()
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_long_atoms_with_a_dense_code_fall_back_to_admm():
    rng = np.random.default_rng(0)
    atoms, signal = rng.standard_normal((2, 6000)) / 77, rng.standard_normal(12_000)
    code = encode(signal, Dictionary(atoms), penalty=0.05, boundary="periodic")
    assert (code.certificate.solver, code.converged) == ("admm", True)
    np.testing.assert_allclose(
        code.reconstruct(), synthesise(atoms, code.to_dense(), "periodic"), atol=1e-8
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"signal": np.full((20, 23), np.nan)}, r"finite.*460 NaN.*\(0, 0\).*mask"),
        ({"signal": np.zeros((0, 4))}, "empty"),
        ({"signal": np.zeros((20, 23, 3))}, "axes of one atom"),
        ({"dictionary": Dictionary(np.ones((1, 5)))}, "For several channels"),
        (
            {"dictionary": Dictionary(np.ones((1, 5, 20)), channel_axis=-1)},
            r"moveaxis\(signal, 0, -1\)",
        ),
        ({"signal": np.zeros((4, 4), complex)}, "real numbers"),
        ({"signal": np.broadcast_to(0.0, (20_000, 20_000))}, "limit of 100 million"),
        ({"dictionary": CASE.atoms}, r"Dictionary\(atoms\)"),
        ({"dictionary": "naturel"}, "neither a file nor a preset"),
        ({"penalty": 0}, "penalty must be a positive"),
        ({"penalty": np.nan}, "penalty must be a positive"),
        ({"penalty": None}, "carries no penalty"),
        ({"tol": -1}, "tol must be a positive"),
        ({"weights": [1, 0, 1, 1]}, "void the certificate"),
        ({"weights": np.ones((20, 23))}, "one for each atom"),
        ({"mask": np.ones((3, 3), bool)}, "mask must have the signal's shape"),
        ({"mask": np.full((20, 23), 0.5)}, "mask must be True"),
        ({"start": np.zeros((4, 3, 3))}, "start must be"),
        ({"boundary": "reflect"}, "boundary must be one of"),
        ({"solver": "fista"}, "solver must be one of"),
        ({"threads": 0}, "threads must be"),
        ({"device": "cuda:99"}, "Leave out the device"),
    ],
)
def test_bad_input_is_explained(changes, message):
    with pytest.raises(InputError, match=message):
        encode(**{"signal": CASE.signal, "dictionary": CASE.dictionary, "penalty": 0.3, **changes})


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_start_beyond_the_signals_type_is_survived(solver):
    signal, start = CASE.signal.astype("f"), np.full(CASE.dense_shape, 1e300)
    assert encode(signal, CASE.dictionary, penalty=0.3, solver=solver, start=start).converged


def test_torch_tensors_are_accepted():
    import torch

    code = encode(
        torch.tensor(CASE.signal),
        Dictionary(torch.tensor(CASE.atoms)),
        penalty=0.3,
    )
    np.testing.assert_array_equal(code.to_dense(), CASE.encode().to_dense())


def test_narrow_vectors_give_the_same_answer(photo, tmp_path):
    """A generic target has no AVX-512, so it takes the block sizes of AVX2 and NEON."""
    np.save(tmp_path / "photo.npy", photo)
    script = (
        "import numpy, striate\n"
        "print(striate.encode(numpy.load('photo.npy'), 'natural', tol=1e-3).objective)"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path)
    assert float(printed) == pytest.approx(
        striate.encode(photo, "natural", tol=1e-3).objective, rel=1e-3
    )
