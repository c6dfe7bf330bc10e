"""What the benchmarks share: timing, memory, images, and an objective that owes nothing to either side."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import scipy.fft
from PIL import Image, ImageOps

import striate

CORES = len(os.sched_getaffinity(0))


def run_parts(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder that docs/benchmarks.md describes")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(part.__name__ for part in parts)}; default: all")
    arguments = parser.parse_args()
    for part in parts:
        if part.__name__ in arguments.parts or not arguments.parts:
            print(f"## {part.__name__}, on {CORES} cores", flush=True)
            part(arguments.data)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def run_command(*arguments, **options):
    """The seconds that `striate ARGUMENTS` takes, and the peak of its processes' summed memory in MB."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "striate", *map(str, arguments)], **options) as process:
        while True:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
                status = process.wait(0.25)
                break
            except (psutil.TimeoutExpired, psutil.NoSuchProcess):
                continue
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return time.perf_counter() - start, peak / 1e6


def photographs(folder):
    return sorted(path for path in folder.iterdir() if path.suffix in (".png", ".jpg"))


def grey(path, size=None):
    with Image.open(path) as image:
        return np.asarray(ImageOps.fit(image.convert("L"), size or image.size), np.float32) / 255


def detail(image, preprocessing):
    method = striate.HighPass() if preprocessing == "highpass" else striate.ContrastNormalisation()
    return method.split(image[None]).detail[0]


def load_atoms(name, data):
    """`(K, h, w)` atoms of a preset, of one of SPORCO's dictionaries, or the "authors"' learned ones."""
    import sporco.util

    if name in striate.Dictionary.presets():
        return np.array(striate.Dictionary.load(name).atoms)
    if name == "authors":
        stored = np.load(data / "dictionaries/ladret-heterogeneous-learned.npz")["D"]
    else:
        stored = sporco.util.convdicts()[name]
    return striate.Dictionary.from_sporco(stored).atoms.astype(np.float32)


def periodic_objective(signal, atoms, maps, penalty, centred=True):
    """In float64. SPORCO's maps are not `centred`: they place an atom's first element."""
    total = np.zeros(signal.shape)
    for atom, plane in zip(atoms.astype(float), maps, strict=True):
        total += scipy.fft.irfftn(
            scipy.fft.rfftn(atom, signal.shape) * scipy.fft.rfftn(plane.astype(float)), signal.shape
        )
    total = np.roll(total, [-(side // 2) * centred for side in atoms.shape[1:]], range(signal.ndim))
    return 0.5 * np.square(signal - total).sum() + penalty * np.abs(maps).sum(dtype=float)


def sporco_coding(signal, atoms, penalty, iterations):
    """Seconds and maps of SPORCO's ADMM at its fastest options, with its FFT plans made beforehand."""
    import sporco.fft
    from sporco.admm.cbpdn import ConvBPDN

    def solve(count):
        options = ConvBPDN.Options({"MaxMainIter": count, "RelStopTol": 1e-4, "FastSolve": True, "HighMemSolve": True})
        return ConvBPDN(np.moveaxis(atoms, 0, -1), signal, penalty, options, dimK=0, dimN=signal.ndim).solve()

    sporco.fft.pyfftw_threads = CORES
    solve(2)
    seconds, maps = timed(solve, iterations)
    return seconds, np.moveaxis(maps.reshape(*signal.shape, -1), -1, 0)
