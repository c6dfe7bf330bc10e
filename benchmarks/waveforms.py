"""Learning from real recordings, and coding long ones.

alphacsc 0.4.1 cannot learn under NumPy 2.4, so run `beside_alphacsc` with NumPy 2.3.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.signal
from measure import CORES, run_parts, timed

import striate

EEG_ATOMS, EEG_SECONDS = 6, 0.5
SEEDS = range(5)


def eeg(data):
    return striate.read_recording(data / "recordings/test_raw.set")


def with_artefacts(recording, size):
    """A burst of muscle, an electrode that jumps and a swinging cable, `size` times the spread."""
    rng, values = np.random.default_rng(0), recording.read()
    size *= values.std()
    values[:, 5000:5128] += size * rng.standard_normal((32, 128))
    values[7, 12_000:12_400] += 6 * size
    swing = np.sin(np.arange(256) / 5) * np.hanning(256)
    values[:, 21_000:21_256] += size * np.outer(rng.standard_normal(32), swing)
    return striate.read_recording(values, rate=recording.rate)


def mean_blink(recording):
    """The average of the half seconds around the largest peaks of the frontal channel."""
    values = recording.filter(highpass=1).values
    peaks, _ = scipy.signal.find_peaks(values[0], height=150e-6, distance=64)
    blink = np.mean([values[:, peak - 32 : peak + 32] for peak in peaks], axis=0)
    return blink / np.linalg.norm(blink)


def eeg_with_artefacts(data):
    """The best atom's correlation with the mean blink, and its share of power at 8 to 13 Hz."""
    clean = eeg(data)
    blink, hertz = mean_blink(clean), np.fft.rfftfreq(256, 1 / clean.rate)
    cases = [(size, {"rank1": True}) for size in (10, 50)]
    cases += [(50, {}), (50, {"rank1": True, "keep_artefacts": True})]
    for size, options in cases:
        recording, scores = with_artefacts(clean, size), []
        for seed in SEEDS:
            seconds, fit = timed(
                striate.learn_dictionary,
                recording,
                atoms=EEG_ATOMS,
                duration=EEG_SECONDS,
                seed=seed,
                **options,
            )
            atoms = fit.dictionary.atoms
            likeness = max(np.abs(scipy.signal.correlate(atom, blink)[31]).max() for atom in atoms)
            power = np.square(np.abs(np.fft.rfft(atoms, 256))).sum(axis=1)
            alpha = power[:, (hertz >= 8) & (hertz <= 13)].sum(axis=1) / power.sum(axis=1)
            scores.append((likeness, alpha.max(), seconds))
        (likeness, alpha, _), seconds = np.min(scores, axis=0), np.median(scores, axis=0)[-1]
        print(
            f"artefacts of {size} sd, {options}: in the worst of {len(SEEDS)} seeds, "
            f"blink {likeness:.2f} and alpha {alpha:.2f}; {seconds:.1f} s",
            flush=True,
        )


def ecg_across_seeds(data):
    """Each beat takes the atom of its largest coefficient, and each atom its beats' majority."""
    import wfdb

    for record in ("106", "119", "208"):
        path = data / "recordings/mitdb" / record
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            labels = wfdb.rdann(str(path), "atr")
        is_beat = np.isin(labels.symbol, list("NLRAaJSVFejE/fQ"))
        beats, is_ventricular = labels.sample[is_beat], np.array(labels.symbol)[is_beat] == "V"
        recording, scores = striate.read_recording(path), []
        for seed in SEEDS:
            seconds, fit = timed(
                striate.learn_dictionary,
                recording,
                atoms=3,
                duration=0.6,
                nonnegative=True,
                seed=seed,
            )
            code = striate.encode(recording.values, fit.dictionary, nonnegative=True, tol=0.02)
            atoms = np.square(fit.dictionary.atoms).sum(axis=1)
            peaks = atoms.argmax(axis=1) - atoms.shape[1] // 2
            which, places = code.coordinates
            nearest = np.searchsorted((beats[1:] + beats[:-1]) / 2, places + peaks[which])
            sums = np.zeros((len(beats), 3))
            np.add.at(sums, (nearest, which), code.values)
            owner = sums.argmax(axis=1)
            named = [k for k in np.unique(owner) if is_ventricular[owner == k].mean() > 0.5]
            called = np.isin(owner, named)
            hits = (called & is_ventricular).sum()
            scores.append((hits / is_ventricular.sum(), hits / max(called.sum(), 1), seconds))
        low, high = np.min(scores, axis=0), np.max(scores, axis=0)
        print(
            f"{record}: ventricular beats found {low[0]:.1%} to {high[0]:.1%}, "
            f"precision {low[1]:.1%} to {high[1]:.1%}; {np.median(scores, axis=0)[-1]:.1f} s",
            flush=True,
        )


def beside_alphacsc(data):
    """Rank-1 atoms, timed to within 0.1% of the objective at which alphacsc ends.

    Both sides get the same samples and penalty. Every dictionary is scored by coding them afresh.
    """
    from alphacsc import learn_d_z_multi

    values = eeg(data).filter(highpass=1).values
    values = values / values.std()
    length = round(EEG_SECONDS * 128)

    def score(dictionary):
        return striate.encode(values, dictionary, penalty=penalty, nonnegative=True, tol=3e-4)

    def their_run(signal, iterations, seed):
        factors = []
        _, times, *_ = learn_d_z_multi(
            signal[None],
            EEG_ATOMS,
            length,
            n_iter=iterations,
            n_jobs=1,  # it shares only trials among processes
            lmbd_max="fixed",
            reg=penalty,
            uv_constraint="separate",
            solver_z="lgcd",
            solver_z_kwargs={"tol": 0.01},
            D_init="chunk",
            random_state=seed,
            raise_on_increase=False,
            verbose=0,
            callback=lambda encoder, _: factors.append(encoder.D_hat.copy()),
        )
        return np.cumsum(times)[::2], factors

    penalty = 15.0  # about what striate would choose, and a tenth of the largest correlation
    their_run(values[:, :2000], 1, 0)  # it compiles
    recording = striate.read_recording(values, rate=128)
    options = {"atoms": EEG_ATOMS, "duration": EEG_SECONDS, "rank1": True, "nonnegative": True}
    options |= {"penalty": penalty, "preprocessing": "none", "validation": [], "restarts": 0}
    striate.learn_dictionary(recording, steps=2, **options)
    for seed in SEEDS[:3]:
        times, factors = their_run(values, 40, seed)
        objectives = np.array(
            [
                score(striate.Dictionary.from_factors(*np.hsplit(uv, [32]))).objective
                for uv in factors
            ]
        )
        target = 1.001 * objectives[-1]
        theirs = times[np.argmax(objectives <= target)]
        for steps in (10, 15, 20, 30, 45, 70, 100, 150, 250):
            ours, fit = timed(
                striate.learn_dictionary, recording, steps=steps, seed=seed, **options
            )
            if (reached := score(fit.dictionary).objective) <= target:
                break
        print(
            f"seed {seed}, {CORES} cores: alphacsc {theirs:.1f} s of {times[-1]:.1f} s, to "
            f"{target:.0f}; striate {ours:.2f} s ({steps} steps), to {reached:.0f}: "
            f"{theirs / ours:.1f}x",
            flush=True,
        )


def eeg_figure(data):
    """Draws docs/figures/eeg-atoms.png."""
    from matplotlib.figure import Figure

    recording = with_artefacts(eeg(data), 50)
    options = {"atoms": EEG_ATOMS, "duration": EEG_SECONDS, "rank1": True, "nonnegative": True}
    bank = striate.learn_dictionary(recording, **options).dictionary
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    columns = figure.subplots(2, EEG_ATOMS, sharey="row").T
    for (above, below), wave, weights in zip(
        columns, bank.temporal_factors, bank.spatial_factors, strict=True
    ):
        above.plot(np.arange(len(wave)) / recording.rate, wave)
        above.set_xlabel("seconds")
        below.bar(np.arange(len(weights)), weights, color="C1")
        below.set_xlabel("channel, front to back")
    columns[0, 0].set_ylabel("temporal factor")
    columns[0, 1].set_ylabel("spatial factor")
    figure.savefig(Path(__file__).parents[1] / "docs/figures/eeg-atoms.png", dpi=90)


CODE_A_MAPPED_FILE = """
import re, sys, time, numpy as np, striate
start = time.perf_counter()
code = striate.encode(np.load(sys.argv[1], mmap_mode="r"), sys.argv[2], nonnegative=True)
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{seconds:.1f} s, {peak / 1e3:.0f} MB, {code.nnz:,} non-zeros, gap {code.gap:.4f}")
"""


def long_recordings(data, lengths=(2, 8, 80)):
    """One lead of an ECG, repeated for so many hours, coded from a mapped file in a new process."""
    recording = striate.read_recording(data / "recordings/mitdb/208", channels=0)
    fit = striate.learn_dictionary(recording, atoms=3, duration=0.6, nonnegative=True, steps=30)
    with tempfile.TemporaryDirectory() as scratch:
        signal, atoms = Path(scratch, "signal.npy"), Path(scratch, "atoms.npz")
        fit.dictionary.save(atoms)
        for hours in lengths:
            samples = round(hours * 3600 * recording.rate)
            np.save(signal, np.resize(recording.values.astype(np.float32), (1, samples)))
            print(f"{hours} hours, {samples:,} samples: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", CODE_A_MAPPED_FILE, signal, atoms], check=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="alphacsc")
    run_parts(
        __doc__,
        [eeg_with_artefacts, eeg_figure, ecg_across_seeds, beside_alphacsc, long_recordings],
    )
