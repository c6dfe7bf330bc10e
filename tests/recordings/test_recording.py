"""Arrays as recordings, and filters in hertz."""

import pickle

import numpy as np
import pytest

import striate
from striate import InputError, read_recording

RATE = 250
VALUES = np.random.default_rng(0).standard_normal((3, 20_000))


def test_time_is_the_longer_axis_and_integers_are_plain_numbers():
    for array in (VALUES, VALUES.T):
        recording = read_recording(array, rate=RATE)
        np.testing.assert_array_equal(recording.values, VALUES)
    assert (recording.channels, recording.samples, recording.duration) == (3, 20_000, 80)
    counts = read_recording(np.array([1, 2, 300], np.uint16), rate=1)
    np.testing.assert_array_equal(counts, [[1, 2, 300]])


def test_channels_are_picked_by_name_or_index_before_or_after_a_filter():
    recording = read_recording(VALUES, rate=RATE, channels=["2", 0])
    assert recording.channel_names == ("2", "0")
    np.testing.assert_array_equal(recording.pick("0").read(5, 9), VALUES[:1, 5:9])
    np.testing.assert_array_equal(recording.filter(1).pick(1), recording.pick(1).filter(1))


def test_a_mapped_file_is_read_in_stretches_and_its_changes_survive(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    recording = read_recording(tmp_path / "x.npy", rate=RATE)
    np.testing.assert_array_equal(recording.read(19_990, 30_000), VALUES[:, -10:])
    for mode in ("c", "r+"):
        mapped = np.load(tmp_path / "x.npy", mmap_mode=mode)
        mapped[0, 0] = 7
        assert read_recording(mapped, rate=RATE).read(0, 1)[0, 0] == mapped[0, 0] == 7


@pytest.mark.parametrize(
    ("band", "hertz", "gain"),
    [
        ({"highpass": 1}, 0.1, 0),
        ({"highpass": 1}, 1, 0.5),
        ({"highpass": 1, "lowpass": 40}, 10, 1),
        ({"lowpass": 40}, 40, 0.5),
        ({"notch": 50}, 100, 0),
        ({"notch": 50}, 20, 1),
    ],
)
def test_filters_are_in_hertz_and_shift_nothing(band, hertz, gain):
    tone = np.sin(2 * np.pi * hertz * np.arange(20_000) / RATE)
    filtered = read_recording(tone, rate=RATE, **band).values[0]
    np.testing.assert_allclose(filtered[5000:-5000], gain * tone[5000:-5000], atol=0.01)


def test_a_filtered_stretch_does_not_depend_on_where_it_is_cut():
    values = VALUES + 100
    values[0, 7000:12_000] = values[1, 6990] = values[2] = np.nan
    recording = read_recording(values, rate=RATE, highpass=1, lowpass=40, notch=50)
    stretches = [recording.read(start, start + 1700) for start in range(0, 20_000, 1700)]
    np.testing.assert_allclose(np.hstack(stretches), recording.values, atol=1e-8)
    np.testing.assert_array_equal(np.isnan(recording.values), np.isnan(values))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(recording)), recording)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (VALUES, {}, "give its rate"),
        (VALUES[None], {"rate": 1}, "at most two axes"),
        (VALUES, {"rate": RATE, "channels": "Cz"}, "no channel 'Cz'; it has 0, 1, 2"),
        (VALUES, {"rate": RATE, "lowpass": 200}, "below 125"),
        (VALUES, {"rate": RATE, "highpass": 40, "lowpass": 1}, "nothing is left"),
        (striate.read_recording(VALUES, rate=RATE), {"rate": 100}, "its own rate"),
        ("absent.edf", {}, "does not exist"),
        (__file__, {}, "striate reads EDF"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        read_recording(source, **options)
