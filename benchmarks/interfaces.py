"""Every public function and command, on a small input and on one ten times as large."""

import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from measure import run_command, run_parts, timed
from PIL import Image

import striate
from striate import analysis, lista, restoration
from striate.classification import CodeDataset
from striate.images.colour import to_grey
from striate.plotting.saving import save_figure

TIMES = (1, 10)


def picture(data, times):
    """A mosaic of one crop, so that both sizes have the same detail."""
    crop = striate.read_image(data / "kodak/kodim15.png")[100:311, 300:523]
    return np.pad(crop, [(0, 211 * (times > 1)), (0, 223 * 4 * (times > 1)), (0, 0)], "symmetric")


def calls(data, times, folder):
    """Each job by name. Later ones use what earlier ones wrote."""
    rng, colour = np.random.default_rng(0), picture(data, times)
    grey, bank = to_grey(colour), striate.log_gabor(8, [10, 30], 9, frequencies=[0.15, 0.35])
    code, known = striate.encode(grey, bank), rng.random(grey.shape) < 0.7
    pulses, blobs = striate.random_dictionary((4, 48)), striate.random_dictionary((8, 5, 5, 5))
    trace = np.convolve(
        rng.random(100_000 * times) < 0.003, pulses.atoms[0]
    ) + 0.02 * rng.standard_normal(100_000 * times + 47)
    volume = np.stack([np.roll(grey[:48, :48] / 255 - 0.5, n, 1) for n in range(16 * times)])
    crops = [grey[n : n + 40, n : n + 40] for n in range(15 * times)]
    noisy = grey / 255 + 0.1 * rng.standard_normal(grey.shape)
    design, observations, coefficients = lista.make_problem(300 * times, 30, 60, random_state=0)
    atoms = striate.random_dictionary((50 * times, 12, 12))
    jobs = {
        "read_image": lambda: striate.read_image(folder / "photo.png"),
        "log_gabor": lambda: striate.log_gabor(12 * times),
        "Dictionary.save, load": lambda: (
            atoms.save(folder / "bank.npz"),
            striate.Dictionary.load(folder / "bank.npz"),
        ),
        "max_penalty": lambda: striate.max_penalty(grey, bank),
        "encode, grey": lambda: striate.encode(grey, "natural"),
        "encode, colour": lambda: striate.encode(colour, "natural-colour"),
        "encode, masked": lambda: striate.encode(grey, "natural", mask=known),
        "encode, 1-D": lambda: striate.encode(trace, pulses, penalty=0.1),
        "encode, 3-D": lambda: striate.encode(volume, blobs, penalty=0.5),
        "encode_many": lambda: list(striate.encode_many(crops, bank)),
        "learn_dictionary": lambda: striate.learn_dictionary([grey], bank, steps=40),
        "learn_dictionary, 1-D": lambda: striate.learn_dictionary(
            [trace], pulses, penalty=0.1, steps=40
        ),
        "Code.reconstruct": code.reconstruct,
        "Code.to_dense": code.to_dense,
        "Code.prune": lambda: code.prune(0.1),
        "Code.save": lambda: code.save(folder / "code.npz"),
        "Code.load": lambda: striate.Code.load(folder / "code.npz"),
        "CodeDataset": lambda: CodeDataset([folder / "code.npz"])[0],
        "draw_code": lambda: save_figure(striate.draw_code(code, grey), folder / "code.png"),
        "plot_dictionary": lambda: save_figure(
            striate.plot_dictionary(atoms).figure, folder / "bank.png"
        ),
        "orientation_histograms": lambda: analysis.orientation_spread(
            analysis.orientation_histograms(grey)
        ),
        "fit_log_gabor": lambda: [analysis.fit_log_gabor(atom) for atom in bank.atoms[: 4 * times]],
        "pruning_curve": lambda: analysis.pruning_curve(code),
        "fit_dirac_laplacian": lambda: analysis.fit_dirac_laplacian(code.values),
        "denoise": lambda: striate.denoise(noisy),
        "inpaint, colour": lambda: striate.inpaint(colour, known),
        "restoration.train": lambda: restoration.train(
            [grey], restoration.ConvLista.load("grey"), steps=2 * times
        ),
    }
    for estimator in (lista.Fista, lista.Lista, lista.BayesianLista, lista.PosteriorLista):
        model = estimator(design, depth=8)
        jobs[f"{estimator.__name__}.fit"] = lambda model=model: model.fit(
            observations, coefficients
        )
        jobs[f"{estimator.__name__}.predict"] = lambda model=model: model.predict(observations)
    Image.fromarray(colour).save(folder / "photo.png")
    return jobs


def functions(data):
    """The small run comes twice, to be timed warm. Memory is NumPy's and Numba's, not torch's."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = (
            calls(data, times, Path(folder))
            for times, folder in zip(TIMES, (one, other), strict=True)
        )
        for name in small:
            small[name]()
            seconds, peaks = [], []
            for job in (small[name], large[name]):
                tracemalloc.start()
                seconds.append(timed(job)[0])
                peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
                tracemalloc.stop()
            print(
                f"{name}: {seconds[0]:.3g} s, {seconds[1]:.3g} s; {peaks[0]:.1f} MB, "
                f"{peaks[1]:.1f} MB",
                flush=True,
            )


def commands(data):
    lines = [
        "encode photo.png -o codes",
        "decode codes/photo.npz -o decoded.png",
        "show codes/photo.npz -o shown.png",
        "learn photo.png --steps 40 -o learned.npz",
        "dictionary draw learned.npz -o learned.png",
        "compare photo.png -d natural -d learned.npz -o compared",
        "compare --redraw -o compared",
        "denoise photo.png --sigma 10 -o denoised.png",
        "inpaint photo.png --mask mask.png -o filled.png",
        "train photo.png --steps 10 -o trained.npz",
    ]
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        for times, folder in zip(TIMES, (one, other), strict=True):
            image = picture(data, times)
            Image.fromarray(image).save(Path(folder, "photo.png"))
            Image.fromarray(np.random.default_rng(0).random(image.shape[:2]) < 0.7).save(
                Path(folder, "mask.png")
            )
        for line in lines:
            costs = [
                run_command(*line.split(), cwd=folder, stdout=subprocess.DEVNULL)
                for folder in (one, other)
            ]
            print(
                f"{line}: "
                + "; ".join(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in costs),
                flush=True,
            )


if __name__ == "__main__":
    run_parts(__doc__, [functions, commands])
