import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import striate
from striate.images import SAMPLE_PHOTOGRAPH
from striate.images.colour import to_grey

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--without-torch", action="store_true", help="Skip the tests that need it.")
    parser.addoption("--update-figures", action="store_true", help="Renew the manual's pictures.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ImportError as error:
        if item.config.getoption("--without-torch") and "torch" in str(error):
            pytest.skip(str(error))
        raise


@pytest.fixture(scope="session")
def colour_photo():
    return striate.read_image(SAMPLE_PHOTOGRAPH)


@pytest.fixture(scope="session")
def photo(colour_photo):
    """A grey 8-bit crop with a face, of a size that fills no tile evenly."""
    return np.ascontiguousarray(to_grey(colour_photo)[60:200:2, 150:300:2])


@pytest.fixture(scope="session")
def small_bank():
    return striate.log_gabor(4, [30], 7, frequencies=[0.15, 0.35], penalty=0.02)


@pytest.fixture
def many_photos(colour_photo, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for n, (row, column) in enumerate(np.ndindex(6, 6)):
        crop = colour_photo[60 * row :, 60 * column :][:96, :96]
        Image.fromarray(crop).save(folder / f"{n:02}.png")
    return folder
