"""Denoising, inpainting, deblurring and upscaling, with an error bar for every pixel."""

# ruff: noqa: E402
from striate.errors import require_extra

require_extra("torch", "torch", "Restoring images")

from striate.restoration.calibration import Calibration
from striate.restoration.deblurring import deblur, upscale
from striate.restoration.deconvolver import Deconvolver
from striate.restoration.denoising import denoise, inpaint
from striate.restoration.network import ConvLista, Prediction
from striate.restoration.noise import Noise
from striate.restoration.restored import Restored
from striate.restoration.training import default_start, train
from striate.restoration.two_exposures import calibrate

__all__ = [
    "Calibration",
    "ConvLista",
    "Deconvolver",
    "Noise",
    "Prediction",
    "Restored",
    "calibrate",
    "deblur",
    "default_start",
    "denoise",
    "inpaint",
    "train",
    "upscale",
]
