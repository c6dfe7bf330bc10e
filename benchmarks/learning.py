"""Learning and collections, beside the paper's authors and SPORCO."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.signal
from measure import CORES, detail, grey, load_atoms, photographs, run_command, run_parts, timed
from PIL import Image

import striate


def total_objective(signals, bank, **options):
    return sum(code.objective for code in striate.encode_many(signals, bank, **options))


def beside_the_authors(data):
    files = photographs(data / "serre07-targets")
    held_out = files[7::60]
    contents = {path.read_bytes() for path in held_out}  # some images occur twice
    training = [path for path in files if path.read_bytes() not in contents]
    seconds, fit = timed(striate.learn_dictionary, training, "heterogeneous", penalty=0.01)
    theirs = striate.Dictionary(load_atoms("authors", data), preprocessing="contrast", penalty=0.01)
    ours, theirs = (total_objective(held_out, bank, tol=0.02) for bank in (fit.dictionary, theirs))
    print(
        f"{seconds:.1f} s; objective on {len(held_out)} held-out images: "
        f"{ours / theirs:.3f} of the authors'"
    )


LEARN_AND_SAVE = """
import sys, time, striate
output, start, *files = sys.argv[1:]
options = {"start": start, "penalty": 0.01} if start else {}
striate.learn_dictionary(files[:1], steps=1, **options)  # kernels load
began = time.perf_counter()
fit = striate.learn_dictionary(files, **options)
print(time.perf_counter() - began)
fit.dictionary.save(output)
"""


def beside_a_checkout(data):
    """The default budget here, and in the checkout that the variable OTHER_CHECKOUT names."""
    files = photographs(data / "serre07-targets")
    held_out = files[7::60]
    contents = {path.read_bytes() for path in held_out}
    training = [path for path in files if path.read_bytes() not in contents]
    checkouts = Path(os.environ["OTHER_CHECKOUT"]), Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "atoms.npz")
        for start in ("", "heterogeneous"):
            seconds, objectives = [], []
            for checkout in checkouts:
                command = [sys.executable, "-c", LEARN_AND_SAVE, output, start, *training]
                environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
                seconds.append(float(subprocess.check_output(command, env=environment)))
                objectives.append(total_objective(held_out, output, tol=0.01, workers=1))
            print(
                f"from {start or 'the default start'}: {seconds[1]:.1f} s against {seconds[0]:.1f} "
                f"s, {seconds[0] / seconds[1]:.2f}x, for {objectives[1] / objectives[0]:.4f} of "
                "its held-out objective",
                flush=True,
            )


def beside_sporco(data):
    import sporco.fft
    from sporco.dictlrn.cbpdndl import ConvBPDNDictLearn

    signals = [
        detail(grey(path, (128, 128)), "highpass") for path in photographs(data / "kodak")[::5]
    ]
    start = striate.random_dictionary((64, 8, 8), penalty=0.2)
    sporco.fft.pyfftw_threads = CORES
    coding = {"rho": 50 * 0.2 + 0.5, "AutoRho": {"Enabled": True}}  # as in SPORCO's example
    settings = {"MaxMainIter": 200, "CBPDN": coding, "CCMOD": {"rho": 10.0}}
    options = ConvBPDNDictLearn.Options(settings, dmethod="cns")
    learner = ConvBPDNDictLearn(
        np.moveaxis(start.atoms, 0, -1), np.dstack(signals), 0.2, options, dmethod="cns"
    )
    their_seconds, atoms = timed(learner.solve)
    scoring = {"tol": 1e-3, "boundary": "periodic", "workers": 1}
    target = total_objective(signals, striate.Dictionary.from_sporco(atoms, penalty=0.2), **scoring)
    print(f"SPORCO: {their_seconds:.1f} s, objective {target:.2f}")
    for steps in (25, 35, 50, 70, 100, 140, 200, 280, 400):
        # Both sides are scored on their training images, so nothing is held out.
        seconds, fit = timed(
            striate.learn_dictionary,
            signals,
            start,
            steps=steps,
            boundary="periodic",
            validation=[],
        )
        objective = total_objective(signals, fit.dictionary, **scoring)
        print(
            f"{steps} steps: {seconds:.2f} s, objective {objective:.2f}, "
            f"{their_seconds / seconds:.0f}x",
            flush=True,
        )
        if objective <= target:
            break


def planted_atoms(_):
    for shape, atom_shape in [((3000,), (4, 32)), ((64, 64), (4, 8, 8))]:
        worst = []
        for seed in range(5):
            rng, truth = (
                np.random.default_rng(seed),
                striate.random_dictionary(atom_shape, seed=100 + seed).atoms,
            )
            maps = (rng.random((10, 4, *shape)) < 0.3 / truth.size) * rng.choice(
                [-2, -1, 1, 2], (10, 4, *shape)
            )
            signals = [sum(map(scipy.signal.fftconvolve, planes, truth)) for planes in maps]
            noisy = [signal + 0.01 * rng.standard_normal(signal.shape) for signal in signals]
            start = striate.random_dictionary(atom_shape, seed=seed)
            found = striate.learn_dictionary(noisy, start, penalty=0.2).dictionary.atoms
            worst.append(
                min(max(np.abs(scipy.signal.correlate(a, b)).max() for b in found) for a in truth)
            )
        print(
            f"{len(shape)}-D: the worst atom of five runs correlates {min(worst):.4f}", flush=True
        )


def presets_on_kodak(data):
    files = photographs(data / "kodak")
    colour = [code.restored_psnr for code in striate.encode_many(files, "natural-colour")]
    ours = [
        (code.nnz, code.psnr, code.restored_psnr) for code in striate.encode_many(files, "natural")
    ]
    nnz, psnr, restored = np.transpose(ours)
    print(f"restored: natural {restored.mean():.2f} dB, natural-colour {np.mean(colour):.2f} dB")
    bank, curve = striate.Dictionary(load_atoms("G:12x12x144", data), preprocessing="highpass"), []
    for penalty in (0.04, 0.048):  # they bracket our count of non-zeros closely
        curve.append(
            [
                (np.log(code.nnz), code.psnr)
                for code in striate.encode_many(files, bank, penalty=penalty)
            ]
        )
    (x0, y0), (x1, y1) = np.transpose(curve, (0, 2, 1))
    gains = psnr - (y0 + (np.log(nnz) - x0) * (y1 - y0) / (x1 - x0))
    print(
        f"over G:12x12x144 at equal non-zeros: "
        f"{gains.mean():+.2f} dB ({gains.min():+.2f} to {gains.max():+.2f})"
    )


def collections(data, counts=(60, 600)):
    files = photographs(data / "serre07-targets")
    with tempfile.TemporaryDirectory() as scratch:
        for count in counts:
            arguments = ("encode", *files[:count], "-d", "natural", "-o", Path(scratch, str(count)))
            seconds, megabytes = run_command(*arguments, stdout=subprocess.DEVNULL)
            stored = sum(path.stat().st_size for path in Path(scratch, str(count)).iterdir()) / 1e6
            print(
                f"{count} images: {seconds:.0f} s, {megabytes:.0f} MB of memory, "
                f"{stored:.0f} MB of codes",
                flush=True,
            )


def small_images(data):
    with tempfile.TemporaryDirectory() as scratch:
        for n, path in enumerate(photographs(data / "serre07-targets")[:500]):
            image = (255 * grey(path, (64, 64))).astype(np.uint8)
            for m, part in enumerate(image.reshape(2, 32, 2, 32).swapaxes(1, 2).reshape(4, 32, 32)):
                Image.fromarray(part).save(Path(scratch, f"{n}-{m}.png"))
        for label in ("coded", "resumed"):
            seconds = run_command(
                "encode", scratch, "-o", Path(scratch, "codes"), stdout=subprocess.DEVNULL
            )[0]
            print(f"2,000 images of 32x32 {label} in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            beside_the_authors,
            *([beside_a_checkout] if "OTHER_CHECKOUT" in os.environ else []),
            beside_sporco,
            planted_atoms,
            presets_on_kodak,
            collections,
            small_images,
        ],
    )
