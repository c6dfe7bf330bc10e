"""`find_events` on ECG beside wfdb's XQRS, on EEG with artefacts, and on eight hours."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.signal
import wfdb
import wfdb.processing
from measure import run_parts, timed
from waveforms import eeg, with_artefacts

import striate

DURATION, ATOMS = 0.6, 3  # for every record
WINDOW = 0.15  # seconds, within which an event is a beat
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
SEEDS = range(3)


def records(data):
    """Each record, with its beats' samples and symbols. These serve only to score."""
    for header in sorted((data / "recordings/mitdb").glob("*.hea")):
        labels = wfdb.read_annotations(header.with_suffix(".atr"))
        is_beat = np.isin(labels.symbol, BEAT_SYMBOLS)
        yield header, labels.sample[is_beat], np.array(labels.symbol)[is_beat]


def match(times, beats):
    """For each time in seconds its beat, or -1. A beat goes to the nearest time alone."""
    after = np.clip(np.searchsorted(beats, times), 1, len(beats) - 1)
    nearest = after - (times - beats[after - 1] < beats[after] - times)
    distances = np.abs(beats[nearest] - times)
    order = np.argsort(distances, kind="stable")
    is_first = np.zeros(len(times), bool)
    is_first[order[np.unique(nearest[order], return_index=True)[1]]] = True
    return np.where(is_first & (distances <= WINDOW), nearest, -1)


def f1(tally):
    return 200 * tally["right"] / (tally["found"] + tally["beats"])


def tally_of(events, beats, symbols):
    found = events.probability > 0.5
    matches, is_sure = match(events.time[found], beats), events.probability[found] > 0.99
    tally = Counter(right=sum(matches >= 0), found=len(matches), beats=len(beats))
    tally.update(sure=is_sure.sum(), sure_right=sum(matches[is_sure] >= 0), v=sum(symbols == "V"))
    labels = np.where(matches >= 0, symbols[matches], "none")
    for atom in np.unique(events.atom[found]):
        own = Counter(labels[events.atom[found] == atom])
        if own.most_common(1)[0][0] == "V":  # an atom is named by its majority
            tally.update(v_right=own["V"], v_found=own.total())
    return tally


def beats(data):
    for seed in SEEDS:
        total = Counter()
        for header, samples, symbols in records(data):
            seconds, events = timed(striate.find_events, header, DURATION, ATOMS, seed=seed)
            tally = tally_of(events, samples / events.recording.rate, symbols)
            total.update(tally)
            print(
                f"  {header.stem}: F1 {f1(tally):.2f}, {tally['v_right']} of {tally['v']} "
                f"ventricular, {seconds:.1f} s"
            )
        print(
            f"seed {seed}: F1 {f1(total):.2f}; of events above 0.99, "
            f"{total['sure_right'] / total['sure']:.2%} are beats; ventricular "
            f"{total['v_right'] / total['v']:.1%} found, at a precision of "
            f"{total['v_right'] / total['v_found']:.1%}",
            flush=True,
        )


def xqrs(data):
    """On the first lead, since it takes one."""
    total = Counter()
    for header, samples, _ in records(data):
        recording = striate.read_recording(header)
        lead, rate = recording.values[0], recording.rate
        seconds, peaks = timed(wfdb.processing.xqrs_detect, lead, rate, verbose=False)
        right = sum(match(peaks / rate, samples / rate) >= 0)
        total.update(tally := Counter(right=right, found=len(peaks), beats=len(samples)))
        print(f"  {header.stem}: F1 {f1(tally):.2f}, {seconds:.1f} s", flush=True)
    print(f"XQRS: F1 {f1(total):.2f}")


def blinks(data):
    """A blink is a peak above 150 microvolts on the frontal channel."""
    clean = eeg(data)
    peaks, _ = scipy.signal.find_peaks(clean.filter(highpass=1).values[0], 150e-6, distance=64)
    for size in (0, 30):
        counts = []
        for seed in SEEDS:
            events = striate.find_events(with_artefacts(clean, size), 0.5, 6, seed=seed)
            found = events.probability > 0.5
            atoms = events.atom[found][match(events.time[found], peaks / clean.rate) >= 0]
            counts.append(int(np.bincount(atoms, minlength=1).max()))
        print(f"artefacts of {size} times the spread: one atom has {counts} of {len(peaks)} blinks")


def eight_hours(data):
    """One record over and over, in a memory-mapped file."""
    program = (
        "import sys, time, striate; start = time.perf_counter();"
        f"events = striate.find_events(sys.argv[1], {DURATION}, {ATOMS}, rate=360);"
        "peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0];"
        "print(f'{events}: {time.perf_counter() - start:.1f} s, {int(peak) / 1e3:.0f} MB')"
    )
    values = striate.read_recording(data / "recordings/mitdb/208.hea").values.astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for hours in (2, 8):
            np.save(path := Path(folder, "long.npy"), np.tile(values, 2 * hours))
            subprocess.run([sys.executable, "-c", program, path], check=True)


if __name__ == "__main__":
    run_parts(__doc__, [beats, xqrs, blinks, eight_hours])
