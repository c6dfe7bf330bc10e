"""What the objective's options do to real pictures, in collections, and what is refused."""

import numpy as np
import pytest
import scipy.ndimage
import tifffile

import striate
from striate import Blur
from striate.images import SAMPLE_PHOTOGRAPH

COLOUR = striate.read_image(SAMPLE_PHOTOGRAPH)[90:138, 180:236] / np.float32(255)
GREY = COLOUR[..., 1]
BANK = striate.log_gabor(6, [25], 8, frequencies=[0.15, 0.3])
PSF = np.outer(np.hanning(9), np.hanning(7)) / 12
RNG = np.random.default_rng(0)


def error(estimate, truth=GREY):
    return np.sqrt(np.mean((estimate - truth) ** 2))


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_a_blur_is_scipys_convolution_and_then_every_few_samples(mode):
    scene, psf = RNG.standard_normal((12, 15)), RNG.random((4, 5))
    signal = scipy.ndimage.convolve(scene, psf, mode=mode)[::2, ::3]
    boundary = "zero" if mode == "constant" else "periodic"
    identity, blur = striate.Dictionary([[[1.0]]]), Blur(psf, (2, 3))
    code = striate.encode(signal, identity, penalty=1e-4, operator=blur, boundary=boundary)
    assert code.scene_shape == code.dense_shape[1:] == scene.shape
    again = scipy.ndimage.convolve(code.reconstruct(), psf, mode=mode)[::2, ::3]
    np.testing.assert_allclose(again, signal, atol=1e-3)


def test_a_cropped_photograph_is_deblurred_with_its_dictionarys_high_pass_as_background():
    wider = striate.read_image(SAMPLE_PHOTOGRAPH)[80:148, 170:246, 1] / 255
    blurred = scipy.ndimage.convolve(wider, PSF)[10:-10, 10:-10]
    code = striate.encode(blurred, "natural", penalty=1e-3, operator=Blur(PSF, cropped=True))
    assert (code.background, code.dictionary.preprocessing) == (pytest.approx(1 / 40), None)
    inner = np.s_[4:-4, 4:-4]
    assert error(code.reconstruct()[inner], GREY[inner]) < 0.7 * error(blurred[inner], GREY[inner])
    assert error(code.reconstruct()) < error(blurred)


def test_the_units_of_a_psf_and_of_weights_do_not_decide_a_default_code():
    weights = RNG.uniform(0.5, 2, GREY.shape)
    one, other = (
        striate.encode(GREY, BANK, operator=Blur(gain * PSF), sample_weights=unit * weights)
        for gain, unit in ((1, 1), (300, 1e-4))
    )
    assert one.nnz > 10
    np.testing.assert_allclose(300 * other.reconstruct(), one.reconstruct(), atol=0.01)


def test_options_that_change_nothing_give_the_plain_code():
    known = RNG.random(GREY.shape) > 0.2
    plain = striate.encode(GREY, BANK, mask=known)
    for options in ({"sample_weights": known}, {"mask": known, "huber": 100}):
        assert striate.encode(GREY, BANK, **options).objective == pytest.approx(
            plain.objective, rel=0.002
        )


@pytest.mark.parametrize("background", [None, 1.0])
def test_huber_removes_impulses(background):
    noisy = np.where(RNG.random(GREY.shape) < 0.2, RNG.integers(0, 2, GREY.shape), GREY)
    code = striate.encode(noisy, "natural", huber=0.02, background=background)
    assert error(code.reconstruct()) < 0.25 * error(noisy)


def test_channels_without_groups_are_coded_as_if_alone():
    together = striate.encode(np.moveaxis(COLOUR, -1, 1), BANK, channel_axis=1)
    alone = [striate.encode(COLOUR[..., channel], BANK) for channel in range(3)]
    np.testing.assert_array_equal(together.to_dense(), np.stack([c.to_dense() for c in alone], 2))
    assert together.objective == pytest.approx(sum(code.objective for code in alone))


def test_a_quadrature_pair_gives_the_amplitude_and_the_phase_of_a_feature():
    bank = striate.log_gabor(4, [20], 15).replace(preprocessing=None)
    even, odd = bank.atoms[2:4]
    signal = np.pad(2 * (np.cos(0.3) * even + np.sin(0.3) * odd), 5)
    maps = striate.encode(signal, bank, penalty=0.2, groups="pairs", tol=1e-5).to_dense()
    pair = complex(*maps[2:4, 12, 12])
    assert (abs(pair), np.angle(pair)) == pytest.approx((1.8, 0.3), abs=0.01)


def test_many_signals_take_one_array_of_weights_or_one_each():
    signals, weights = [GREY, GREY[::-1]], RNG.uniform(0.5, 2, (2, *GREY.shape))
    options = {"ridge": 0.1, "background": 3.0}
    for given, expected in ((weights, weights), (weights[0], weights[[0, 0]])):
        codes = striate.encode_many(signals, BANK, sample_weights=given, workers=1, **options)
        for code, signal, own in zip(codes, signals, expected, strict=True):
            alone = striate.encode(signal, BANK, sample_weights=own, **options)
            np.testing.assert_array_equal(code.reconstruct(), alone.reconstruct())
    with pytest.raises(striate.InputError, match="more signals than the 1 arrays"):
        list(striate.encode_many(signals, BANK, sample_weights=[weights[0]], workers=1))


def test_a_stack_has_one_code_that_adds_up_its_planes(tmp_path):
    stack = np.stack([COLOUR, COLOUR[::-1] / 2]).transpose(0, 3, 1, 2)[:, :2, :20, :24]
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    options = {"groups": "channels", "channel_axis": -1, "huber": 0.1, "target_nonzeros": 100}
    options |= {"operator": Blur(PSF[2:-2, 2:-2], 2), "sample_weights": RNG.uniform(1, 2, (20, 24))}
    (row,) = striate.encode_files([tmp_path / "stack.tif"], tmp_path / "out", BANK, **options)
    code = striate.Code.load(tmp_path / "out" / row.code)
    planes = [striate.encode(np.moveaxis(plane, 0, -1), BANK, **options) for plane in stack]
    assert code.converged
    assert code.objective == pytest.approx(sum(plane.objective for plane in planes))
    np.testing.assert_allclose(code.reconstruct(), [p.reconstruct() for p in planes], atol=1e-5)
    pruned = sum(plane.prune(0.1).objective for plane in planes)
    assert code.prune(0.1).objective == pytest.approx(pruned)


def test_a_code_without_its_background_keeps_its_objective():
    code = striate.encode(GREY, BANK, background=True)
    bare = code.without_maps()
    assert (code.map_bytes, bare.map_bytes, bare.objective) == (GREY.nbytes, 0, code.objective)
    with pytest.raises(striate.InputError, match="without its maps"):
        bare.reconstruct()


@pytest.mark.parametrize(
    ("signal", "dictionary", "options", "message"),
    [
        (GREY, BANK, {"penalty": 1, "target_error": 1}, "penalty and target_error.*give one"),
        (GREY, BANK, {"ridge": -1}, "ridge must be 0 or a positive"),
        (GREY, BANK, {"huber": 0}, "huber must be a positive"),
        (GREY, BANK, {"groups": [0, 1]}, "one label for each of the 24 atoms"),
        (GREY, BANK, {"groups": [np.nan] * 24}, "without NaN"),
        (GREY, BANK, {"groups": "pairs", "weights": np.arange(1, 25)}, "equal within a group"),
        (GREY, BANK, {"groups": "channels"}, "needs the signal's channel_axis"),
        (COLOUR, "natural-colour", {"groups": "channels"}, "channels of their own"),
        (
            COLOUR,
            BANK,
            {"groups": "channels", "channel_axis": 2, "weights": [[[[1, 2, 1]]]]},
            "equal within a group",
        ),
        (GREY, BANK, {"channel_axis": -1}, "one axis more"),
        (COLOUR, BANK, {"channel_axis": 3}, "names no axis"),
        (COLOUR, BANK, {}, "give channel_axis"),
        (GREY, BANK, {"sample_weights": -GREY}, "zero or more"),
        (GREY, BANK, {"sample_weights": np.ones(5)}, "signal's shape"),
        (GREY, BANK, {"operator": PSF}, r"Blur\(psf\)"),
        (GREY, BANK, {"operator": Blur([1, 2])}, "atoms' 2 spatial axes"),
        (GREY, "fixed", {"operator": Blur(PSF)}, "contrast normalisation cannot go with"),
        (GREY[:5], BANK, {"operator": Blur(PSF, cropped=True)}, "beyond the frame"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_reason(signal, dictionary, options, message):
    with pytest.raises(striate.InputError, match=message):
        striate.encode(signal, dictionary, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0],), "all zeros"),
        (([1, np.nan],), "finite"),
        ((1.0,), "one, two or three axes"),
        (([1], 1.5), "whole number"),
        (([1], (1, 2)), "one for each"),
    ],
)
def test_a_bad_blur_is_refused(arguments, message):
    with pytest.raises(striate.InputError, match=message):
        Blur(*arguments)
