"""Every public function and command, on a small input and on one ten times as large.

The photographs are from the test part of PolyU's set, on which nothing was tuned or trained.
"""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import run_command, run_parts, timed
from PIL import Image

import striate
from striate import analysis, lista
from striate.images.colour import to_grey
from striate.plotting.saving import save_figure

COMMANDS = [
    "encode photo.png -o codes",
    "decode codes/photo.npz -o decoded.png",
    "table codes/photo.npz -o table.csv",
    "show codes/photo.npz -o shown.png",
    "learn photo.png --steps 40 -o learned.npz",
    "denoise photo.png -o denoised.png",
    "denoise photo.png --no-picture -o alone.png",
    "inpaint photo.png --mask mask.png -o filled.png",
    "deblur photo.png --psf psf.npy -o sharp.png",
    "upscale half.png -o larger.png",
    "events ecg.csv --duration 0.6 -o events.csv",
]
SLOW_COMMANDS = [
    "compare photo.png -d natural -d fixed -o compared",
    "compare --redraw -o compared",
    "train photo.png --steps 10 -o trained.npz",
]
PSF = np.outer(np.hanning(9), np.hanning(9)) / np.hanning(9).sum() ** 2


class Inputs(NamedTuple):
    """What one size of the benchmark works on. `folder` holds the same as files."""

    times: int
    colour: np.ndarray
    half: np.ndarray  # `colour` at half its width and height
    known: np.ndarray
    ecg: striate.Recording
    folder: Path


def make_inputs(data, times, folder):
    """51,000 pixels and 3 minutes of two leads, or ten times that."""
    paths = sorted((data / "real-noise/test/polyu").glob("*_noisy.jpg"))
    pair = np.hstack([striate.read_image(path) for path in (paths[0], paths[-1])])
    colour = np.ascontiguousarray(pair[:, :1000] if times > 1 else pair[176:336, 352:672])
    known = np.random.default_rng(0).random(colour.shape[:2]) < 0.7
    photo = Image.fromarray(colour)
    half = photo.resize((photo.width // 2, photo.height // 2), Image.Resampling.BICUBIC)
    for name, image in (("photo", photo), ("half", half), ("mask", Image.fromarray(known))):
        image.save(folder / f"{name}.png")
    np.save(folder / "psf.npy", PSF)

    leads = striate.read_recording(data / "recordings/mitdb/108").read(0, times * 180 * 360)
    rows = np.column_stack([np.arange(leads.shape[1]) / 360, leads.T])
    np.savetxt(folder / "ecg.csv", rows, "%.4f", ",", header="time,MLII,V1", comments="")
    ecg = striate.read_recording(leads, rate=360)
    return Inputs(times, colour, np.asarray(half), known, ecg, folder)


@contextmanager
def both_sizes(data):
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        yield make_inputs(data, 1, Path(small)), make_inputs(data, 10, Path(large))


def image_jobs(inputs):
    colour, folder = inputs.colour, inputs.folder
    grey = to_grey(colour)
    code = striate.encode(grey, "natural")
    crops = [grey[:40, n : n + 40] for n in range(20 * inputs.times)]
    volume = np.stack([np.roll(grey[:48, :48], n, 1) for n in range(16 * inputs.times)])
    blobs = striate.random_dictionary((8, 5, 5, 5), preprocessing="highpass")
    return {
        "read_image": lambda: striate.read_image(folder / "photo.png"),
        "encode, grey": lambda: striate.encode(grey, "natural"),
        "encode, colour": lambda: striate.encode(colour, "natural-colour"),
        "encode, masked": lambda: striate.encode(grey, "natural", mask=inputs.known),
        "encode, 3-D": lambda: striate.encode(volume, blobs, penalty=0.05),
        "encode_many": lambda: list(striate.encode_many(crops, "natural")),
        "SparseFeatures": lambda: striate.SparseFeatures("natural").fit_transform(np.array(crops)),
        "learn_dictionary": lambda: striate.learn_dictionary([grey], steps=40),
        "Code.reconstruct": code.reconstruct,
        "Code.to_table": code.to_table,
        "Code.save": lambda: code.save(folder / "code.npz"),
        "Code.load": lambda: striate.Code.load(folder / "code.npz"),
        "draw_code": lambda: save_figure(striate.draw_code(code, grey), folder / "code.png"),
        "orientation_map": lambda: striate.orientation_map(grey),
        "pruning_curve": lambda: analysis.pruning_curve(code),
    }


def restoration_jobs(inputs):
    return {
        "denoise": lambda: striate.denoise(inputs.colour),
        "inpaint": lambda: striate.inpaint(inputs.colour, inputs.known),
        "deblur": lambda: striate.deblur(inputs.colour, PSF),
        "upscale": lambda: striate.upscale(inputs.half, 2),
    }


def recording_jobs(inputs):
    ecg, rng = inputs.ecg, np.random.default_rng(0)
    beats = striate.learn_dictionary(ecg, atoms=3, duration=0.6, steps=10, restarts=0).dictionary
    pulses = striate.random_dictionary((4, 48))
    trace = np.convolve(rng.random(20_000 * inputs.times) < 0.003, pulses.atoms[0])
    trace += 0.05 * rng.standard_normal(trace.shape)
    return {
        "read_recording, CSV": lambda: striate.read_recording(inputs.folder / "ecg.csv"),
        "encode, recording": lambda: striate.encode(ecg, beats),
        "find_events": lambda: striate.find_events(ecg, 0.6),
        "posterior": lambda: striate.posterior(trace, pulses),
    }


def regression_jobs(inputs):
    design, observations, coefficients = lista.make_problem(
        300 * inputs.times, 30, 60, random_state=0
    )
    jobs = {}
    for estimator in (lista.Fista, lista.Lista, lista.BayesianLista, lista.PosteriorLista):
        model, name = estimator(design, depth=8), estimator.__name__
        jobs[f"{name}.fit"] = lambda model=model: model.fit(observations, coefficients)
        jobs[f"{name}.predict"] = lambda model=model: model.predict(observations)
    return jobs


def time_jobs(data, make_jobs):
    """The small job runs twice, so that it is timed with its libraries and kernels loaded."""
    with both_sizes(data) as sizes:
        small, large = map(make_jobs, sizes)
        for name in small:
            small[name]()
            seconds = [timed(jobs[name])[0] for jobs in (small, large)]
            print(f"{name}: {seconds[0]:.3g} s, {seconds[1]:.3g} s", flush=True)


def images(data):
    time_jobs(data, image_jobs)


def restoration(data):
    time_jobs(data, restoration_jobs)


def recordings(data):
    time_jobs(data, recording_jobs)


def regression(data):
    time_jobs(data, regression_jobs)


def time_commands(data, lines):
    """Each line may use what the earlier ones wrote."""
    with both_sizes(data) as sizes:
        for line in lines:
            costs = [
                run_command(*line.split(), cwd=inputs.folder, stdout=subprocess.DEVNULL)
                for inputs in sizes
            ]
            figures = "; ".join(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in costs)
            print(f"{line}: {figures}", flush=True)


def commands(data):
    time_commands(data, COMMANDS)


def slow_commands(data):
    time_commands(data, SLOW_COMMANDS)


if __name__ == "__main__":
    run_parts(__doc__, [images, restoration, recordings, regression, commands, slow_commands])
