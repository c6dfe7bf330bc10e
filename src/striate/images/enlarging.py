"""What becomes of an image's alpha and metadata when its pixels are made smaller."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import IFD, Base
from scipy.ndimage import zoom

from striate.images.depth import round_to
from striate.images.exif import parse_exif
from striate.images.image import ImageData
from striate.images.metadata import Metadata, TiffLayout
from striate.images.tiff import geotiff, ome

_IMAGEJ_DRAWINGS = ("ROI", "Overlays")
_IMAGEJ_ORIGIN = ("xorigin", "yorigin")  # in pixels
_EXIF_PER_LENGTH = (
    Base.ImageWidth,
    Base.ImageLength,
    Base.XResolution,
    Base.YResolution,
    Base.ExifImageWidth,
    Base.ExifImageHeight,
    Base.FocalPlaneXResolution,
    Base.FocalPlaneYResolution,
)


def enlarged_shape(shape: tuple[int, ...], axes: str, factor: int) -> tuple[int, ...]:
    """`shape`, with `factor` times the rows and the columns."""
    sizes = zip(axes, shape, strict=True)
    return tuple(size * factor if axis in "YX" else size for axis, size in sizes)


def with_finer_pixels(image: ImageData, pixels: np.ndarray) -> ImageData:
    """`image` with new `pixels`, which cover the same ground on a grid as fine or finer."""
    rows = image.axes.index("Y")
    factor = pixels.shape[rows] // image.pixels.shape[rows]
    if factor == 1:
        return replace(image, pixels=pixels)
    alpha = None if image.alpha is None else _enlarged_alpha(image, factor)
    metadata = _enlarged_metadata(image.metadata, factor)
    if metadata.tiff and not _same_grid(metadata.tiff.shape, pixels.shape):
        # The user called other axes Y and X than the file does, so its spacing is of other axes.
        lost = (*metadata.lost, "its TIFF layout and pixel size")
        metadata = replace(metadata, tiff=None, resolution=None, lost=lost)
    return ImageData(pixels, image.axes, alpha, metadata)


def _same_grid(stored: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether two shapes differ only by axes of length 1, and by a last one of colours."""
    stored_sides, sides = ([size for size in each if size > 1] for each in (stored, shape))
    return sides[: len(stored_sides)] == stored_sides


def _enlarged_alpha(image: ImageData, factor: int) -> np.ndarray:
    assert image.alpha is not None
    has_colours = image.alpha.size < image.pixels.size  # on their last axis
    shape = image.pixels.shape[:-1] if has_colours else image.pixels.shape
    factors = [factor if axis in "YX" else 1 for axis in image.axes[: len(shape)]]
    alpha = image.alpha.reshape(shape)
    finer = zoom(alpha, factors, np.float32, order=1, mode="nearest", grid_mode=True)
    return round_to(finer, alpha.dtype)


def _enlarged_metadata(metadata: Metadata, factor: int) -> Metadata:
    if size := metadata.resolution:
        metadata = replace(metadata, resolution=replace(size, x=size.x * factor, y=size.y * factor))
    if metadata.exif:
        metadata = replace(metadata, exif=_enlarged_exif(metadata.exif, factor))
    if layout := metadata.tiff:
        if any(key in (layout.imagej or {}) for key in _IMAGEJ_DRAWINGS):
            metadata = replace(metadata, lost=(*metadata.lost, "its ImageJ selections"))
        metadata = replace(metadata, tiff=_enlarged_layout(layout, factor))
    return metadata


def _enlarged_exif(data: bytes, factor: int) -> bytes:
    tags = parse_exif(data)
    directories: list[Any] = [tags, tags.get_ifd(IFD.Exif)] if IFD.Exif in tags else [tags]
    for directory in directories:
        for tag in set(_EXIF_PER_LENGTH) & set(directory):
            directory[tag] *= factor
    return tags.tobytes()


def _enlarged_layout(layout: TiffLayout, factor: int) -> TiffLayout:
    imagej = layout.imagej and {
        key: value * factor if key in _IMAGEJ_ORIGIN else value
        for key, value in layout.imagej.items()
        if key not in _IMAGEJ_DRAWINGS
    }
    return replace(
        layout,
        shape=enlarged_shape(layout.shape, layout.axes, factor),
        imagej=imagej,
        ome_xml=layout.ome_xml and ome.with_finer_pixels(layout.ome_xml, factor),
        tags=geotiff.with_finer_pixels(layout.tags, factor),
    )
