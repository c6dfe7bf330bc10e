"""Folders of recordings, through `striate encode` and `striate learn` and their functions."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import wfdb

from striate import (
    Code,
    Dictionary,
    encode_files,
    encode_many,
    learn_dictionary,
    random_dictionary,
)

RATE, NAMES = 100, ["Fz", "Cz"]
ATOMS = random_dictionary((2, 2, 16), channel_axis=1, penalty=2.0, relative_penalty=True)
VALUES = np.random.default_rng(0).standard_normal((2, 1500)) * [[1], [3]]


def write_wfdb(name, values=VALUES, names=NAMES):
    folder, name = Path("in", name).parent, Path(name).name
    folder.mkdir(parents=True, exist_ok=True)
    wfdb.wrsamp(name, RATE, ["mV"] * 2, names, values.T, fmt=["16"] * 2, write_dir=str(folder))


def write_eeglab(name, microvolts):
    """The samples go beside a header, which is written once."""
    microvolts.T.astype("<f4").tofile(f"in/{name}.fdt")
    fields = {"nbchan": 2, "pnts": 1500, "trials": 1, "srate": float(RATE), "xmin": 0.0}
    channels = np.array([(name,) for name in NAMES], [("labels", object)])
    fields |= {"data": f"{name}.fdt", "chanlocs": channels, "event": []}
    if not Path(f"in/{name}.set").exists():
        scipy.io.savemat(f"in/{name}.set", {"EEG": fields})


@pytest.fixture
def folder(striate):
    """One signal in two formats and two units, beside a hidden copy and some notes."""
    for name in ("a", ".backup/a"):
        write_wfdb(name)
    write_wfdb("deep/b")
    write_eeglab("c", VALUES)
    Path("in/notes.txt").write_text("Subject 1")
    ATOMS.save("atoms.npz")
    return "in"


def test_a_folder_is_coded_whole_whatever_its_units(striate, folder):
    run = striate(f"encode {folder} -d atoms.npz -o codes --workers 1 --json")
    facts = json.loads(run.out)
    assert [row["code"] for row in facts["files"]] == ["a.npz", "c.npz", "deep/b.npz"]
    assert facts["skipped"] == ["in/notes.txt"]
    counts = [row["nnz"] for row in facts["files"]]
    assert 0 < min(counts) >= 0.95 * max(counts)
    assert [code.nnz for code in encode_many(folder, ATOMS, workers=1)] == counts


def test_new_samples_under_an_unchanged_header_are_coded_again(folder):
    encode_files(folder, folder, ATOMS, workers=1)
    write_eeglab("c", VALUES[:, ::-1])
    outcomes = encode_files(folder, folder, ATOMS, workers=1)
    assert [outcome.status for outcome in outcomes] == ["reused", "coded", "reused"]


def test_channels_that_were_learned_from_can_be_coded_and_shown(striate, folder):
    run = striate(f"learn {folder} --pick Cz --atoms 1 --duration 0.2 --steps 0 -o one.npz")
    assert "from 3 files" in run.out
    assert "notes.txt" in run.err
    striate(f"encode {folder}/a.hea -d one.npz --pick Cz -o codes")
    assert Code.load("codes/a.npz").signal_shape == (1, 1500)
    assert "left out" not in striate("show codes/a.npz -o a.png").err


def test_a_start_with_1d_atoms_learns_from_the_recordings(striate, folder):
    assert "from 3 files" in striate(f"learn {folder} --start atoms.npz --steps 1 -o x.npz").out
    assert Dictionary.load("x.npz").atoms.shape == ATOMS.atoms.shape


def test_channels_in_another_order_are_matched_by_name(striate):
    write_wfdb("a")
    write_wfdb("swapped", VALUES[::-1], names=NAMES[::-1])
    alike, swapped = (
        learn_dictionary(["in/a.hea", second], ATOMS, steps=2, workers=1).dictionary.atoms
        for second in ("in/a.hea", "in/swapped.hea")
    )
    np.testing.assert_array_equal(alike, swapped)


def test_recordings_among_images_are_named(striate, folder):
    error = striate(f"encode {folder} -o codes", status=1).err
    assert "a.hea (a WFDB recording)" in error
    assert "c.set (an EEGLAB recording)" in error
