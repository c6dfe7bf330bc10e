"""Denoising and inpainting with an error bar for every pixel, by a convolutional LISTA."""

# ruff: noqa: E402
from striate.errors import require_extra

require_extra("torch", "torch", "Restoring images")

from striate.restoration.network import ConvLista, Prediction
from striate.restoration.restore import Restored, denoise, inpaint
from striate.restoration.training import default_start, train

__all__ = ["ConvLista", "Prediction", "Restored", "default_start", "denoise", "inpaint", "train"]
