"""`Code.to_table`. Its conventions are checked against pictures of known edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Case

from striate import Code, Dictionary, encode, log_gabor
from striate.model.orientation import angle_between, doubled_mean, mean_angle

FEATURES = ["orientation_deg", "bandwidth_deg", "phase_deg", "scale", "frequency"]
GABORS = log_gabor(4, [20], 13, frequencies=0.2)
Y, X = np.indices((41, 41)) - 20


def strongest(code):
    """The row of the largest coefficient, well inside the frame."""
    table = code.to_table()
    is_inside = (abs(table["y"] - 20) < 10) & (abs(table["x"] - 20) < 10)
    row = np.argmax(np.abs(table["amplitude"]) * is_inside)
    return {name: column[row] for name, column in table.items()}


def whole_phase(row):
    return (row["phase_deg"] + 180 * (row["amplitude"] < 0)) % 360


@pytest.mark.parametrize(
    ("is_bright", "orientation", "phase"),
    [
        (Y == 0, 0, 0),  # a bright line: -
        (X != 0, 90, 180),  # a dark one: |
        (X == -Y, 45, 0),  # up and to the right: /
        (X == Y, 135, 0),
        (0.5 + np.sign(Y) / 2, 0, 90),  # facing right, what lies below is on the right hand
        (0.5 + np.sign(X) / 2, 90, 90),  # facing up
        (0.5 - np.sign(X) / 2, 90, 270),
        (0.5 + np.sign(X + Y) / 2, 45, 90),
    ],
)
def test_a_line_or_an_edge_gets_its_orientation_phase_and_place(is_bright, orientation, phase):
    row = strongest(encode(is_bright.astype(np.float32), GABORS, penalty=0.3, tol=0.01))
    assert (row["orientation_deg"], whole_phase(row)) == (orientation, phase)
    angle = np.radians(orientation)
    distance = (row["centre_y"] - 20) * np.cos(angle) + (row["centre_x"] - 20) * np.sin(angle)
    assert distance == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("angle", [20, 70, 110, 165])
def test_learned_atoms_lie_on_an_edge_and_along_it(angle):
    down, right = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    image = (0.5 + 0.4 * np.tanh(Y * down + X * right)).astype(np.float32)
    table = encode(image, "natural", tol=0.01).to_table()
    rows = np.isfinite(table["phase_deg"]) & (np.hypot(table["y"] - 20, table["x"] - 20) < 14)
    weights = table["amplitude"][rows] ** 2
    found = mean_angle(doubled_mean(table["orientation_deg"][rows], weights))
    assert angle_between(found, angle) < 6

    def distance(y, x):
        across = (table[y][rows] - 20) * down + (table[x][rows] - 20) * right
        return np.average(np.abs(across), weights=weights)

    assert distance("centre_y", "centre_x") < min(1, distance("y", "x"))
    is_bright_on_right = np.sin(np.radians(whole_phase(table)[rows])) > 0
    assert np.average(is_bright_on_right, weights=weights) > 0.8


@pytest.mark.parametrize("size", [20, 21])
def test_an_unlabelled_atom_off_its_middle_is_found_where_it_is_drawn(size):
    def patch(y, x):
        across = y * np.cos(np.radians(30)) + x * np.sin(np.radians(30))
        return np.exp(-(y**2 + x**2) / 14) * np.cos(2 * np.pi * across / 6 - np.radians(60))

    y, x = np.indices((size, size)) - size // 2
    dictionary = Dictionary(patch(y - 2, x + 3)[None].astype(np.float32))
    image = -2 * patch(Y + 4, X - 1).astype(np.float32)
    row = strongest(encode(image, dictionary, penalty=0.1))
    assert (row["y"], row["x"]) == (14, 24)
    assert_allclose([row["centre_y"], row["centre_x"], row["scale"]], [16, 21, 6], atol=0.4)
    assert row["orientation_deg"] == pytest.approx(30, abs=1)
    assert row["phase_deg"] == pytest.approx(60, abs=15)
    assert row["amplitude"] == pytest.approx(-2, abs=0.05)


def test_labels_are_kept_unless_they_are_missing_or_wrong(photo):
    def orientations(dictionary):
        table = encode(photo[:30, :30], dictionary, tol=0.1).to_table()
        return angle_between(table["orientation_deg"], GABORS.orientation_deg[table["atom"]])

    assert orientations(GABORS).max() == 0
    assert orientations(GABORS.replace(orientation_deg=None, phase_deg=None)).max() < 0.5
    assert orientations(GABORS.replace(orientation_deg=GABORS.orientation_deg[::-1])).max() < 0.5


def test_an_atom_that_fits_nothing_has_a_place_and_a_scale_but_no_angles(photo):
    atoms = np.random.default_rng(0).standard_normal((3, 12, 12)).astype(np.float32)
    atoms[2] = 0
    table = encode(photo[:20, :20], Dictionary(atoms), penalty=0.5, tol=0.1).to_table()
    assert len(table["atom"]) > 0
    for name in FEATURES:
        assert (np.isfinite if name == "scale" else np.isnan)(table[name]).all()
    assert np.abs(table["centre_y"] - table["y"]).max() < 2


def test_stripes_that_fit_no_log_gabor_still_have_an_orientation():
    bars = np.random.default_rng(0).standard_normal(16).astype(np.float32) * np.ones((16, 1), "f4")
    table = encode(np.pad(bars, 4), Dictionary(bars[None]), penalty=9.0, tol=0.1).to_table()
    assert np.isnan(table["bandwidth_deg"]).all()
    assert table["orientation_deg"] == pytest.approx([90] * len(table["atom"]), abs=1)


@pytest.mark.parametrize(
    ("shape", "atom_shape", "channels", "places"),
    [
        ((40,), (5,), None, ["position"]),
        ((40,), (5,), 2, ["position"]),
        ((9, 8), (3, 4), 3, ["y", "x"]),
        ((5, 6, 7), (2, 3, 2), None, ["z", "y", "x"]),
    ],
)
def test_any_code_is_rebuilt_from_its_table(tmp_path, shape, atom_shape, channels, places):
    Case.random(shape, atom_shape, channels=channels).encode().save(tmp_path / "code.npz")
    code = Code.load(tmp_path / "code.npz")
    table, dense = code.to_table(), np.zeros(code.dense_shape)
    centres = ["centre"] if len(places) == 1 else [f"centre_{axis}" for axis in places]
    assert list(table) == ["atom", *places, *centres, "amplitude", *FEATURES]
    dense[tuple(table[name] for name in ("atom", *places))] = table["amplitude"]
    assert code.nnz
    assert_array_equal(dense, code.to_dense())
    assert {len(column) for column in code.prune(np.inf).to_table().values()} == {0}


@pytest.mark.parametrize("axis", [0, -1])
def test_channels_that_are_coded_apart_have_a_column(axis):
    channels = np.stack([0 * X, X == 3, Y == -5]).astype(np.float32)
    signal = np.moveaxis(channels, 0, axis)
    table = encode(signal, GABORS, channel_axis=axis, penalty=1.0, tol=0.05).to_table()
    assert set(table["channel"]) == {1, 2}
    assert set(table["x"][table["channel"] == 1]) == {23}
    assert set(table["y"][table["channel"] == 2]) == {15}


def test_the_scale_of_a_waveform_is_its_period():
    wave = (np.hanning(64) * np.sin(np.arange(64) * 2 * np.pi / 8)).astype(np.float32)
    table = encode(np.pad(wave, 30), Dictionary(wave[None]), penalty=1.0).to_table()
    assert_allclose(table["scale"], 8, rtol=0.01)
