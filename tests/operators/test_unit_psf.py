import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from striate import InputError
from striate.operators.blur import unit_psf


def spot(width, side=21, axes=2):
    distances = np.indices((side,) * axes) - side // 2
    return np.exp(-0.5 * np.square(distances / width).sum(axis=0))


@pytest.mark.parametrize("axes", [2, 3])
def test_a_bead_on_the_cameras_offset_is_refused_until_that_is_subtracted(axes):
    bead = 100 + 3000 * spot(2, axes=axes) + np.random.default_rng(0).normal(0, 3, (21,) * axes)
    with pytest.raises(InputError, match=r"flat background of (100|99\.9).*subtract"):
        unit_psf(bead)
    assert unit_psf(bead - 100).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("psf", "reason"),
    [
        (np.fft.ifftshift(spot(0.6)), "fftshift"),
        (np.fft.ifftshift(spot(3, axes=3)), "fftshift"),
        (255 - 255 * spot(2), "invert"),
    ],
)
def test_a_psf_that_is_stored_another_way_is_refused(psf, reason):
    with pytest.raises(InputError, match=reason):
        unit_psf(psf)


def test_boxes_discs_streaks_and_cut_off_gaussians_are_taken_as_they_are():
    cut_off = [spot(width, side) for width in (1, 2, 3.5, 5, 10, 50) for side in (7, 9, 15)]
    discs = [spot(1, 9) > np.exp(-0.5 * radius**2) for radius in (3, 4.5, 5.5)]
    streaks = [np.eye(9), np.eye(9) + np.eye(9)[::-1], gaussian_filter(np.eye(15), 1)]
    for psf in [np.ones((9, 9)), np.full((7, 11), 0.1), *cut_off, *discs, *streaks]:
        np.testing.assert_allclose(unit_psf(psf), psf / psf.sum())
