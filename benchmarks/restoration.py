"""White noise and inpainting: accuracy, calibration and time, beside bm3d and scikit-image."""

import tempfile
from pathlib import Path

import bm3d
import numpy as np
from measure import grey, photographs, run_command, run_parts, timed
from PIL import Image
from scores import as_8_bits, describe, load, mean_psnr, noisy_copies
from skimage.restoration import inpaint_biharmonic

import striate
from striate.restoration import ConvLista, train

SIGMAS = (15, 25, 50)
START_STEPS = 1000


def denoising(data):
    for name in ("bsd68", "set12"):
        images = load(data, name)
        for sigma in SIGMAS:
            noisy = noisy_copies(images, sigma)
            told = [striate.denoise(image, sigma / 255) for image in noisy]
            print(f"{name}, sigma {sigma}: {describe(told, images)}", flush=True)
            if sigma == 25:
                untold = [striate.denoise(image) for image in noisy]
                print(f"{name}, sigma {sigma}, not given: {describe(untold, images)}", flush=True)


def denoising_by_bm3d(data):
    for name in ("bsd68", "set12"):
        images = load(data, name)
        for sigma in SIGMAS:
            results = [bm3d.bm3d(image, sigma / 255) for image in noisy_copies(images, sigma)]
            print(f"{name}, sigma {sigma}: bm3d {mean_psnr(results, images):.2f} dB", flush=True)


def estimated_noise(data):
    """As files hold it: clipped, and rounded to 8 bits."""
    colour = [striate.read_image(path) / np.float32(255) for path in photographs(data / "kodak")]
    for name, images in (("grey", load(data, "kodak")), ("colour", colour)):
        for sigma in (5, 25, 50):
            results = [striate.denoise(as_8_bits(image)) for image in noisy_copies(images, sigma)]
            found = [255 * result.sigma for result in results]
            label = f"Kodak, {name}, sigma {sigma} (found {min(found):.1f} to {max(found):.1f})"
            print(f"{label}: {describe(results, images)}", flush=True)


def other_noise_levels(data):
    images = load(data, "set12")
    for sigma in (1, 5, 75, 150):
        results = [striate.denoise(image, sigma / 255) for image in noisy_copies(images, sigma)]
        before = 20 * np.log10(255 / sigma)
        print(f"Set12, sigma {sigma} ({before:.2f} dB): {describe(results, images)}", flush=True)


def half_missing(data):
    images, rng = load(data, "set12"), np.random.default_rng(0)
    return images, [rng.random(image.shape) < 0.5 for image in images]


def describe_inpainting(images, masks):
    pairs = zip(images, masks, strict=True)
    return describe([striate.inpaint(image * mask, mask) for image, mask in pairs], images, masks)


def inpainting(data):
    images, masks = half_missing(data)
    print("half missing:", describe_inpainting(images, masks))
    for side in (8, 32, 96):
        period = max(4 * side, 64)
        places = [(np.indices(image.shape) + side // 2 - 64) % period for image in images]
        masks = [(place >= side).any(axis=0) for place in places]
        print(f"holes of {side} x {side}:", describe_inpainting(images, masks), flush=True)


def inpainting_by_others(data):
    images, masks = half_missing(data)
    pairs = list(zip(images, masks, strict=True))
    filled = [inpaint_biharmonic(image * mask, ~mask) for image, mask in pairs]
    print(f"biharmonic: {mean_psnr(filled, images):.2f} dB")
    for penalty in (0.04, 0.01):
        filled = []
        for image, mask in pairs:
            code = striate.encode(image * mask, "natural", mask=mask, penalty=penalty, tol=0.02)
            filled.append(np.where(mask, image, code.reconstruct()))
        print(f"masked lasso, penalty {penalty}: {mean_psnr(filled, images):.2f} dB", flush=True)


def speed(data):
    (noisy,) = noisy_copies([grey(data / "kodak/kodim05.png", (512, 512))], 25)
    ours = min(timed(striate.denoise, noisy, 25 / 255)[0] for _ in range(3))
    theirs = min(timed(bm3d.bm3d, noisy, 25 / 255)[0] for _ in range(3))
    print(f"512 x 512: {ours:.2f} s, bm3d {theirs:.2f} s: {theirs / ours:.1f}x")
    photograph = striate.read_image(data / "kodak/kodim05.png") / np.float32(255)
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "noisy.jpg"), Path(folder, "clean.jpg")
        for height, width in ((512, 768), (4000, 6000)):
            (image,) = noisy_copies([np.tile(photograph, (8, 8, 1))[:height, :width]], 15)
            Image.fromarray(as_8_bits(image)).save(source, quality=95)
            seconds, memory = run_command("denoise", source, "-o", output)
            print(
                f"striate denoise, {height} x {width} in colour: {seconds:.1f} s, {memory:.0f} MB"
            )


def starts(data):
    """Short runs of a small network, scored on 25 training images that it never sees."""
    files = photographs(data / "bsd400")
    held_out = [grey(path) for path in files[::16]]
    training = [path for path in files if path not in files[::16]]
    noisy = noisy_copies(held_out, 25)
    for seed in range(2):
        dictionaries = {
            "heterogeneous": striate.log_gabor(4, [3, 12, 30], 10, frequencies=[0.15, 0.4]),
            "fixed": striate.log_gabor(12, [12], 10, frequencies=[0.15, 0.4]),
            "random": striate.random_dictionary((48, 10, 10), seed=seed),
        }
        for name, dictionary in dictionaries.items():
            start = ConvLista(dictionary, depth=4, width=32, seed=seed)
            network = train(training, start, steps=START_STEPS, batch=4, seed=seed)
            results = [striate.denoise(image, 25 / 255, model=network) for image in noisy]
            print(f"{name}, seed {seed}: {describe(results, held_out)}", flush=True)


PARTS = [
    denoising,
    denoising_by_bm3d,
    estimated_noise,
    other_noise_levels,
    inpainting,
    inpainting_by_others,
    speed,
    starts,
]

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
