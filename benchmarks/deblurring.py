"""Deblurring and upscaling: accuracy, calibration and time, beside scikit-image and splitting."""

import tempfile
from pathlib import Path

import numpy as np
from measure import grey, photographs, run_command, run_parts, timed
from PIL import Image
from scipy.fft import irfft2, rfft2
from scipy.signal import fftconvolve
from scores import as_8_bits, describe, load, mean_psnr, psnr
from skimage.restoration import richardson_lucy, wiener

import striate
from striate.operators.blur import wrap_centred

NOISES = (2.55, 7.65)
BALANCES = np.geomspace(5e-4, 2, 19)
ITERATIONS = (3, 6, 12, 25, 50)
LUMA = np.array([65.481, 128.553, 24.966]) / 255  # the Y of YCbCr, as papers on upscaling score it


def shaken(data, noise, periodic):
    """Every image of Set12 under each of Levin's eight kernels: the truth, the PSF, the image."""
    rng = np.random.default_rng(0)
    for scene in load(data, "set12"):
        for psf in np.load(data / "blur/levin09.npz").values():
            psf, margin = psf / psf.sum(), len(psf) // 2
            whole = np.pad(scene, margin, "wrap") if periodic else scene
            image = fftconvolve(whole, psf, "valid")
            image += noise / 255 * rng.standard_normal(image.shape)
            yield whole[margin:-margin, margin:-margin], psf, image.astype(np.float32)


def periodic(data):
    for noise in NOISES:
        truths, psfs, images = zip(*shaken(data, noise, periodic=True), strict=True)
        results = [
            striate.deblur(image, psf, noise / 255, boundary="periodic")
            for image, psf in zip(images, psfs, strict=True)
        ]
        print(f"noise {noise}, given: {describe(results, truths)}", flush=True)


def cut_from_a_scene(data):
    """With no option at all."""
    for noise in NOISES:
        truths, psfs, images = zip(*shaken(data, noise, periodic=False), strict=True)
        results = list(map(striate.deblur, images, psfs))
        found = [255 * result.sigma for result in results]
        label = f"noise {noise} (found {min(found):.2f} to {max(found):.2f})"
        print(f"{label}: {describe(results, truths)}", flush=True)


def split(image, psf, sigma):
    """Half-quadratic splitting around `denoise`, with the schedule of Zhang et al. (2021)."""
    transfer = rfft2(wrap_centred(psf[None], (1, *image.shape))[0])
    scene = image
    for level in np.geomspace(49 / 255, sigma, 8):
        weight = 0.23 * (sigma / level) ** 2
        numerator = transfer.conj() * rfft2(image) + weight * rfft2(scene)
        sharp = irfft2(numerator / (np.abs(transfer) ** 2 + weight), image.shape)
        scene = striate.denoise(sharp.astype(np.float32), level).mean
    return scene


def splitting(data):
    for noise in NOISES:
        cases = shaken(data, noise, periodic=True)
        scores = [psnr(split(image, psf, noise / 255), truth) for truth, psf, image in cases]
        print(f"noise {noise}: splitting around denoise {np.mean(scores):.2f} dB", flush=True)


def tuned(restore, settings, truth):
    """The best PSNR over a list of settings, climbing from its middle: each case gets its own."""
    scores, place = {}, len(settings) // 2
    while True:
        near = [each for each in (place - 1, place, place + 1) if 0 <= each < len(settings)]
        for each in set(near) - set(scores):
            scores[each] = psnr(restore(settings[each]).clip(0, 1), truth)
        if (best := max(near, key=scores.get)) == place:
            return scores[place]
        place = best


def by_scikit_image(truth, psf, image, is_periodic):
    """Wiener's filter and Richardson-Lucy. A cut image is mirrored first, or they would ring."""
    margin = 0 if is_periodic else 2 * len(psf)
    padded = np.pad(image, margin, "symmetric")
    frame = tuple(slice(margin, margin + side) for side in image.shape)
    scores = [tuned(lambda balance: wiener(padded, psf, balance)[frame], BALANCES, truth)]
    if not is_periodic:
        counts, psf = padded.clip(0), psf.astype(np.float32)
        scores.append(tuned(lambda n: richardson_lucy(counts, psf, n)[frame], ITERATIONS, truth))
    return scores


def scikit_image(data):
    for is_periodic in (True, False):
        for noise in NOISES:
            cases = shaken(data, noise, is_periodic)
            means = np.mean([by_scikit_image(*case, is_periodic) for case in cases], axis=0)
            figures = zip(("Wiener", "Richardson-Lucy"), means, strict=False)
            listed = ", ".join(f"{name} {mean:.2f} dB" for name, mean in figures)
            print(f"{'periodic' if is_periodic else 'cut'}, noise {noise}: {listed}", flush=True)


def upscaling(data):
    for mode in ("RGB", "L"):
        originals = [Image.open(path).convert(mode) for path in photographs(data / "kodak")]
        for factor in (2, 3, 4):
            sizes = [(each.width // factor, each.height // factor) for each in originals]
            truths, results, bicubics = [], [], []
            for original, (width, height) in zip(originals, sizes, strict=True):
                whole = original.crop((0, 0, factor * width, factor * height))
                small = whole.resize((width, height), Image.Resampling.BICUBIC)
                truths.append(np.float32(whole) / 255)
                results.append(striate.upscale(np.asarray(small), factor))
                bicubics.append(
                    np.float32(small.resize(whole.size, Image.Resampling.BICUBIC)) / 255
                )
            label = f"Kodak, {mode}, by {factor}: bicubic {mean_psnr(bicubics, truths):.2f} dB"
            print(f"{label}, striate {describe(results, truths)}", flush=True)
            if mode == "RGB":
                ours, theirs = (
                    mean_psnr([each @ LUMA for each in images], [each @ LUMA for each in truths])
                    for images in ([result.mean for result in results], bicubics)
                )
                print(f"    in luma: bicubic {theirs:.2f} dB, striate {ours:.2f} dB")


def speed(data):
    psf = np.load(data / "blur/levin09.npz")["k4"]
    colour = striate.read_image(data / "kodak/kodim05.png")[:, :512] / np.float32(255)
    for name, scene in (("grey", grey(data / "kodak/kodim05.png", (512, 512))), ("colour", colour)):
        image = blurred_file(scene, psf)
        calls = {
            "deblur": (striate.deblur, image, psf),
            "upscale by 2, to": (striate.upscale, image[::2, ::2], 2),
            "upscale by 2, from": (striate.upscale, image, 2),
        }
        for label, call in calls.items():
            print(f"{label} 512 x 512, {name}: {min(timed(*call)[0] for _ in range(2)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        source, psf_file = Path(folder, "blurred.png"), Path(folder, "psf.npy")
        np.save(psf_file, psf)
        for height, width in ((512, 512), (1536, 2048)):
            scene = np.tile(colour, (3, 4, 1))[:height, :width]
            Image.fromarray(blurred_file(scene, psf)).save(source)
            output = Path(folder, "sharp.png")
            seconds, memory = run_command("deblur", source, "--psf", psf_file, "-o", output)
            print(f"striate deblur, {height} x {width} in colour: {seconds:.1f} s, {memory:.0f} MB")


def blurred_file(scene, psf):
    image = fftconvolve(np.atleast_3d(scene), psf[..., None], "same", axes=(0, 1))
    noise = 0.01 * np.random.default_rng(0).standard_normal(image.shape)
    return as_8_bits(image + noise).reshape(scene.shape)


PARTS = [periodic, cut_from_a_scene, splitting, scikit_image, upscaling, speed]

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
