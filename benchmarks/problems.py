"""The objective's other options: races with SPORCO's classes, targets, and a 3-D deconvolution."""

import statistics
from typing import NamedTuple

import numpy as np
import scipy.fft
import sporco.fft
import tifffile
from measure import CORES, detail, grey, load_atoms, run_parts, timed
from PIL import Image, ImageOps
from sporco.admm import cbpdn

import striate

ITERATIONS = 100  # of SPORCO; its own examples allow 100 to 250
SIZE = (256, 256)
ATOMS = "G:12x12x64"


class Result(NamedTuple):
    maps: np.ndarray  # (K, h, w) or (K, h, w, channels)
    scene: np.ndarray


def sporco_result(kind, atoms, signal, *arguments, **options):
    """Seconds and result of one of SPORCO's classes at its fastest options, after planning."""

    def solve(count):
        settings = {"MaxMainIter": count, "RelStopTol": 1e-4, "FastSolve": True}
        settings = kind.Options(settings | {"HighMemSolve": True} | options)
        solver = kind(np.moveaxis(atoms, 0, -1), signal, *arguments, opt=settings, dimK=0)
        return solver.solve()

    sporco.fft.pyfftw_threads = CORES
    solve(1)
    seconds, maps = timed(solve, ITERATIONS)
    maps = np.moveaxis(maps.reshape(*signal.shape, -1), -1, 0).astype(float)
    channels = (..., *[None] * (signal.ndim - 2))
    spectra = scipy.fft.rfftn(atoms.astype(float), SIZE, (1, 2))[channels]
    spectrum = (spectra * scipy.fft.rfftn(maps, SIZE, (1, 2))).sum(axis=0)
    return seconds, Result(maps, scipy.fft.irfftn(spectrum, SIZE, (0, 1)))


def race(label, theirs, cost, signal, atoms, **options):
    """Time `encode` at the first `tol` whose result costs no more than SPORCO's."""
    their_seconds, goal = theirs[0], cost(theirs[1])
    bank = striate.Dictionary(atoms)
    for tol in 0.9 * 0.6 ** np.arange(30):
        code = striate.encode(signal, bank, boundary="periodic", tol=tol, **options)
        if (reached := cost(Result(code.to_dense().astype(float), code.reconstruct()))) <= goal:
            break
    else:
        print(f"{label}: {reached:.6g} never reached SPORCO's {goal:.6g}")
        return
    ours = statistics.median(
        timed(striate.encode, signal, bank, boundary="periodic", tol=tol, **options)[0]
        for _ in range(3)
    )
    by_default = timed(striate.encode, signal, bank, boundary="periodic", **options)[0]
    print(
        f"{label}: {their_seconds:.1f} s against {ours:.3f} s, {their_seconds / ours:.0f}x "
        f"({goal:.6g} against {reached:.6g}, at tol={tol:.2g}); "
        f"at the default tol {by_default:.3f} s, {their_seconds / by_default:.0f}x",
        flush=True,
    )


def half_squares(array):
    return 0.5 * np.square(array, dtype=float).sum()


def with_impulse(atoms):
    """SPORCO's background is the map of an impulse, whose gradient alone is charged."""
    impulse = np.zeros_like(atoms[:1])
    impulse[0, 0, 0] = 1
    first = np.eye(len(atoms) + 1, dtype=np.float32)[0]
    weights = {"GradWeight": first, "L1Weight": (1 - first).reshape(1, 1, 1, 1, -1)}
    return np.concatenate([impulse, atoms]), weights


def photograph(data, number):
    return grey(data / f"kodak/kodim{number:02}.png", SIZE)


def elastic_net(data):
    atoms = load_atoms(ATOMS, data)
    for number, penalty, ridge in [(3, 0.01, 0.01), (8, 0.05, 0.1)]:
        signal = detail(photograph(data, number), "highpass")

        def objective(result, signal=signal, penalty=penalty, ridge=ridge):
            charges = penalty * np.abs(result.maps).sum() + ridge * half_squares(result.maps)
            return half_squares(signal - result.scene) + charges

        theirs = sporco_result(cbpdn.ConvElasticNet, atoms, signal, penalty, ridge)
        label = f"ConvElasticNet, penalty {penalty}, ridge {ridge}"
        race(label, theirs, objective, signal, atoms, penalty=penalty, ridge=ridge)


def joint(data, penalty=0.05):
    atoms = load_atoms(ATOMS, data)
    with Image.open(data / "kodak/kodim23.png") as image:
        channels = np.asarray(ImageOps.fit(image, SIZE), np.float32).transpose(2, 0, 1) / 255
    signal = np.ascontiguousarray(np.moveaxis(striate.HighPass().split(channels).detail, 0, -1))

    def objective(result):
        norms = np.linalg.norm(result.maps, axis=-1)
        return half_squares(signal - result.scene) + penalty * norms.sum()

    theirs = sporco_result(cbpdn.ConvBPDNJoint, atoms, signal, 0.0, penalty)
    options = {"penalty": penalty, "groups": "channels", "channel_axis": -1}
    race("ConvBPDNJoint", theirs, objective, signal, atoms, **options)


def background(data, penalty=0.02, weight=5.0):
    atoms, signal = load_atoms(ATOMS, data), photograph(data, 15)
    theirs_atoms, settings = with_impulse(atoms)
    settings |= {"rho": 1.0, "AutoRho": {"Enabled": False}}  # its best; by default it goes astray
    seconds, result = sporco_result(
        cbpdn.ConvBPDNGradReg, theirs_atoms, signal, penalty, weight, **settings
    )

    def objective(maps, smooth, scene):
        roughness = sum(half_squares(smooth - np.roll(smooth, 1, axis)) for axis in (0, 1))
        return half_squares(signal - scene) + penalty * np.abs(maps).sum() + weight * roughness

    def cost(result):
        if len(result.maps) > len(atoms):
            return objective(result.maps[1:], result.maps[0], result.scene)
        spectra = scipy.fft.rfftn(atoms, SIZE, (1, 2)) * scipy.fft.rfftn(result.maps, SIZE, (1, 2))
        coded = np.roll(scipy.fft.irfftn(spectra.sum(axis=0), SIZE), (-6, -6), (0, 1))
        return objective(result.maps, result.scene - coded, result.scene)

    options = {"penalty": penalty, "background": weight}
    race("ConvBPDNGradReg", (seconds, result), cost, signal, atoms, **options)


def impulses(data, penalty=3.0, weight=20.0, huber=0.001):
    """SPORCO's absolute error is the limit of a small `huber`. The cost is minus the PSNR."""
    atoms, truth = load_atoms(ATOMS, data), photograph(data, 5)
    rng = np.random.default_rng(0)
    signal = np.where(rng.random(SIZE) < 0.33, rng.integers(0, 2, SIZE), truth).astype(np.float32)
    theirs_atoms, options = with_impulse(atoms)
    options |= {"rho": 40.0, "RelaxParam": 1.8, "AutoRho": {"Enabled": False}}
    options["HighMemSolve"] = False  # this class fails with it
    theirs = sporco_result(cbpdn.ConvL1L1Grd, theirs_atoms, signal, penalty, weight, **options)

    def cost(result):
        return 10 * np.log10(np.mean(np.square(result.scene - truth)))

    ours = {"penalty": penalty * huber, "background": weight * huber, "huber": huber}
    race("ConvL1L1Grd", theirs, cost, signal, atoms, **ours)


def error_ball(data, error=0.02):
    """Ours must have no larger a norm at no larger an error than SPORCO's result has."""
    atoms, signal = load_atoms(ATOMS, data), detail(photograph(data, 11), "highpass")
    radius = error * np.sqrt(signal.size)
    theirs = sporco_result(cbpdn.ConvMinL1InL2Ball, atoms, signal, radius)
    reached = float(np.sqrt(np.mean(np.square(signal - theirs[1].scene))))
    label = f"ConvMinL1InL2Ball, whose error is {reached:.4f} for {error}"
    race(
        label, theirs, lambda result: np.abs(result.maps).sum(), signal, atoms, target_error=reached
    )


def targets(data):
    """The time to meet a target, over that of one solve at the penalty that it finds."""
    cases = [
        (1, "natural", {"target_error": 0.02}, {}),
        (4, "natural", {"target_error": 0.005}, {}),
        (7, "natural", {"target_nonzeros": 10_000}, {}),
        (9, "natural", {"target_nonzeros": 300}, {}),
        (13, "heterogeneous-learned", {"target_error": 0.05}, {}),
        (17, "natural", {"target_error": 0.01}, {"background": 5}),
        (20, "natural", {"target_nonzeros": 5000}, {"ridge": 0.01}),
    ]
    for number, bank, target, options in cases:
        image = photograph(data, number)
        code = striate.encode(image, bank, **target, **options)
        search, once = (
            min(timed(striate.encode, image, bank, **aim, **options)[0] for _ in range(2))
            for aim in (target, {"penalty": code.penalty})
        )
        print(f"{bank}, {target | options}: {search:.2f} s, {search / once:.2f}x", flush=True)


def bars(data):
    """Richardson-Lucy at every length that could be its best, and a code of one voxel's atom."""
    from skimage.restoration import richardson_lucy

    truth, blurred, psf = (
        tifffile.imread(data / f"stacks/bars-25pct_{name}.tif").astype(float)
        for name in ("actual", "data", "kernel")
    )
    psf /= psf.sum()
    truth *= blurred.sum() / truth.sum()  # each file was scaled to its own range

    def score(estimate):
        """The relative error, and that of the estimate's best multiple."""
        best = estimate * np.vdot(estimate, truth) / np.vdot(estimate, estimate)
        return [np.linalg.norm(each - truth) / np.linalg.norm(truth) for each in (estimate, best)]

    print("blurred: {:.3f}, {:.3f}".format(*score(blurred)))
    for iterations in (5, 10, 15, 20, 30, 50, 100):
        seconds, estimate = timed(richardson_lucy, blurred, psf, iterations, clip=False)
        print(
            "Richardson-Lucy, {}: {:.3f}, {:.3f}, {:.1f} s".format(
                iterations, *score(estimate), seconds
            )
        )
    voxel = striate.Dictionary(np.ones((1, 1, 1, 1)))
    for boundary in ("periodic", "zero"):
        options = {"operator": striate.Blur(psf), "nonnegative": True, "boundary": boundary}
        largest = striate.max_penalty(blurred, voxel, **options)
        seconds, code = timed(striate.encode, blurred, voxel, penalty=0.01 * largest, **options)
        errors = score(code.reconstruct())
        print("{} boundary: {:.3f}, {:.3f}, {:.1f} s".format(boundary, *errors, seconds))


if __name__ == "__main__":
    run_parts(__doc__, [elastic_net, joint, background, impulses, error_ball, targets, bars])
