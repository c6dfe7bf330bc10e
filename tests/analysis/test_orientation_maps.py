import numpy as np
import pytest
from numpy.testing import assert_allclose
from orientation import cloud, grating

from striate import Dictionary, ImageData, InputError, encode, log_gabor, orientation_map
from striate.images import SAMPLE_PHOTOGRAPH
from striate.model.orientation import angle_between

ANGLES = (0, 13, 45, 68, 90, 112.5, 179)


@pytest.mark.parametrize("contrast", [0.1, 0.8])
@pytest.mark.parametrize("frequency", [0.04, 0.15, 0.4])
def test_every_pixel_of_a_grating_has_its_orientation(frequency, contrast):
    for angle in ANGLES:
        maps = orientation_map(grating(angle, frequency, contrast))
        assert angle_between(maps.orientation_deg, angle).max() < 1
        assert 0 <= maps.orientation_deg.min() <= maps.orientation_deg.max() < 180


@pytest.mark.parametrize("frequency", [0.1, 0.3])
@pytest.mark.parametrize("dictionary", ["natural", log_gabor(8, [12], frequencies=[0.15, 0.3])])
def test_a_code_has_it_too_between_its_atoms_orientations(dictionary, frequency):
    for angle, contrast in ((11, 0.1), (56, 0.8), (146, 0.3)):
        code = encode(grating(angle, frequency, contrast), dictionary, tol=0.05).without_maps()
        assert angle_between(orientation_map(code).orientation_deg, angle).max() < 3


def test_angles_turn_anticlockwise_as_displayed():
    rising = np.eye(21)[::-1]
    assert orientation_map(rising).orientation_deg[10, 10] == pytest.approx(45)
    assert orientation_map(np.indices((21, 21))[1] > 10).orientation_deg[10, 10] == 90


def test_the_spread_is_a_texture_s_bandwidth():
    textures = [cloud(70, bandwidth, seed=7, side=96) for bandwidth in (4, 8, 16, 32, 64)]
    for sources in (textures, [encode(each, "natural", tol=0.1) for each in textures]):
        spreads = [np.median(orientation_map(source).spread_deg) for source in sources]
        assert_allclose(spreads[:4], [4, 8, 16, 32], rtol=0.2)
        assert spreads[4] > 60
    noise = np.random.default_rng(0).random((96, 96))
    assert np.median(orientation_map(noise).spread_deg) > 85
    assert orientation_map(grating(30, 0.15, 0.8)).spread_deg.max() < 1


def test_each_region_has_its_own_orientation_and_a_flat_one_has_none():
    flat = np.full((48, 48), 77, np.uint8)
    maps = orientation_map(np.hstack([grating(30, 0.2, 0.5), grating(120, 0.1, 0.1), flat]), 3)
    assert_allclose(maps.orientation_deg[24, [24, 72, 130]], [30, 120, np.nan], atol=0.5)
    assert np.isnan(maps.spread_deg[:, 120:]).all()
    assert (maps.strength[:, 120:] == 0).all()
    for blank in (flat, 0 * flat, encode(flat, "natural")):
        assert np.isnan(orientation_map(blank).orientation_deg).all()


def test_units_change_only_the_strength(photo):
    maps, tiny = orientation_map(photo), orientation_map(photo * np.float32(1e-30))
    assert_allclose(tiny.spread_deg, maps.spread_deg, atol=0.05)
    assert_allclose(tiny.strength, 255e-30 * maps.strength, rtol=1e-3)
    ramp = 0.5 * np.indices((20, 20))[0]
    assert_allclose(orientation_map(ramp).strength, 0.5, rtol=1e-3)


def test_an_edge_of_colour_alone_counts():
    stripes = grating(100, 0.1, 0.5)
    image = np.stack([stripes, 255 - stripes, 0 * stripes], axis=-1)
    for source in (image, encode(image, "natural-colour", tol=0.1)):
        assert angle_between(orientation_map(source).orientation_deg[24, 24], 100) < 3


def test_a_stack_s_code_has_a_map_for_each_plane(small_bank):
    stack = np.stack([grating(angle, 0.15, 0.8, side=24) for angle in (40, 140)])
    code = encode(stack, Dictionary(small_bank.atoms[:, None]), penalty=0.05, tol=0.1)
    assert_allclose(orientation_map(code).orientation_deg[:, 12, 12], [40, 140], atol=3)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.ones((8, 30)), {}, "9 pixels or more"),
        (np.ones((30, 30, 4)), {}, "without alpha"),
        (np.full((30, 30), np.nan), {}, "finite"),
        (np.ones((30, 30)), {"window": 0}, "window"),
        (np.ones((30, 30)), {"smoothing": 0.3}, "at least 0.7"),
    ],
)
def test_what_cannot_be_measured_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        orientation_map(source, **options)


def test_a_file_in_place_of_its_pixels_is_answered_with_how_to_read_it():
    with pytest.raises(InputError, match="open it with read_image"):
        orientation_map(SAMPLE_PHOTOGRAPH)
    with pytest.raises(InputError, match="pass the ImageData's pixels"):
        orientation_map(ImageData(np.eye(12), "YX"))
