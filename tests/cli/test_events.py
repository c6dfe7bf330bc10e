import json
from pathlib import Path

import mne
import numpy as np
import pytest
from PIL import Image

TIMES = np.arange(1, 40) + 0.25


@pytest.fixture
def recording(striate):
    """A bump every second on the first of two channels, in volts."""
    values = np.random.default_rng(0).standard_normal((2, 4100))
    for time in TIMES:
        values[0] += 15 * np.exp(-(((np.arange(4100) / 100 - time) / 0.03) ** 2))
    raw = mne.io.RawArray(1e-6 * values, mne.create_info(["Fz", "C$z$"], 100, "eeg"), verbose=False)
    raw.save("night_raw.fif", verbose=False)
    return "night_raw.fif --duration 0.3 --atoms 1"


def test_a_file_becomes_a_table_a_picture_and_annotations(striate, recording):
    facts = json.loads(striate(f"events {recording} -o e.csv --annotations e-annot.fif --json").out)
    assert facts["counts"] == [len(TIMES)]
    table = np.genfromtxt("e.csv", delimiter=",", names=True)
    assert table.dtype.names == ("time", "atom", "amplitude", "probability")
    np.testing.assert_allclose(table["time"], TIMES, atol=0.011)
    np.testing.assert_allclose(table["amplitude"], 15e-6, rtol=0.25)
    annotations = mne.read_annotations("e-annot.fif")
    np.testing.assert_allclose(annotations.onset, table["time"], atol=1e-5)
    assert set(annotations.description) == {"atom 0"}
    with Image.open(facts["picture"]) as picture:
        assert picture.width > 1000


def test_a_picture_that_is_not_ours_is_kept(striate, recording):
    Path("e.png").write_text("mine")
    assert "not overwritten" in striate(f"events {recording} -o e.csv", status=1).err
    striate(f"events {recording} -o e.csv --picture other.svg --pick Fz --start 10")
    assert Path("e.png").read_text() == "mine"
    assert Path("other.svg").exists()


@pytest.mark.parametrize("options", ["-o e.xlsx", "-o e.csv --annotations night_raw.fif"])
def test_a_bad_output_is_refused_before_any_work(striate, recording, options):
    assert striate(f"events {recording} {options}", status=1).err.startswith("error: ")
    assert not list(Path().glob("e.*"))
