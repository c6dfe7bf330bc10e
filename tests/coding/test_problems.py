"""Every option of the objective, alone and mixed, against an independent optimum."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from general_reference import GeneralCase

import striate
from striate import Blur
from striate.coding import driver
from striate.solvers.tuning import TUNING

RNG = np.random.default_rng(3)
LINE, PLANE, VOLUME = ((40,), (6,)), ((7, 8), (4, 3)), ((4, 3, 5), (2, 3, 3))
PSF = RNG.random((3, 4)) / 5
WEIGHTS = np.exp(RNG.standard_normal((7, 8)))
MASK = RNG.random((7, 8)) > 0.3
LABELS = ["b", "a", "c", "a"]
draw = GeneralCase.draw
CASES = {
    "ridge": draw(*PLANE, ridge=0.4),
    "tiny ridge": draw(*LINE, ridge=1e-5),
    "pairs": draw(*PLANE, groups=[0, 0, 1, 1]),
    "scattered groups": draw(*VOLUME, groups=LABELS, boundary="periodic"),
    "groups of colour atoms": draw(*LINE, channels=2, groups=LABELS, nonnegative=True),
    "channels apart": draw(*PLANE, count=2, layers=2, weights=RNG.uniform(0.5, 2, (2, 7, 8, 2))),
    "channels joined": draw(*PLANE, count=2, layers=3, groups="channels"),
    "volume's channels joined": draw(*VOLUME, count=2, layers=2, groups="channels", ridge=0.1),
    "sample weights": draw(*PLANE, sample_weights=WEIGHTS * MASK),
    "huber": draw(*PLANE, huber=0.15),
    "blur": draw(*PLANE, operator=Blur(PSF), penalty=0.05),
    "periodic blur": draw(*PLANE, operator=Blur(3 * PSF), boundary="periodic"),
    "blur with a step": draw(*LINE, count=2, operator=Blur([1, -2, 3, 1], 3)),
    "wide blur": draw(*VOLUME, count=2, operator=Blur(RNG.random((9, 2, 3)), (1, 2, 1))),
    "background": draw(*PLANE, background=2.0),
    "periodic background": draw(*LINE, channels=2, background=8.0, boundary="periodic"),
    "background unseen": draw(*LINE, operator=Blur([1, -1]), background=1.0, boundary="periodic"),
    "impulses": draw(*PLANE, huber=0.1, background=0.5, penalty=0.15, mask=MASK),
    "all at once": draw(
        *PLANE,
        ridge=0.05,
        groups=LABELS,
        huber=0.3,
        sample_weights=WEIGHTS,
        operator=Blur(2 * PSF, (1, 2)),
        background=1.5,
        mask=MASK,
        weights=RNG.uniform(0.2, 1, (4, 7, 16))[[0, 1, 2, 1]],
        start=RNG.standard_normal((4, 7, 16)),
    ),
    "all on channels": draw(
        *PLANE,
        count=2,
        layers=2,
        groups="channels",
        huber=0.5,
        sample_weights=WEIGHTS,
        operator=Blur(PSF),
        background=3.0,
        mask=RNG.random((7, 8, 2)) > 0.2,
        nonnegative=True,
        boundary="periodic",
        penalty=0.1,
        start=RNG.standard_normal((2, 7, 8, 2)),
    ),
}
_pairs = CASES["pairs"]
CASES["uneven group"] = replace(_pairs, atoms=_pairs.atoms * np.reshape([1, 5, 0, 1], (4, 1, 1)))
SOLVERS = {"working-set": {}, "admm": {"solver": "admm"}, "torch": {"device": "cpu"}}


@cache
def optimum(name):
    maps, background = CASES[name].optimum()
    assert maps.any()
    return maps, background, CASES[name].objective(maps, background)


def assert_certified(case, code, best, tol):
    maps, scene = code.to_dense(), code.reconstruct()
    background = scene - case.synthesise(maps)
    assert "background" in case.options or np.abs(background).max() < 1e-4
    objective = case.objective(maps, background)
    slack = 1e-5 if code.values.dtype == np.float32 or tol > 1e-4 else 1e-10
    assert code.objective == pytest.approx(objective, rel=slack)
    assert code.converged
    assert objective - best <= (code.gap + slack) * objective
    assert code.gap <= tol
    assert not case.options.get("nonnegative") or (code.values > 0).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", CASES)
def test_the_gap_bounds_the_error(name, solver):
    for dtype, tol in ((np.float64, 0.3), (np.float32, 1e-3)):
        case = replace(CASES[name], signal=CASES[name].signal.astype(dtype))
        code = case.encode(tol=tol, **SOLVERS[solver])
        assert code.values.dtype == dtype
        assert_certified(case, code, optimum(name)[2], tol)


@pytest.mark.parametrize("solver", ["working-set", "admm", "proximal-point"])
@pytest.mark.parametrize("name", CASES)
def test_a_tight_tolerance_gives_the_optimum(name, solver, monkeypatch):
    case, (maps, background, best) = CASES[name], optimum(name)
    if solver == "proximal-point":
        impatient = replace(TUNING, handover=replace(TUNING.handover, patience=-1))
        monkeypatch.setattr(driver, "solve", partial(driver.solve, tuning=impatient))
    code = case.encode(tol=1e-7, solver="admm" if solver == "admm" else "auto")
    assert solver == "working-set" or code.certificate.solver == solver
    assert_certified(case, code, best, 1e-7)
    assert code.objective == pytest.approx(best, rel=1e-5)  # so the reference has converged too
    if "huber" not in case.options:  # where the fit is unique
        ours, theirs = code.reconstruct(), case.synthesise(maps) + background
        assert np.abs(case.sample_weights * case.observe(ours - theirs)).max() < 0.01


@pytest.mark.parametrize("name", CASES)
def test_the_code_is_empty_from_the_largest_penalty(name):
    case = CASES[name]
    options = {key: value for key, value in case.options.items() if key != "start"}
    largest = striate.max_penalty(case.signal, case.dictionary, **options)
    assert case.encode(penalty=0.97 * largest, tol=1e-6).nnz > 0
    with pytest.warns(striate.EmptyCodeWarning):
        codes = [case.encode(penalty=1.03 * largest, solver=each) for each in ("auto", "admm")]
    assert [code.nnz for code in codes] == [0, 0]


@pytest.mark.parametrize("name", CASES)
def test_a_stored_code_keeps_its_problem_and_prunes_exactly(name, tmp_path):
    case = CASES[name]
    code = case.encode()
    code.save(tmp_path / "code.npz")
    loaded = striate.Code.load(tmp_path / "code.npz")
    assert (loaded.objective, loaded.gap, loaded.converged) == (code.objective, code.gap, True)
    np.testing.assert_array_equal(loaded.reconstruct(), code.reconstruct())

    pruned = loaded.prune(np.median(np.abs(code.values)))
    maps, scene = pruned.to_dense(), pruned.reconstruct()
    assert 0 < pruned.nnz < code.nnz
    assert pruned.objective == pytest.approx(
        case.objective(maps, scene - case.synthesise(maps)), 1e-5
    )
    error = (case.signal - case.observe(scene))[case.sample_weights > 0]
    assert pruned.misfit.energy == pytest.approx(error @ error, rel=1e-5)
    dropped = (code.to_dense() != maps).ravel()
    assert not case.group_norms(maps.ravel())[dropped].any()


@pytest.mark.parametrize("solver", ["working-set", "admm"])
@pytest.mark.parametrize("name", ["ridge", "channels joined", "impulses", "blur with a step"])
def test_a_finished_code_is_a_good_start(name, solver):
    case = CASES[name]
    finished = case.encode(tol=1e-6)
    with pytest.warns(striate.ConvergenceWarning):
        again = case.encode(start=finished, max_iter=0, tol=1e-12, solver=solver)
    assert again.objective == pytest.approx(finished.objective, rel=0.02)


@pytest.mark.filterwarnings("ignore:.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["ConvElasticNet", "ConvBPDNJoint", "ConvBPDNGradReg"])
def test_sporcos_classes_solve_the_problems_that_its_page_says(name):
    from sporco.admm import cbpdn

    atoms, rng = CASES["ridge"].atoms, np.random.default_rng(4)
    signal = rng.standard_normal((8, 10, 3) if name == "ConvBPDNJoint" else (8, 10))
    ours, numbers, theirs, stored = {"ridge": 0.2}, (0.5, 0.2), {}, atoms
    if name == "ConvBPDNJoint":
        ours, numbers = {"groups": "channels", "channel_axis": -1}, (0, 0.5)
    elif name == "ConvBPDNGradReg":
        ours, is_impulse = {"background": 0.2}, np.eye(5)[0]
        theirs = {"GradWeight": is_impulse, "L1Weight": 1 - is_impulse.reshape(1, 1, 1, 1, 5)}
        theirs |= {"rho": 1.0, "AutoRho": {"Enabled": False}}  # or it does not converge
        stored = np.concatenate([np.eye(12)[0].reshape(1, 4, 3), atoms])
    kind = getattr(cbpdn, name)
    settings = kind.Options({"RelStopTol": 1e-6, "MaxMainIter": 2000} | theirs)
    solver = kind(np.moveaxis(stored, 0, -1), signal, *numbers, settings, dimK=0)
    solver.solve()
    bank = striate.Dictionary(atoms)
    code = striate.encode(signal, bank, penalty=0.5, boundary="periodic", tol=1e-6, **ours)
    assert code.objective == pytest.approx(solver.getitstat().ObjFun[-1], rel=1e-4)
