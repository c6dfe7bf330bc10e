import io
import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from reference import Case

import striate
from striate import InputError
from striate.plotting.hues import ORIENTATION_COLOURS
from striate.plotting.saving import save_figure


@pytest.fixture(scope="module")
def code(photo, small_bank):
    return striate.encode(photo, small_bank, tol=0.2)


@pytest.fixture(scope="module")
def events():
    values = np.random.default_rng(0).standard_normal((2, 3000))
    return striate.Events(
        time=np.array([2.0, 3.5, 4.0, 20.0]),
        atom=np.array([0, 1, 0, 0]),
        amplitude=np.array([1.0, 2.0, 3.0, 5.0]),
        probability=np.array([1.0, 0.9, 0.2, 1.0]),
        waveforms=np.array([[0.1, 1], [1, 0]])[..., None] * np.hanning(21),
        peaks=np.array([10, 10]),
        recording=striate.read_recording(values, rate=100),
    )


def restored(shape, axes):
    from striate.restoration import Restored

    mean = np.random.default_rng(0).random(shape, np.float32)
    return Restored(mean, mean / 10, 0.1, (), axes, None, None)


def drawn(ax):
    return np.asarray(ax.images[-1].get_array())


def is_a_picture(value):
    image = Image.open(io.BytesIO(value._repr_png_()))
    return max(image.size) < 1500 and np.asarray(image.convert("L")).std() > 5


def test_each_plot_draws_on_the_axes_given_and_on_nothing_else(code, photo, events):
    settings, had_pyplot = matplotlib.rcParams.copy(), "matplotlib.pyplot" in sys.modules
    for plot, value, options in (
        (striate.plot_dictionary, "natural-colour", {}),
        (striate.plot_code, code, {"colorbar": False}),
        (striate.plot_edges, code, {"colorbar": False}),
        (striate.plot_orientation, striate.orientation_map(photo), {"colorbar": False}),
        (striate.plot_events, events, {}),
        (striate.plot_waveforms, events, {}),
    ):
        other, ax = Figure().subplots(2)
        assert plot(value, ax=ax, **options) is ax
        assert (ax.has_data(), other.has_data(), len(ax.figure.axes)) == (True, False, 2)
        with pytest.raises(InputError, match=r"of type|expected a Dictionary"):
            plot(photo)
    assert matplotlib.rcParams.copy() == settings
    assert ("matplotlib.pyplot" in sys.modules) == had_pyplot


def test_results_show_themselves_in_a_notebook(code, photo, events):
    trace = Case.random((40,), (5,), channels=2).encode()
    volume = Case.random((5, 6, 7), (2, 3, 2)).encode()
    places = np.arange(8).reshape(4, 2)
    values = [code, code.prune(np.inf), trace, trace.dictionary, volume, volume.dictionary, events]
    values += [striate.orientation_map(image) for image in (photo, 0 * photo)]
    values += [
        striate.CodeEvents(events.atom, place, events.amplitude, events.probability)
        for place in (places, places[:, 0])
    ]
    assert [value for value in values if not is_a_picture(value)] == []


def test_a_user_s_layout_settings_do_not_change_a_saved_picture(code, tmp_path):
    save_figure(striate.plot_code(code).figure, tmp_path / "plain.png")
    with matplotlib.rc_context({"figure.autolayout": True, "image.origin": "lower"}):
        save_figure(striate.plot_code(code).figure, tmp_path / "own.png")
    assert (tmp_path / "own.png").read_bytes() == (tmp_path / "plain.png").read_bytes()


def test_matplotlib_loads_only_for_a_picture():
    program = """
import sys, striate
dictionary = striate.Dictionary.load("natural")
striate.Code, striate.Events, striate.orientation_map
assert "matplotlib" not in sys.modules
assert dictionary._repr_png_().startswith(b"\\x89PNG") and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_coefficient_is_drawn_at_its_atom_s_centre_in_its_hue():
    vertical = striate.log_gabor([90], [20], 7, frequencies=0.25, phases_deg=0).atoms
    atoms = np.pad(vertical, [(0, 0), (4, 0), (0, 4)])
    image = np.pad(vertical[0], [(5, 8), (12, 11)])  # centred on row 8 and column 15
    code = striate.encode(image, striate.Dictionary(atoms), penalty=0.5)
    pixels = drawn(striate.plot_code(code))
    assert np.argwhere(pixels.any(axis=-1)).tolist() == [[8, 15]]
    assert_allclose(pixels[8, 15], ORIENTATION_COLOURS(0.5, bytes=True)[:3], atol=4)
    (stroke,) = striate.plot_edges(code).collections[0].get_segments()
    assert_allclose([*stroke[:, 0], stroke[:, 1].mean()], [15, 15, 8], atol=0.1)


def test_a_stroke_at_45_degrees_rises_to_the_right():
    gabor = striate.log_gabor([45], [20], 7, phases_deg=0, preprocessing=None)
    ax = striate.plot_edges(striate.encode(np.pad(gabor.atoms[0], 3), gabor, penalty=0.5))
    start, end = ax.transData.transform(ax.collections[0].get_segments()[0])
    assert (end > start).all()


def test_what_is_drawn_of_a_large_value_is_bounded(code, events):
    side, count = 9000, 3_000_000
    index, values = np.arange(count) * 401, np.ones(count, np.float32)
    ax = striate.plot_code(replace(code, signal_shape=(side, side), index=index, values=values))
    assert (drawn(ax).shape, ax.get_xlim()) == ((1500, 1500, 3), (-0.5, side - 0.5))
    ax = striate.plot_dictionary(striate.Dictionary(np.ones((5000, 3, 3))))
    assert ax.get_title().startswith("The first 1,024 of 5,000")
    rows = {name: np.resize(column, 200_000) for name, column in events.to_table().items()}
    ax = striate.plot_events(replace(events, **rows), 19, 0.5)
    overview = striate.draw_events(replace(events, **rows), 10, 1).axes[-1]
    assert sum(len(line.get_xdata()) for line in ax.lines + overview.lines) < 51_000


def test_events_are_marked_on_their_channel(events):
    ax = striate.plot_events(events, 1, 4)
    trace, *marks = ax.lines
    assert_array_equal(trace.get_ydata(), events.recording.read(100, 500)[1])
    is_hollow = {mark.get_xdata()[0]: mark.get_markerfacecolor() == "white" for mark in marks}
    assert is_hollow == {2.0: False, 3.5: False, 4.0: True}
    assert [line.get_ydata().max() for line in striate.plot_waveforms(events).lines] == [3, 2]
    with pytest.raises(InputError, match="lasts 30 s"):
        striate.plot_events(events, 31)


def test_a_restored_stack_shows_the_plane_asked_for():
    stack = restored((4, 7, 2, 9), "ZXCY")
    assert_allclose(drawn(striate.plot_restored(stack, "std")), stack.std[2, :, 1].T, rtol=1e-6)
    ax = striate.plot_restored(stack, plane={"Z": 0, "C": 0})
    assert_allclose(drawn(ax)[..., 0], 255 * stack.mean[0, :, 0].T, atol=0.51)
    assert is_a_picture(stack)
    for plane in ({"T": 0}, {"Z": 4}, 1):
        with pytest.raises(InputError, match=r"letters|from 0 to 3"):
            striate.plot_restored(stack, plane=plane)


def test_an_input_may_be_smaller_and_shows_its_holes():
    image, mask = np.zeros((4, 5, 3), np.uint8), np.eye(4, 5) == 0
    given, result, *_ = striate.draw_restored(restored((8, 10, 3), "YXS"), image, mask).axes
    assert_array_equal((drawn(given) == (255, 0, 255)).all(axis=-1), ~mask)
    assert drawn(result).shape == (8, 10, 3)


def test_maps_are_not_drawn_beside_another_image():
    maps = striate.orientation_map(np.eye(12))
    with pytest.raises(InputError, match=r"maps have shape \(12, 12\)"):
        striate.draw_orientation(maps, np.eye(13))
