import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import striate
from striate import InputError

pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def stack(photo, tmp_path, monkeypatch):
    """Twelve bits in sixteen, with a pixel size."""
    monkeypatch.chdir(tmp_path)
    counts = np.stack([photo[:24, :32], photo[24:48, :32]]).astype(np.uint16) * 16
    layout = {"imagej": True, "resolution": (4, 4), "metadata": {"axes": "ZYX", "unit": "um"}}
    tifffile.imwrite("cells.tif", counts, **layout)
    return counts


@pytest.mark.parametrize("factor", [1, 2])
def test_a_stack_is_saved_in_its_own_levels_with_its_pixel_size(stack, factor):
    if factor == 1:
        restored = striate.denoise(stack, 0.001, axes="ZYX")
    else:
        restored = striate.upscale(stack, factor, 0.001, axes="ZYX")
    restored.save("clean.tif", like="cells.tif", std="errors.tif")
    clean, errors = map(striate.read_image_data, ("clean.tif", "errors.tif"))
    assert clean.pixels.dtype == np.uint16
    assert_allclose(clean.pixels, (65535 * restored.mean).clip(0), atol=0.51)
    assert_allclose(errors.pixels, 65535 * restored.std, rtol=1e-6)
    for written in (clean, errors):
        assert (written.axes, written.metadata.resolution.x) == ("ZYX", 4 * factor)

    restored.save("clean.npy", like=striate.read_image_data("cells.tif"))
    assert_array_equal(np.load("clean.npy"), 65535 * restored.mean)


def test_what_a_format_cannot_hold_is_named(colour_photo):
    image = Image.fromarray(colour_photo[:16, :16])
    image.putalpha(100)
    image.save("glass.png")
    restored = striate.denoise(striate.read_image("glass.png"), 0.01)
    with pytest.warns(UserWarning, match="clean.jpg lacks some of the input: its alpha"):
        restored.save("clean.jpg", like="glass.png")


def test_nothing_is_written_in_the_wrong_units_or_over_the_input(stack, tmp_path):
    restored = striate.denoise(stack.astype(np.float32), 50, axes="ZYX")
    tifffile.imwrite("other.tif", stack[0])
    for path, options, reason in [
        ("clean.tif", {"like": "cells.tif"}, "holds uint16, but float32 was restored"),
        ("clean.tif", {"like": "other.tif"}, "not the image that gave this result"),
        ("clean.tif", {"like": stack}, "the input's file"),
        ("cells.tif", {"like": tmp_path / "cells.tif"}, "different files"),
        ("clean.tif", {"like": "cells.tif", "std": "clean.tif"}, "different files"),
        ("clean.tif", {"like": "cells.tif", "std": "errors.png"}, "need .tif or .npy"),
    ]:
        with pytest.raises(InputError, match=reason):
            restored.save(path, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"cells.tif", "other.tif"}
    assert_array_equal(tifffile.imread("cells.tif"), stack)
