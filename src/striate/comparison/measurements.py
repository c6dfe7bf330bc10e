"""What a comparison records of one image or one dictionary, as plain rows."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from striate import analysis
from striate.analysis.dirac_laplacian import gaussian_distance
from striate.analysis.patches import PATCH
from striate.coding.driver import encode_prepared
from striate.coding.settings import Settings
from striate.comparison.bands import bandwidth_bands
from striate.comparison.photos import Photo
from striate.model.code import Code
from striate.model.dictionary import LABELS, Dictionary
from striate.model.gabor_fit import GOOD_FIT, fit_atoms
from striate.plotting.codes import coefficient_picture
from striate.plotting.dictionaries import atom_mosaic
from striate.storage.records import Row
from striate.validation import as_float

SPREAD_EDGES = (0, 30, 40, 50, 60, 70, 90.1)  # degrees
_SWEEP_FACTORS = (54, 18, 6, 2)  # of the penalty
_EXAMPLE_SIDE = 256


def atom_rows(dictionary: Dictionary) -> list[Row]:
    """Each atom's labels, and its log-Gabor fit."""
    rows = []
    for atom, fit in enumerate(fit_atoms(dictionary)):
        labels = {name: _label(dictionary, name)[atom] for name in LABELS}
        fitted = {f"fit_{name}": getattr(fit, name, None) for name in analysis.GaborFit._fields}
        rows.append(plain(labels | fitted))
    return rows


def fitted_bandwidths(atoms: Sequence[Row]) -> np.ndarray:
    """NaN where the fit is poor."""
    explained = np.array([row["fit_explained"] for row in atoms], float)
    bandwidths = np.array([row["fit_bandwidth_deg"] for row in atoms], float)
    return np.where(explained >= GOOD_FIT, bandwidths, np.nan)


def patch_row(photo: Photo) -> Row:
    """The middle of an image, and its well-contrasted patches of the least and greatest spread."""
    grey = as_float(photo.grey(_EXAMPLE_SIDE))
    histograms = analysis.orientation_histograms(grey)
    spread = analysis.orientation_spread(histograms)
    contrast = histograms.sum(axis=-1)
    extremes = []
    if np.isfinite(spread).sum() >= 2:
        spread[contrast < np.median(contrast)] = np.nan
        for place in (np.nanargmin(spread), np.nanargmax(spread)):
            row, column = np.unravel_index(place, spread.shape)
            extremes.append(
                {
                    "top": row * PATCH,
                    "left": column * PATCH,
                    "side": PATCH,
                    "spread": spread[row, column],
                    "histogram": histograms[row, column] / contrast[row, column],
                }
            )
    stretched = (grey - grey.min()) / (np.ptp(grey) or 1)
    return plain({"image": photo.name, "picture": _png(stretched), "patches": extremes})


def distribution_figures(nonzeros: np.ndarray, unit: float = 1.0) -> Row:
    """The Dirac-Laplacian's fit, with its scale in this `unit`; None where there is none."""
    fit = analysis.fit_dirac_laplacian(nonzeros) if len(nonzeros) else None
    return {
        "scale": fit and fit.scale / unit,
        "baseline": fit and fit.baseline,
        "distance": fit and fit.distance,
        "gaussian_distance": fit and gaussian_distance(nonzeros),
    }


@dataclass(frozen=True)
class Coder:
    """Measures the codes of one dictionary. Each method ends with an image and its threads.

    Under a relative penalty, magnitudes and cut-offs are relative to the image's scale too.
    """

    dictionary: Dictionary
    tol: float
    boundary: str = "zero"

    def magnitudes(self, photo: Photo, threads: int) -> np.ndarray:
        """Of the non-zeros in the middle of the image."""
        code = self._encode(photo, threads, _EXAMPLE_SIDE)
        return np.abs(code.values) / self._unit(code)

    def figures(
        self, cutoffs: Sequence[float], fitted_bandwidths: np.ndarray, photo: Photo, threads: int
    ) -> Row:
        code = self._encode(photo, threads)
        pruned = analysis.pruning_curve(code, [cutoff * self._unit(code) for cutoff in cutoffs])
        row: Row = {
            "image": photo.name,
            "nnz": code.nnz,
            "gap": code.gap,
            "positions": math.prod(code.dense_shape[1:]),
            "psnr": code.psnr,
            "sparseness": code.sparseness,
            "usage": analysis.atom_usage(code),
            "pruned_psnr": pruned.psnr,
            "pruned_sparseness": pruned.sparseness,
            **distribution_figures(code.values, self._unit(code)),
        }
        spread = analysis.orientation_spread(analysis.orientation_histograms(photo.grey()))
        bandwidths = {"label": _label(self.dictionary, "bandwidth_deg"), "fit": fitted_bandwidths}
        for kind, of_atoms in bandwidths.items():
            in_use = analysis.patch_bandwidth(code, of_atoms)
            row[f"follows_{kind}"] = analysis.bandwidth_correlation(spread, in_use)
            row[f"by_spread_{kind}"] = _means_by_spread(spread, in_use)
        return plain(row)

    def sweep(self, photo: Photo, threads: int) -> Row:
        """Figures at four higher penalties."""
        prepared = photo.prepare(self.dictionary)
        penalties = np.multiply(_SWEEP_FACTORS, Settings().absolute_penalty(prepared))
        path = analysis.penalty_path(
            prepared.source,
            self.dictionary,
            penalties,
            tol=self.tol,
            boundary=self.boundary,
            threads=threads,
        )
        codes = list(path)
        row = {
            "image": photo.name,
            "penalty": np.multiply(_SWEEP_FACTORS, Settings().require_penalty(self.dictionary)),
            "psnr": [code.psnr for code in codes],
            "sparseness": [code.sparseness for code in codes],
        }
        return plain(row)

    def pictures(self, cutoffs: Sequence[float], photo: Photo, threads: int) -> Row:
        """Of the middle of the image: its maps and reconstructions at several cut-offs."""
        code = self._encode(photo, threads, _EXAMPLE_SIDE)
        pruned = [code.prune(cutoff * self._unit(code)) for cutoff in cutoffs]
        bands = bandwidth_bands(_label(self.dictionary, "bandwidth_deg"))
        extremes = [bands[0], bands[-1]] if len(bands) > 1 else []
        row = {
            "mosaic": _png(atom_mosaic(self.dictionary)),
            "map": _png(coefficient_picture(code)),
            "stages": [
                {"cutoff": cutoff, "psnr": each.psnr, "nnz": each.nnz}
                for cutoff, each in zip(cutoffs, pruned, strict=True)
            ],
            "reconstructions": [_png(_detail_picture(each)) for each in pruned],
            "bands": [
                {
                    "bandwidth": band.centre,
                    "maps": [_png(coefficient_picture(each, band.atoms)) for each in pruned],
                }
                for band in extremes
            ],
        }
        return plain(row)

    def _encode(self, photo: Photo, threads: int, side: int | None = None) -> Code:
        prepared = photo.prepare(self.dictionary, side)
        settings = Settings(tol=self.tol, boundary=self.boundary)
        (code,) = encode_prepared([prepared], settings, threads)
        return code

    def _unit(self, code: Code) -> float:
        return code.penalty / Settings().require_penalty(self.dictionary)


def _label(dictionary: Dictionary, name: str) -> np.ndarray:
    values = getattr(dictionary, name)
    return np.full(len(dictionary), np.nan) if values is None else values


def _means_by_spread(spread: np.ndarray, bandwidth: np.ndarray) -> list[float | None]:
    group = np.digitize(spread, SPREAD_EDGES)
    means = []
    for number in range(1, len(SPREAD_EDGES)):
        members = bandwidth[np.isfinite(bandwidth) & (group == number)]
        means.append(members.mean() if members.size else None)
    return means


def _detail_picture(code: Code) -> np.ndarray:
    """What the coefficients carry: with the low-pass added, every cut-off would look fine."""
    detail = code.dictionary.to_canonical(code.reconstruct(preprocessed=True)).mean(axis=(0, 1))
    zero_level = 0.5 if code.dictionary.preprocessing else 0.0
    return zero_level + detail / (code.misfit.peak if code.misfit.peak > 0 else 1)


def _png(pixels: np.ndarray) -> str:
    """A PNG in base 64, of bytes or of floats in [0, 1]."""
    if pixels.dtype != np.uint8:
        pixels = np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def plain(value: Any) -> Any:
    """Lists and numbers alone, with None for what is undefined: JSON has no NaN."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    number = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(number, float) and not math.isfinite(number) else number
