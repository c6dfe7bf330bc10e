import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import center_of_mass, convolve, gaussian_filter

import striate
from striate import InputError

torch = pytest.importorskip("torch")

from striate.restoration import ConvLista, Deconvolver, inference, train  # noqa: E402
from striate.restoration.data_step import Camera, wiener_corrections  # noqa: E402
from striate.restoration.optics import RESIZE_FILTERS, Optics  # noqa: E402

SIGMA = 0.01


def shake():
    """A hook, which no turn or flip leaves as it is."""
    psf = np.zeros((11, 11))
    psf[2, 1:9], psf[2:9, 8], psf[8, 6:9] = 1, 2, 3
    return psf / psf.sum()


def record(scene, psf, mode="reflect"):
    image = convolve(scene, psf.reshape(*psf.shape, *[1] * (scene.ndim - 2)), mode=mode)
    return image + np.float32(SIGMA * np.random.default_rng(0).standard_normal(image.shape))


def psnr(estimate, truth):
    return -10 * np.log10(np.mean((estimate - truth) ** 2))


def coverage(restored, truth):
    lower, upper = restored.interval(0.9)
    return np.mean((lower <= truth) & (truth <= upper))


@pytest.fixture(scope="module")
def small(grey):
    return record(grey, shake())[60:108, 70:123]


def test_a_frame_cut_from_a_scene_is_sharp_to_its_edges_with_true_bars(clean):
    frame = np.s_[20:148, 30:161]
    image, truth = record(clean, shake())[frame], clean[frame]
    restored = striate.deblur(image, shake())
    assert restored.sigma == pytest.approx(SIGMA, rel=0.15)
    assert psnr(restored.mean, truth) > psnr(image, truth) + 7
    assert 0.85 < coverage(restored, truth) < 0.95
    edge = np.ones(truth.shape, bool)
    edge[6:-6, 6:-6] = False
    assert psnr(restored.mean[edge], truth[edge]) > psnr(image[edge], truth[edge]) + 3


def test_a_periodic_blur_is_undone_better_when_it_is_declared(grey):
    truth = grey[40:107, 60:141]
    image = record(truth, shake(), "wrap")
    told = striate.deblur(image, shake(), SIGMA, boundary="periodic")
    assert psnr(told.mean, truth) > psnr(striate.deblur(image, shake(), SIGMA).mean, truth) + 0.3
    assert 0.85 < coverage(told, truth) < 0.96


def test_the_bars_widen_with_the_blur_and_at_detail(grey):
    truth = grey[40:136, 60:156]
    mild, strong = (
        striate.deblur(record(gaussian_filter(truth, width), np.ones((1, 1))), width, SIGMA)
        for width in (0.7, 2.5)
    )
    assert strong.std.mean() > 1.5 * mild.std.mean()
    errors = np.abs(strong.mean - truth).ravel()[np.argsort(strong.std, axis=None)]
    assert errors[-1000:].mean() > 4 * errors[:1000].mean()


def test_a_psf_is_an_array_in_any_units_a_file_or_a_width(small, tmp_path):
    expected = striate.deblur(small, shake(), SIGMA).mean
    levels = np.rint(shake() / shake().max() * 240).astype(np.uint8)
    Image.fromarray(levels).convert("RGB").save(tmp_path / "psf.png")
    np.save(tmp_path / "psf.npy", 1e-9 * shake()[None])
    for psf in (levels, tmp_path / "psf.png", str(tmp_path / "psf.npy"), np.pad(shake(), 9)):
        np.testing.assert_allclose(striate.deblur(small, psf, SIGMA).mean, expected, atol=1e-4)
    gaussian = gaussian_filter(np.pad([[1.0]], 12), 1.5)
    by_width, by_array = (striate.deblur(small, psf, SIGMA).mean for psf in (1.5, gaussian))
    np.testing.assert_allclose(by_width, by_array, atol=1e-4)


def test_units_do_not_decide_the_result(small):
    plain, volts = striate.deblur(small, shake()), striate.deblur(3e-6 * small - 1e-6, shake())
    np.testing.assert_allclose((volts.mean + 1e-6) / 3e-6, plain.mean, atol=1e-3)
    np.testing.assert_allclose(volts.std / 3e-6, plain.std, rtol=0.01)


def test_a_dimmed_spot_may_come_back_brighter_than_its_type_holds():
    scene = 0.05 + gaussian_filter(np.pad([[20.0]], 24), 1.2)
    image = np.rint(255 * record(scene, shake())).astype(np.uint8)
    assert image.max() < 255
    assert striate.deblur(image, shake(), SIGMA).mean.max() > 1.3


def test_a_hot_pixel_does_not_ring(small):
    hot = small.copy()
    hot[20, 20] = 50
    difference = striate.deblur(hot, shake()).mean - striate.deblur(small, shake()).mean
    assert np.abs(difference).max() < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (9, 7, 3)])
def test_tiny_and_blank_images(shape):
    blank = striate.upscale(np.full(shape, 7.0), 3, 0)
    assert blank.mean.shape == (3 * shape[0], 3 * shape[1], *shape[2:])
    np.testing.assert_allclose(blank.mean, 7)
    image = np.random.default_rng(0).random(shape)
    assert np.isfinite(striate.deblur(image, np.ones((1, 1)), 0.01).std).all()


@pytest.mark.parametrize("boundary", ["open", "periodic"])
def test_tiles_leave_no_seam(grey, monkeypatch, boundary):
    truth, psf = np.hstack([grey[60:108], grey[60:108, ::-1]]), shake()[:, 3:8]
    image = record(truth, psf / psf.sum(), "wrap")
    whole = striate.deblur(image, psf, SIGMA, boundary=boundary)
    monkeypatch.setattr(inference, "TILE", 64)
    tiles = []
    tiled = striate.deblur(
        image, psf, SIGMA, boundary=boundary, progress=lambda *n: tiles.append(n)
    )
    assert len(tiles) > 1
    # A periodic picture's tiles see its edges join, which the whole does not.
    inner = np.s_[8:-8, 8:-8] if boundary == "periodic" else np.s_[:]
    by_column = np.sqrt(np.mean(((tiled.mean - whole.mean) / whole.std)[inner] ** 2, axis=0))
    assert by_column.max() < (0.5 if boundary == "periodic" else 0.1)
    assert psnr(tiled.mean, truth) > psnr(whole.mean, truth) - 0.3


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_upscale_beats_bicubic_with_true_bars(clean, factor):
    whole = Image.fromarray(np.rint(255 * clean[20:164, 30:174]).astype(np.uint8))
    reduced = whole.resize((144 // factor,) * 2, Image.Resampling.BICUBIC)
    truth = np.asarray(whole) / 255
    bicubic = np.asarray(reduced.resize(whole.size, Image.Resampling.BICUBIC)) / 255
    restored = striate.upscale(np.asarray(reduced), factor)
    assert psnr(restored.mean, truth) > psnr(bicubic, truth) + 1
    assert 0.84 < coverage(restored, truth) < 0.96
    assert 0 <= restored.mean.min() <= restored.mean.max() <= 1


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_upscale_shifts_nothing_in_one_tile_or_many(factor, monkeypatch):
    monkeypatch.setattr(inference, "TILE", 64)
    monkeypatch.setattr(inference, "MARGIN", 24)
    spot = gaussian_filter(np.pad([[1.0]], ((11, 12), (37, 34))), 1.5)
    restored = striate.upscale(spot, factor, 0)
    expected = (np.array([11, 37]) + 0.5) * factor - 0.5
    core = (restored.mean - 0.1 * spot.max()).clip(0)
    np.testing.assert_allclose(center_of_mass(core), expected, atol=0.1)
    assert restored.coefficients.shape[1:] == (12 * factor, 36 * factor)


def test_upscale_removes_noise_but_not_texture_that_resembles_it(colour_photo, grey):
    rng = np.random.default_rng(0)
    noisy = grey[:64, :64] + 0.05 * rng.standard_normal((64, 64))
    assert striate.upscale(noisy).sigma == pytest.approx(0.05, rel=0.15)
    grain = gaussian_filter(rng.standard_normal((64, 64)), 0.6) * 0.02
    gravel = grain + gaussian_filter(rng.standard_normal((64, 64)), 1.5) * 0.3
    assert striate.denoise(gravel).noise[0].kind in ("camera", "correlated")
    assert striate.upscale(gravel).sigma == 0
    assert striate.upscale(colour_photo[:12, :12]).sigma == 0  # too small to judge


@pytest.mark.parametrize("method", RESIZE_FILTERS)
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_resize_is_pillows(grey, factor, method):
    scene = grey[:96, :96]
    expected = Image.fromarray(scene).resize((96 // factor,) * 2, Image.Resampling[method.upper()])
    optics = Optics(Optics.of_resize(factor, method).psfs, factor, periodic=True)
    like = torch.from_numpy(scene.copy())[None, None]
    image = Camera(optics, expected.size, like)(like)[0, 0]
    np.testing.assert_allclose(image[3:-3, 3:-3], np.asarray(expected)[3:-3, 3:-3], atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 3), (4, 6)])
def test_the_camera_is_scipys_convolution_with_its_adjoint(shape):
    rng = np.random.default_rng(0)
    psf, scene, image = rng.random(shape), rng.random((12, 14)), rng.random((1, 1, 6, 7))
    x, y = torch.from_numpy(scene)[None, None], torch.from_numpy(image)
    camera = Camera(Optics(psf[None], 2, periodic=True), (6, 7), x)
    np.testing.assert_allclose(camera(x)[0, 0], convolve(scene, psf, mode="wrap")[::2, ::2])
    assert float((camera(x) * y).sum()) == pytest.approx(float((x * camera.spread(y)).sum()))


def test_the_data_step_solves_for_the_unseen_margin():
    residual = torch.randn(1, 1, 12, 12, generator=torch.Generator().manual_seed(0)).double()
    camera = Camera(Optics(np.ones((1, 3, 3)) / 9), (12, 12), residual)
    known = camera.with_margin(torch.ones_like(residual), "constant")
    padded, log_ratios = camera.with_margin(residual, "constant"), residual.new_full((1, 1, 5), 2.0)
    (found,) = wiener_corrections(camera, padded, known, log_ratios, [1.0])
    basis = torch.eye(known.numel()).double().view(-1, 1, *camera.grid)
    matrix = camera(basis)[camera.frame].flatten(1).T
    system = matrix @ matrix.T + np.exp(-2) * torch.eye(144)
    expected = matrix.T @ torch.linalg.solve(system, residual.flatten())
    assert (found.flatten() - expected).norm() < 0.01 * expected.norm()


def test_every_plane_of_a_stack_is_restored_as_if_alone(small):
    stack = np.stack([small, small[::-1]])
    restored = striate.upscale(np.moveaxis(stack, 0, 1), 2, SIGMA, axes="YZX")
    assert restored.std.shape == (96, 2, 106)
    alone = striate.upscale(small[::-1], 2, SIGMA)
    np.testing.assert_allclose(restored.mean[:, 1], alone.mean, atol=1e-5)


@pytest.mark.parametrize(
    ("psf", "reason"),
    [
        (np.zeros((3, 3)), "all zeros"),
        (np.zeros((0, 3)), "empty"),
        ([[1, np.nan]], "finite|NaN"),
        ([[1, -1]], "positive"),
        (np.ones((49, 3)), "larger than the image"),
        (np.ones((3, 5, 5)), r"encode\(operator=Blur"),
        (np.ones((5, 5, 3)), "convert it to grey"),
        (np.ones(5), "two axes"),
        (0, "positive"),
        (20, "larger than the image"),
        (1e9, "is in pixels"),
        (np.pad([[900.0]], 4) + 100, "flat background of 100"),
        ("missing.npy", "cannot read"),
    ],
)
def test_a_bad_psf_is_refused_with_the_reason(small, psf, reason):
    with pytest.raises(InputError, match=reason):
        striate.deblur(small, psf)


def test_other_mistakes_are_refused(small):
    with pytest.raises(InputError, match="'open', 'periodic'"):
        striate.deblur(small, 1.0, boundary="zero")
    for factor in (1, 2.5, 8):
        with pytest.raises(InputError, match="2, 3 or 4"):
            striate.upscale(small, factor)
    with pytest.raises(InputError, match="result would be too large"):
        striate.upscale(np.broadcast_to(np.uint8(0), (4000, 4000)), 4)
    with pytest.raises(InputError, match="expected a Deconvolver"):
        striate.deblur(small, 1.0, model=ConvLista.load("grey"))
    with pytest.raises(InputError, match="for colour images"):
        striate.deblur(small, 1.0, model="colour")


def test_training_through_the_loop_helps_and_survives_saving(grey, small, tmp_path):
    start = Deconvolver(ConvLista(striate.log_gabor(2, [30], 4), depth=2, width=8))
    trained = train([grey], start, steps=25, batch=2)
    truth = grey[60:108, 70:123]
    before, after = (striate.deblur(small, shake(), SIGMA, model=net) for net in (start, trained))
    assert psnr(after.mean, truth) > psnr(before.mean, truth)
    trained.save(tmp_path / "mine.npz")
    again = striate.deblur(small, shake(), SIGMA, model=tmp_path / "mine.npz")
    np.testing.assert_allclose(again.mean, after.mean, atol=3e-3)
