"""`SparseFeatures` on MNIST, and the differentiable layer against unrolled FISTA.

OMP_NUM_THREADS=1 python benchmarks/machine_learning.py DATA [digits] [layer] [large_image] [task]

Times are those of the processor, so run it on one thread.
"""

import math
import sys
import time

import numpy as np
import torch
from measure import detail, grey, photographs, run_parts
from sklearn.linear_model import RidgeClassifierCV
from torch.nn.functional import softshrink

import striate
from striate.nn import SparseCoder, sparse_code
from striate.reproduce.lista.mnist import load_mnist

NOISE, PENALTY = 0.04, 0.05
MOST_UNROLLED_STEPS = 3000  # autograd keeps 2.4 MB of each


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def digits(data):
    """Each classifier chooses its ridge by leaving one training digit out."""
    train, train_labels = (part[:2000] for part in load_mnist(data, "train"))
    test, test_labels = (part[:2000] for part in load_mnist(data, "test"))

    def accuracy(train_features, test_features):
        alphas = train_features.var(axis=0).sum() * np.logspace(-2, 1.5, 8)
        classifier = RidgeClassifierCV(alphas).fit(train_features.astype(float), train_labels)
        return classifier.score(test_features, test_labels)

    print(f"pixels: {accuracy(train.reshape(2000, -1), test.reshape(2000, -1)):.1%}")
    striate.encode(train[0], "natural")
    for model in (striate.SparseFeatures("natural"), striate.SparseFeatures(atoms=32, size=(7, 7))):
        fitting, _ = timed(model.fit, train)
        coding, features = timed(model.transform, train)
        print(
            f"{model}: {accuracy(features, model.transform(test)):.1%} from {features.shape[1]} "
            f"features; fit {fitting:.1f} s, transform {1e3 * coding / len(train):.1f} ms a digit",
            flush=True,
        )


class Denoising:
    """The gradient in the atoms of a reconstruction's error, for a periodic, noisy crop."""

    def __init__(self, data, side):
        clean = detail(grey(photographs(data / "kodak")[0], (side, side)), "highpass")
        noise = NOISE * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        self.clean = torch.tensor(clean)[None, None]
        self.signal = self.clean + torch.tensor(noise)
        self.atoms = SparseCoder("natural").atoms

    def implicit(self, tol, dtype=torch.float32):
        signal = self.signal.to(dtype)
        return sparse_code(signal, self.atoms, PENALTY, boundary="periodic", tol=tol)[:2]

    def unrolled(self, steps, is_enough=None):
        """FISTA with the longest safe step. FFTs are much faster than torch's convolutions here."""
        shape, size = self.signal.shape[2:], self.atoms.shape[-1]
        padded = torch.nn.functional.pad(self.atoms[:, 0], (0, shape[0] - size) * 2)
        spectra = torch.fft.rfft2(padded.roll((-(size // 2),) * 2, (1, 2)))
        step = 1 / spectra.detach().abs().square().sum(0).max().item()
        adjoint, target = (step * spectra.conj()).resolve_conj(), torch.fft.rfft2(self.signal)

        def synthesis(maps):
            return (spectra * torch.fft.rfft2(maps)).sum(1, keepdim=True)

        code = ahead = torch.zeros(1, len(spectra), *shape)
        pace = 1.0
        for count in range(1, steps + 1):
            moved = ahead + torch.fft.irfft2(adjoint * (target - synthesis(ahead)))
            last, code = code, softshrink(moved, step * PENALTY)
            last_pace, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
            ahead = last.lerp(code, 1 + (last_pace - 1) / pace)
            if is_enough and count % 10 == 0 and is_enough(code, torch.fft.irfft2(synthesis(code))):
                return count
        return None if is_enough else (code, torch.fft.irfft2(synthesis(code)))

    def objective(self, code, reconstruction):
        error = (self.signal - reconstruction.detach()).double()
        return float(error.square().sum() / 2 + PENALTY * code.detach().double().abs().sum())

    def both_passes(self, solve, *arguments):
        """The two times, the objective, the gradient, and the MB that autograd kept."""
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            forward, (code, reconstruction) = timed(solve, *arguments)
        loss = (reconstruction - self.clean).square().sum()
        backward, (gradient,) = timed(torch.autograd.grad, loss, self.atoms)
        objective = self.objective(code, reconstruction)
        return forward, backward, objective, gradient, sum(kept.values()) / 1e6


def layer(data):
    """FISTA takes the fewest steps that bring its objective as low as the layer's loosest."""
    problem = Denoising(data, 32)
    problem.both_passes(problem.implicit, 1e-4)
    _, _, optimum, exact, _ = problem.both_passes(problem.implicit, None, torch.float64)

    def report(name, solve, setting):
        forward, backward, objective, gradient, kept = problem.both_passes(solve, setting)
        print(
            f"{name}: forward {1e3 * forward:.0f} ms, backward {1e3 * backward:.0f} ms, "
            f"excess {objective / optimum - 1:.1e}, "
            f"gradient's error {(gradient - exact).norm() / exact.norm():.1e}, "
            f"{kept:.0f} MB saved by autograd",
            flush=True,
        )
        return objective

    goals = [report(f"layer, tol {tol:g}", problem.implicit, tol) for tol in (2e-3, 1e-4, 1e-6)]
    with torch.no_grad():
        steps = problem.unrolled(
            MOST_UNROLLED_STEPS, lambda *made: problem.objective(*made) <= goals[0]
        )
        if steps is None:
            sys.exit(f"FISTA does not match the layer in {MOST_UNROLLED_STEPS} steps")
        print(f"FISTA without autograd: {timed(problem.unrolled, steps)[0]:.1f} s")
    report(f"FISTA, {steps} steps", problem.unrolled, steps)


def large_image(data):
    problem = Denoising(data, 256)
    Denoising(data, 32).implicit(1e-4)
    passes = {tol: problem.both_passes(problem.implicit, tol) for tol in (1e-6, 1e-4)}
    for tol, (forward, backward, _, gradient, _) in passes.items():
        change = (gradient - passes[1e-6][3]).norm() / gradient.norm()
        print(
            f"256x256, tol {tol:g}: forward {forward:.2f} s, backward {backward:.2f} s, "
            f"gradient off by {change:.1e} of that at 1e-6"
        )


def task(data):
    """Train log-Gabor atoms to denoise Kodak crops, and score them on Set12."""
    rng = np.random.default_rng(0)

    def pairs(images, count, side):
        crops = []
        for number in rng.choice(len(images), count, replace=False):
            image = images[number]
            top, left = (rng.integers(size - side) for size in image.shape)
            crops.append(image[None, top : top + side, left : left + side])
        clean = torch.tensor(np.stack(crops))
        return clean + 0.1 * torch.tensor(rng.standard_normal(clean.shape, np.float32)), clean

    def error(coder, noisy, clean):
        return (coder.solve(noisy).reconstruction - clean).square().mean()

    def psnr(coder):
        with torch.no_grad():
            return -10 * math.log10(error(coder, *test))

    def train(coder, rates):
        groups = [{"params": getattr(coder, name), "lr": rate} for name, rate in rates.items()]
        optimiser = torch.optim.Adam(groups)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 150)
        for _ in range(150):
            optimiser.zero_grad()
            error(coder, *pairs(training, 2, 48)).backward()
            optimiser.step()
            schedule.step()

    training = [grey(path) for path in photographs(data / "kodak")]
    test = pairs([grey(path) for path in photographs(data / "set12")], 12, 128)
    start = striate.log_gabor(6, [30], 7, frequencies=[0.15, 0.35])
    for rates in ({"log_penalty": 0.05}, {"log_penalty": 0.05, "atoms": 0.01}):
        coder = SparseCoder(start, torch.full((len(start),), 0.2), tol=1e-4)
        before = psnr(coder)
        seconds, _ = timed(train, coder, rates)
        print(f"{' and '.join(rates)}: {before:.2f} to {psnr(coder):.2f} dB in {seconds:.0f} s")


if __name__ == "__main__":
    run_parts(__doc__, [digits, layer, large_image, task])
