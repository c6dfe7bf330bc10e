"""This checkout beside another, on the headline problems. It takes about three minutes.

Each side runs in a process of its own, the two take turns, and each keeps its fastest run.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

HERE = Path(__file__).resolve().parents[1]
DEFAULTS = ("natural", "natural-colour", "heterogeneous-learned", "heterogeneous")


def cases(data, threads):
    """Each case's name, and a function that runs it and gives its steps and its objective."""
    import striate

    def photograph(number, mode="L", side=None):
        with Image.open(data / f"kodak/kodim{number:02}.png") as image:
            pixels = np.asarray(image.convert(mode))
        return pixels if side is None else pixels[128 : 128 + side, 128 : 128 + side]

    def encode(signal, dictionary, **options):
        code = striate.encode(signal, dictionary, threads=threads, **options)
        return code.certificate.iterations, code.objective

    def learn():
        images = [photograph(number, side=256) for number in range(1, 9)]
        fit = striate.learn_dictionary(images, steps=40, workers=1)
        return 40, fit.history[-1].held_out_objective

    rng = np.random.default_rng(0)
    trace = gaussian_filter(rng.standard_normal((100_000, 4)) ** 3, (2, 0.5)).astype(np.float32)
    waves = striate.random_dictionary((8, 32, 4), channel_axis=-1)
    video = np.stack([photograph(11)[n : n + 48, 2 * n : 2 * n + 48] for n in range(32)])
    bricks = striate.random_dictionary((16, 5, 5, 5), preprocessing="highpass")
    profile = np.exp(-0.5 * (np.arange(-6, 7) / 1.5) ** 2)
    blur = striate.Dictionary(np.outer(profile, profile)[None] / np.square(profile).sum())
    blurred = gaussian_filter(photograph(14, side=256) / np.float32(255), 1.5, mode="wrap")

    found = {}
    for number, preset in enumerate(DEFAULTS * 3, 1):
        mode = "RGB" if preset == "natural-colour" else "L"
        image = photograph(2 * number - 1, mode, None if "natural" in preset else 256)
        found[f"default {preset}, image {2 * number - 1}"] = partial(encode, image, preset)
    for number, preset in enumerate(("heterogeneous-learned", "heterogeneous", "fixed"), 1):
        image = photograph(number, side=256)
        # These gaps are about where the race with SPORCO ends.
        for penalty, tol in ((0.01, 0.5), (0.05, 0.15)):
            options = {"penalty": penalty, "tol": tol, "boundary": "periodic"}
            found[f"{preset}, {penalty}, gap {tol}"] = partial(encode, image, preset, **options)
    return found | {
        "natural, 32x32": partial(encode, photograph(7, side=32), "natural"),
        "1-D, 4 channels": partial(encode, trace, waves, penalty=0.5),
        "3-D": partial(encode, video, bricks, penalty=0.02),
        "deconvolution": partial(encode, blurred, blur, penalty=0.01, boundary="periodic"),
        "ADMM, 64x64": partial(encode, photograph(8, side=64), "scratch", solver="admm", tol=0.1),
        "learning, 40 steps": learn,
    }


def serve(data, threads):
    """Give the cases' names, then run each that is named on standard input."""
    runners = cases(data, threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    for name in ("natural, 32x32", "heterogeneous, 0.05, gap 0.15"):
        runners[name]()  # these load the kernels, and the libraries of both preprocessings
    print(json.dumps(list(runners)), flush=True)
    for line in sys.stdin:
        began = clock()
        steps, objective = runners[line.strip()]()
        print(json.dumps([clock() - began, steps, objective]), flush=True)


def start_side(checkout, options):
    command = [sys.executable, __file__, options.data, checkout, "--serve"]
    return subprocess.Popen(
        [*command, "--threads", str(options.threads)],
        env=os.environ | {"PYTHONPATH": str(checkout / "src"), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def run_case(side, name):
    print(name, file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def compare(options):
    ratios = []
    with start_side(HERE, options) as ours, start_side(options.other, options) as theirs:
        names, _ = (json.loads(side.stdout.readline()) for side in (ours, theirs))
        print(f"{'':44}{'seconds':>16}{'steps':>14}{'time ratio':>12}{'objective':>11}")
        for name in (name for name in names if options.only in name):
            runs = {ours: [], theirs: []}
            while (
                len(runs[ours]) < options.runs
                or sum(run[0] for run in runs[ours][1:]) < options.seconds
            ):
                for side, results in runs.items():
                    results.append(run_case(side, name))
            seconds, steps, objective = min(runs[ours])
            other_seconds, other_steps, other_objective = min(runs[theirs])
            ratios.append(seconds / other_seconds)
            print(
                f"{name:44}{seconds:8.3f}{other_seconds:8.3f}{steps:7}{other_steps:7}"
                f"{ratios[-1]:12.3f}{objective / other_objective - 1:+11.3%}",
                flush=True,
            )
    print(
        f"this checkout's time over the other's: median {statistics.median(ratios):.3f}, ", end=""
    )
    print(f"worst {max(ratios):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder that docs/benchmarks.md describes")
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--threads", type=int, default=1, help="with 1, times are CPU times")
    parser.add_argument("--only", default="", help="run the cases whose names hold this")
    parser.add_argument("--seconds", type=float, default=1.0, help="the least to spend on a case")
    parser.add_argument("--runs", type=int, default=2, help="the fewest of each case")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.data, arguments.threads)
    else:
        compare(arguments)
