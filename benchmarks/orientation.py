"""The accuracy of `orientation_map`, from images and from their codes, on known stimuli.

Run: python benchmarks/orientation.py
"""

import warnings

import numpy as np

import striate
from striate.model.gabor import Envelope, spectrum
from striate.model.orientation import angle_between, doubled_mean, mean_angle

DICTIONARIES = {"natural": "natural", "log_gabor(8)": striate.log_gabor(8, frequencies=[0.15, 0.3])}
ANGLES = np.arange(0, 180, 11.25) + 0.7
FREQUENCIES = (0.05, 0.1, 0.2, 0.3, 0.4)  # cycles per pixel
CONTRASTS = (0.1, 0.8)  # Michelson's
BANDWIDTHS = (5, 10, 20, 30, 45, 60)


def grating(angle_deg, frequency, contrast, side=48):
    """8-bit stripes that run at this angle, anticlockwise from horizontal as displayed."""
    down, right = np.indices((side, side))
    across = down * np.cos(np.radians(angle_deg)) + right * np.sin(np.radians(angle_deg))
    wave = np.cos(2 * np.pi * frequency * across + 1)
    return np.rint(127.5 * (1 + contrast * wave)).astype(np.uint8)


def cloud(angle_deg, bandwidth_deg, seed, side=128):
    """White noise through a log-Gabor filter, as one frame of MotionClouds is."""
    noise = np.random.default_rng(seed).standard_normal((side, side))
    envelope = spectrum(Envelope(0.15, angle_deg, bandwidth_deg, 0.4), side)
    texture = np.fft.ifft2(np.fft.fft2(noise) * envelope).real
    return (0.5 + 0.12 * texture / texture.std()).astype(np.float32)


def sources(image):
    yield "image", image
    for name, dictionary in DICTIONARIES.items():
        yield name, striate.encode(image, dictionary, tol=0.02)


def gratings():
    print("Error in degrees: the median and the largest over pixels; the largest by mean label")
    for frequency in FREQUENCIES:
        for contrast in CONTRASTS:
            errors, by_label = {}, {}
            for angle in ANGLES:
                for name, source in sources(grating(angle, frequency, contrast)):
                    found = striate.orientation_map(source).orientation_deg
                    errors.setdefault(name, []).append(angle_between(found, angle))
                    if name != "image" and source.nnz:
                        by_label.setdefault(name, []).append(_label_error(source, angle))
            cells = [
                f"{name} {np.nanmedian(each):.2f} {np.nanmax(each):.2f} "
                f"{max(by_label.get(name, [np.nan])):.1f} ({np.isnan(each).mean():.0%} empty)"
                for name, each in errors.items()
            ]
            print(f"{frequency:4} {contrast:4}", *cells, sep=" | ")


def _label_error(code, angle):
    table = code.to_table()
    is_known = np.isfinite(table["orientation_deg"])
    weights = np.abs(table["amplitude"][is_known])
    mean = mean_angle(doubled_mean(table["orientation_deg"][is_known], weights))
    return angle_between(mean, angle)


def textures():
    print("Median spread in degrees, at windows of 6 and 24 pixels, over three textures")
    for bandwidth in BANDWIDTHS:
        spreads = {}
        for seed, angle in enumerate((10, 67, 125)):
            for name, source in sources(cloud(angle, bandwidth, seed)):
                maps = [striate.orientation_map(source, window) for window in (6, 24)]
                spreads.setdefault(name, []).append([each.spread_deg for each in maps])
        medians = {name: np.median(each, axis=(0, 2, 3)) for name, each in spreads.items()}
        print(bandwidth, *(f"{name} {each.round(1)}" for name, each in medians.items()), sep=" | ")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # faint gratings have empty codes, which the table counts
    gratings()
    textures()
