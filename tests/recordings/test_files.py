"""Each format, written by its own library and read back whole and in stretches."""

import edfio
import mne
import numpy as np
import pytest
import scipy.io
import soundfile
import wfdb

from striate import InputError, read_recording

RATE, NAMES = 200, ("Fz", "Cz")
VOLTS = 2e-5 * np.random.default_rng(0).standard_normal((2, 4000))


def as_raw(values=VOLTS, names=NAMES, kinds="eeg"):
    return mne.io.RawArray(values, mne.create_info(list(names), RATE, kinds), verbose=False)


def write_edf(folder):
    as_raw().export(folder / "x.EDF", "edf", verbose=False)
    return folder / "x.EDF"


def write_bdf(folder):
    as_raw().export(folder / "x.bdf", verbose=False)
    return folder / "x.bdf"


def write_fif(folder):
    as_raw().save(folder / "x_raw.fif", verbose=False)
    return (folder / "x_raw.fif").rename(folder / "any name.fif")


def write_eeglab(folder):
    (1e6 * VOLTS.T).astype("<f4").tofile(folder / "x.fdt")
    channels = np.array([(name,) for name in NAMES], [("labels", object)])
    fields = {"nbchan": 2, "pnts": 4000, "trials": 1, "srate": float(RATE), "xmin": 0.0}
    fields |= {"data": "x.fdt", "chanlocs": channels, "event": []}
    scipy.io.savemat(folder / "x.set", {"EEG": fields})
    return folder / "x.set"


def write_wfdb(folder):
    wfdb.wrsamp("x", RATE, ["V"] * 2, list(NAMES), VOLTS.T, fmt=["16"] * 2, write_dir=str(folder))
    return folder / "x.hea"


@pytest.mark.parametrize("write", [write_edf, write_bdf, write_fif, write_eeglab, write_wfdb])
def test_a_file_gives_its_values_rate_and_names(write, tmp_path):
    recording = read_recording(write(tmp_path))
    assert (recording.rate, recording.channel_names, recording.units) == (RATE, NAMES, ("V", "V"))
    np.testing.assert_allclose(recording.values, VOLTS, atol=1e-8)
    np.testing.assert_array_equal(
        recording.pick([1, 0]).read(33, 777), recording.values[::-1, 33:777]
    )


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_sound_is_in_shares_of_full_scale(subtype, tmp_path):
    soundfile.write(tmp_path / "x.wav", 1e4 * VOLTS.T, RATE, subtype)
    recording = read_recording(tmp_path / "x.wav")
    assert recording.rate == RATE
    np.testing.assert_allclose(recording.read(10, 99), 1e4 * VOLTS[:, 10:99], atol=1e-4)


def test_triggers_and_what_is_marked_bad_are_left_out():
    raw = as_raw(np.vstack([VOLTS, VOLTS[:1]]), (*NAMES, "STI"), ["eeg", "eeg", "stim"])
    raw.info["bads"] = ["Fz"]
    raw.set_annotations(mne.Annotations([1, 5], [0.5, 1], ["BAD_movement", "stimulus"]))
    recording = read_recording(raw)
    assert (recording.channel_names, recording.left_out) == (("Cz",), ("Fz", "STI"))
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(recording.values)), range(200, 300))
    assert read_recording(raw, channels="STI").channel_names == ("STI",)


def test_an_edf_file_with_several_rates_reads_alike_in_any_stretches(tmp_path):
    slow = 50 + 20 * np.sin(np.arange(6000) / 7)
    fast = np.tile(1e6 * VOLTS[0], 6)
    signals = [
        edfio.EdfSignal(fast, RATE, label="EEG", physical_dimension="uV"),
        edfio.EdfSignal(slow, RATE / 4, label="Breath", physical_dimension="uV"),
    ]
    edfio.Edf(signals).write(tmp_path / "sleep.edf")
    recording = read_recording(tmp_path / "sleep.edf")
    expected = 1e-6 * np.array([fast, 50 + 20 * np.sin(np.arange(24_000) / 28)])
    np.testing.assert_allclose(
        recording.read(10_001, 10_500), expected[:, 10_001:10_500], atol=1e-7
    )
    alone = read_recording(tmp_path / "sleep.edf", channels="Breath")
    assert alone.rate == RATE / 4
    np.testing.assert_allclose(alone.values[0], 1e-6 * slow, atol=1e-8)


def test_a_record_is_named_by_any_of_its_files_and_refused_if_cut_short(tmp_path):
    write_wfdb(tmp_path)
    assert read_recording(tmp_path / "x").samples == read_recording(tmp_path / "x.dat").samples
    (tmp_path / "x.dat").write_bytes((tmp_path / "x.dat").read_bytes()[:1000])
    with pytest.raises(InputError, match="cut short"):
        read_recording(tmp_path / "x.hea")
    (tmp_path / "x.dat").unlink()
    with pytest.raises(InputError, match=r"missing.*x\.dat"):
        read_recording(tmp_path / "x.hea")


@pytest.mark.parametrize("suffix", [".edf", ".set", ".hea", ".wav", ".csv", ".npy"])
def test_a_file_of_another_kind_is_refused_by_name(suffix, tmp_path):
    (tmp_path / f"x{suffix}").write_text("These are notes, and no recording.\n" * 40)
    with pytest.raises(InputError, match=f"x{suffix}"):
        read_recording(tmp_path / f"x{suffix}", rate=RATE)
