"""Seeded, ill-conditioned problems, on every one of which the default solver must converge.

The tests run the first two hundred.
"""

import argparse
import time
import warnings

import numpy as np
from scipy.ndimage import gaussian_filter

import striate

# By dimensions: the range of a signal's side, and of an atom's.
SIGNAL_SIDES = {1: (30, 400), 2: (8, 33), 3: (5, 11)}
ATOM_SIDES = {1: (3, 33), 2: (2, 10), 3: (2, 5)}


def draw_atoms(rng, shape):
    """White, smooth, nearly constant or nearly equal atoms, some of very unequal norms."""
    atoms = rng.standard_normal(shape)
    kind = rng.choice(["white", "smooth", "large mean", "nearly equal"])
    if kind == "smooth":
        atoms = gaussian_filter(atoms, [0, *[rng.uniform(0.7, 3)] * (len(shape) - 1)])
    elif kind == "large mean":
        atoms += 10 ** rng.uniform(0, 1.5)
    elif kind == "nearly equal":
        atoms = atoms[:1] + 10 ** rng.uniform(-2, -0.5) * atoms
    if rng.random() < 0.2:
        atoms *= 10 ** rng.uniform(-1, 1, (shape[0], *[1] * (len(shape) - 1)))
    return atoms


def draw_signal(rng, shape):
    """White noise, or smooth bumps in a little noise; some on an offset."""
    signal = rng.standard_normal(shape)
    if rng.random() < 0.5:
        bumps = gaussian_filter(rng.standard_normal(shape) ** 3, rng.uniform(0.5, 2))
        signal = bumps / bumps.std() + 10 ** rng.uniform(-3, -0.5) * signal
    return signal + (rng.uniform(0, 5) if rng.random() < 0.3 else 0)


def draw_options(rng, arguments):
    """One of the objective's other options, and each of the rest with a chance of a quarter."""
    signal, bank = arguments["signal"], arguments["dictionary"]
    psf = gaussian_filter(np.ones(rng.integers(2, 6, len(bank.atom_shape))), 1, mode="constant")
    options = {
        "ridge": np.square(bank.atoms[0]).sum() * 10 ** rng.uniform(-4, 0),
        "groups": rng.integers(0, 3, len(bank)),
        "sample_weights": 10 ** rng.uniform(-1.5, 1.5, signal.shape),
        "huber": 10 ** rng.uniform(-2.5, 0),
        "operator": striate.Blur(psf),
        "background": 10 ** rng.uniform(-1, 3),
    }
    sure = rng.choice(list(options))
    chosen = {name: value for name, value in options.items() if name == sure or rng.random() < 0.25}
    if "groups" in chosen and "weights" in arguments:
        chosen["weights"] = arguments["weights"][:1]
    return chosen


def hard_problem(seed, with_options=False):
    """The arguments of `encode`, with a penalty from 1e-5 to 0.3 of the largest useful one."""
    rng = np.random.default_rng(seed)
    dims = rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1])
    shape = tuple(rng.integers(*SIGNAL_SIDES[dims], size=dims))
    atom_shape = tuple(rng.integers(*ATOM_SIDES[dims], size=dims))
    count = rng.choice([1, 2, 3, 4, 8])
    channels = (rng.integers(2, 4),) if rng.random() < 0.15 else ()
    atoms = draw_atoms(rng, (count, *atom_shape, *channels))
    arguments = {
        "signal": draw_signal(rng, (*shape, *channels)),
        "dictionary": striate.Dictionary(atoms, channel_axis=-1 if channels else None),
        "boundary": str(rng.choice(["zero", "periodic"])),
        "nonnegative": rng.random() < 0.4,
    }
    if rng.random() < 0.3:
        arguments["weights"] = 10 ** rng.uniform(-1, 1, (count, *shape))
    if rng.random() < 0.2:
        arguments["mask"] = rng.random(shape) < 0.7
    if with_options:
        arguments |= draw_options(rng, arguments)
    largest = striate.max_penalty(**arguments) or 1.0
    arguments["penalty"] = largest * 10 ** rng.uniform(-5, -0.5)
    if rng.random() < 0.3:
        wild = rng.standard_normal((count, *shape)) * 10 ** rng.uniform(-4, 6)
        arguments["start"] = wild * (rng.random(wild.shape) < rng.choice([0.02, 0.3, 1]))
    return arguments


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=3000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--solver", default="auto")
    parser.add_argument("--options", action="store_true", help="go beyond the lasso")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    steps, failures, began = [], 0, time.process_time()
    for seed in range(options.first, options.first + options.count):
        try:
            arguments = hard_problem(seed, options.options)
            code = striate.encode(**arguments, solver=options.solver, threads=1)
        except ArithmeticError as error:
            failures += 1
            print(f"seed {seed}: {error!r}", flush=True)
            continue
        steps.append(code.certificate.iterations)
        if not code.converged:
            failures += 1
            print(
                f"seed {seed}: a gap of {code.gap:.2g} from {code.certificate.solver}", flush=True
            )
    median, high, most = np.percentile(steps, [50, 99, 100])
    print(
        f"{failures} of {options.count} failed, in {time.process_time() - began:.0f} s of CPU time;"
        f" steps: median {median:.0f}, 99th percentile {high:.0f}, most {most:.0f}"
    )


if __name__ == "__main__":
    main()
