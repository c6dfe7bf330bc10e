"""Coding one image: speed beside SPORCO, memory, size, start-up, and the default accuracy."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from measure import (
    detail,
    grey,
    load_atoms,
    photographs,
    race,
    run_command,
    run_parts,
    sporco_coding,
    timed,
)
from PIL import Image

import striate

SETTINGS = list(itertools.product(("contrast", "highpass"), (0.01, 0.05)))


def race_all(data, names, settings):
    """Each case takes its own photograph."""
    ratios = []
    for (name, (method, penalty)), path in zip(
        itertools.product(names, settings), photographs(data / "kodak"), strict=False
    ):
        signal, atoms = detail(grey(path, (256, 256)), method), load_atoms(name, data)
        theirs, ours = race(signal, atoms, penalty)
        ratios.append(theirs / ours)
        print(
            f"{name}, {method}, {penalty}: {theirs:.1f} s against {ours:.3f} s, {ratios[-1]:.0f}x",
            flush=True,
        )
    print(f"median {statistics.median(ratios):.0f}x, worst {min(ratios):.0f}x")


def large_dictionaries(data):
    race_all(data, ("authors", "G:12x12x144", "heterogeneous", "fixed"), SETTINGS)


def small_dictionaries(data):
    race_all(
        data,
        ("G:8x8x32", "G:12x12x36", "G:8x8x64", "G:12x12x64"),
        [("contrast", 0.01), ("highpass", 0.05)],
    )


def paper_problem(data):
    signal = detail(grey(data / "kodak/kodim23.png", (256, 256)), "contrast")
    return signal, striate.Dictionary(load_atoms("authors", data), penalty=0.01)


def admm_iteration(data):
    signal, bank = paper_problem(data)
    theirs = sporco_coding(signal, np.array(bank.atoms), 0.01, 50)[0]
    with warnings.catch_warnings(action="ignore", category=striate.ConvergenceWarning):
        for budget in (1, 50):
            ours = timed(
                striate.encode, signal, bank, solver="admm", boundary="periodic", max_iter=budget
            )[0]
    print(
        f"50 iterations, set-up and certificates included: {theirs:.2f} s against {ours:.2f} s, "
        f"{theirs / ours:.1f}x"
    )


def one_image(data):
    signal, bank = paper_problem(data)
    seconds = min(timed(striate.encode, signal, bank, boundary="periodic")[0] for _ in range(3))
    print(f"the paper's problem at the default tolerance: {seconds:.2f} s", flush=True)


def two_threads(data):
    for preset, number in itertools.product(("natural", "natural-colour"), (2, 12, 22)):
        path = data / f"kodak/kodim{number:02}.png"
        image = striate.read_image(path) if "colour" in preset else grey(path)
        striate.encode(image[:64, :64], preset)
        one, two = (timed(striate.encode, image, preset, threads=n)[0] for n in (1, 2))
        print(f"{preset}, {path.stem}: {one:.2f} s and {two:.2f} s, {one / two:.2f}x", flush=True)


def avx2(data):
    """`one_image` with kernels for this processor, then for one that has AVX2 alone."""
    one_image(data)
    features = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2"
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, __file__, data, "one_image"], env=environment, check=True)


def memory(data):
    signal, bank = paper_problem(data)
    striate.encode(signal[:40, :40], bank, boundary="periodic")
    tracemalloc.start()  # it sees NumPy's arrays and Numba's
    striate.encode(signal, bank, boundary="periodic")
    print(f"peak allocation: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def large_colour_images(data):
    large_images(data, "RGB")


def large_images(data, mode="L"):
    """Mosaics of one photograph, so that every size has the same detail."""
    photo = striate.read_image(data / "kodak/kodim23.png")
    with tempfile.TemporaryDirectory() as scratch:
        for height, width in [(16, 16), (1024, 1024), (3000, 4000)]:
            mosaic = np.pad(photo, [(0, 3000), (0, 4000), (0, 0)], "symmetric")[:height, :width]
            Image.fromarray(mosaic).convert(mode).save(path := Path(scratch, f"{mode}{height}.bmp"))
            seconds, megabytes = run_command(
                "encode", path, "-o", scratch, stdout=subprocess.DEVNULL
            )
            if height == 16:
                start_up = seconds
            else:
                cost = (seconds - start_up) / (height * width) * 1e6
                print(
                    f"{mode} {width}x{height}: {seconds:.1f} s, {cost:.2f} s a megapixel, "
                    f"{megabytes:.0f} MB",
                    flush=True,
                )


def start_up(data):
    print(
        f"--help: "
        f"{min(run_command('--help', stdout=subprocess.DEVNULL)[0] for _ in range(3)):.2f} s"
    )
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(striate.read_image(data / "kodak/kodim23.png")[:32, :32]).save(
            path := Path(scratch, "a.png")
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": scratch}
        for label in ("first ever", "warm"):
            seconds = run_command(
                "encode",
                path,
                "-o",
                Path(scratch, label),
                env=environment,
                stdout=subprocess.DEVNULL,
            )[0]
            print(f"encode of 32x32 pixels, {label}: {seconds:.2f} s")


def default_tolerance(data):
    for preset, path in zip(
        striate.Dictionary.presets(), photographs(data / "kodak")[::3], strict=False
    ):
        image = (
            striate.read_image(path)[200:328, 200:328]
            if "colour" in preset
            else grey(path)[200:328, 200:328]
        )
        seconds, code = timed(striate.encode, image, preset)
        best = striate.encode(image, preset, tol=3e-4, max_iter=100_000)
        print(
            f"{preset}: {code.psnr - best.psnr:+.3f} dB, "
            f"{code.nnz / best.nnz - 1:+.1%} non-zeros, {seconds:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    parts = [
        large_dictionaries,
        small_dictionaries,
        admm_iteration,
        memory,
        start_up,
        default_tolerance,
    ]
    parts += [two_threads, one_image, avx2, large_images, large_colour_images]
    run_parts(__doc__, parts)
