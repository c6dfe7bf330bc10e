"""Read all of a TIFF file's image."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from striate.errors import InputError
from striate.images.axes import checked_axes, require_image_size, with_colour_settled
from striate.images.depth import with_declared_depth
from striate.images.exif import EXIF_DAMAGE, TRANSPOSES, upright, upright_metadata
from striate.images.image import ImageData
from striate.images.metadata import Metadata, Resolution, TiffLayout
from striate.images.tiff import geotiff, ome, samples, unnamed
from striate.images.tiff.exif import read_exif
from striate.images.tiff.series import main_series

_IMAGEJ_STRUCTURE = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order")
_SHAPED_STRUCTURE = ("shape", "axes", "truncated")
_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "centimeter"}
_PLAIN_KINDS = ("generic", "uniform")


def read_tiff(path: Path, axes: str | None = None) -> ImageData:
    """Read a picture or a stack.

    Args:
        path: The file.
        axes: Letters for the array that `tifffile.imread` gives, in place of the file's own.

    Returns:
        The image. A photograph's colours come last, however they were stored.
    """
    # Micro-Manager's files are OME-TIFF too, and are read as that.
    with tifffile.TiffFile(path, is_mmstack=False) as file:
        chosen = main_series(file)
        page = chosen[0].keyframe
        stored, file_axes = _read_stored(chosen)
        if not axes and file.is_shaped:
            axes = unnamed.corrected_axes(stored, file_axes, page)
        named = checked_axes(axes, stored.shape) if axes else file_axes
        colour_axis = _colour_axis(page, file_axes, named if axes else None)

        orientation = page.tags.valueof("Orientation", 1)
        stored = upright(stored, orientation, file_axes.index("Y"), file_axes.index("X"))
        layout = _layout(file, chosen, stored.shape, file_axes, colour_axis)
        if layout.ome_xml and orientation in TRANSPOSES:
            layout = replace(layout, ome_xml=ome.with_sides_swapped(layout.ome_xml))
        metadata = upright_metadata(_metadata(path, file, chosen[0], layout), orientation)

        if colour_axis is None:
            # Only the user can call an axis colour that the file does not.
            named = with_colour_settled(named, stored.shape, may_be_colour=axes is not None)
            stored = stored[..., None]
        else:
            named = _without(named, colour_axis)
            stored = np.moveaxis(stored, colour_axis, -1)
        alpha = None
        if layout.bands is None:
            stored, alpha = samples.to_colours(stored, page)
        if not samples.is_indexed(page):
            stored, metadata = with_declared_depth(stored, _largest_value(page, layout), metadata)
    if layout.is_inverted:
        stored = samples.inverted(stored, metadata.declared_scale)
    return ImageData(stored, f"{named}S", alpha, metadata).squeezed()


def _read_stored(chosen: list[Any]) -> tuple[np.ndarray, str]:
    """The array as tifffile gives it, with several series along a first axis I, and its axes."""
    first = chosen[0]
    shape, axes = tuple(first.shape), first.axes
    if len(shape) == 1:
        shape, axes = (1, *shape), "YX"
    elif not axes.count("Y") == axes.count("X") == 1:
        axes = first.keyframe.axes.rjust(len(shape), "Q")[-len(shape) :]
    if len(chosen) > 1:
        shape, axes = (len(chosen), *shape), f"I{axes}"
    require_image_size(shape, axes)
    samples.decoded_photometric(first.keyframe)
    if first.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(first.keyframe.compression, "name", first.keyframe.compression)
        raise InputError(f"its compression, {name}, has no decoder; save it with another")
    arrays = [series.asarray(maxworkers=1) for series in chosen]
    return (arrays[0] if len(arrays) == 1 else np.stack(arrays)).reshape(shape), axes


def _colour_axis(page: Any, file_axes: str, user_axes: str | None) -> int | None:
    """The axis that holds a pixel's colours and alpha, unless a name says that it holds other."""
    if page.samplesperpixel == 1 or samples.has_bands(page):
        return None
    if "S" in file_axes:
        axis = file_axes.index("S")
    elif page.planarconfig == PLANARCONFIG.CONTIG:
        axis = len(file_axes) - 1  # interleaved RGB is a photograph, even if it is called C
    else:
        return None
    return axis if user_axes is None or user_axes[axis] == "S" else None


def _layout(
    file: tifffile.TiffFile,
    chosen: list[Any],
    shape: tuple[int, ...],
    axes: str,
    colour_axis: int | None,
) -> TiffLayout:
    page = chosen[0].keyframe
    space = samples.decoded_photometric(page)
    layout = TiffLayout(
        shape=shape,
        axes=axes,
        is_planar=page.planarconfig == PLANARCONFIG.SEPARATE,
        is_compressed=page.compression != COMPRESSION.NONE,
        is_inverted=space == PHOTOMETRIC.MINISWHITE,
        lookup_table=samples.lookup_table(page),
        tags=tuple(
            (tag.code, int(tag.dtype), tag.count, tag.value)
            for tag in page.tags
            if tag.code in geotiff.TAGS
        ),
        **_description(file, chosen),
    )
    if colour_axis is not None:
        return replace(
            layout,
            shape=shape[:colour_axis] + shape[colour_axis + 1 :],
            axes=_without(axes, colour_axis),
            colour_letter=axes[colour_axis],
        )
    if page.samplesperpixel > 1:
        return replace(layout, bands=samples.band_options(page))
    return layout


def _description(file: tifffile.TiffFile, chosen: list[Any]) -> dict[str, Any]:
    """The field of `TiffLayout` that holds this file's kind of description."""
    first = chosen[0]
    if first.kind == "ome" and file.ome_metadata:
        places = [place for place, series in enumerate(file.series) if series in chosen]
        return {"ome_xml": ome.keep_images(file.ome_metadata, places)}
    if entries := file.imagej_metadata:
        return {"imagej": {k: value for k, value in entries.items() if k not in _IMAGEJ_STRUCTURE}}
    description = first.keyframe.description
    if first.kind == "shaped" and file.shaped_metadata:
        entries = file.shaped_metadata[0]
        notes = {k: value for k, value in entries.items() if k not in _SHAPED_STRUCTURE}
        is_own = description != first.keyframe.shaped_description
        return {"notes": notes, "description": description if is_own else None}
    return {"description": description if first.kind in _PLAIN_KINDS else None}


def _metadata(path: Path, file: tifffile.TiffFile, series: Any, layout: TiffLayout) -> Metadata:
    page, lost = series.keyframe, []
    try:
        exif = read_exif(path, file)
    except EXIF_DAMAGE:
        exif = None
        lost.append("its damaged EXIF")
    if series.kind not in (*_PLAIN_KINDS, "shaped", "imagej", "ome"):
        lost.append(f"its {series.kind.upper()} metadata")
    if series.is_pyramidal:
        lost.append("its smaller copies")
    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) and not layout.bands:
        space = "CMYK" if page.photometric == PHOTOMETRIC.SEPARATED else "Lab"
        lost.append(f"its {space}, which became RGB")
    return Metadata(
        icc_profile=page.tags.valueof("InterColorProfile"),
        exif=exif,
        resolution=_resolution(page),
        tiff=layout,
        lost=tuple(lost),
    )


def _resolution(page: Any) -> Resolution | None:
    fractions = [page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY"]
    if not all(len(fraction) == 2 and all(fraction) for fraction in fractions):
        return None
    across, down = (count / length for count, length in fractions)
    unit = _UNITS.get(page.tags.valueof("ResolutionUnit", RESUNIT.INCH), "none")
    return None if (across, down, unit) == (1, 1, "none") else Resolution(across, down, unit)


def _largest_value(page: Any, layout: TiffLayout) -> int:
    """By the least depth that the file declares: packed bits, a tag, or OME's attribute."""
    packed = page.bitspersample if isinstance(page.bitspersample, int) else 8
    if packed <= 8:
        return 2**packed - 1
    declared = [packed, layout.ome_xml and ome.significant_bits(layout.ome_xml)]
    tagged = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if tagged == 2 ** tagged.bit_length() - 1:  # some writers store the brightest pixel instead
        declared.append(tagged.bit_length())
    return 2 ** min(bits for bits in declared if isinstance(bits, int) and bits >= 8) - 1


def _without(axes: str, place: int) -> str:
    return axes[:place] + axes[place + 1 :]
