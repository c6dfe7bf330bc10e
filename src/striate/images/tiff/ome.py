"""OME-XML, kept as it was but for what says where and how the pixels are stored."""

import math
import re
from xml.etree import ElementTree

import numpy as np

_TYPES = {"float32": "float", "float64": "double"}
_STORAGE = ("TiffData", "BinData", "MetadataOnly")


def keep_images(xml: str, chosen: list[int]) -> str:
    """`xml` with only the images at these places."""
    root = ElementTree.fromstring(xml)
    for number, image in enumerate(root.findall("{*}Image")):
        if number not in chosen:
            root.remove(image)
    return _to_text(root)


def with_sides_swapped(xml: str) -> str:
    """`xml` for planes that were transposed: the pixel's width and height change places."""
    other = {"X": "Y", "Y": "X"}
    return re.sub(r"(?<=\sPhysicalSize)[XY](?=(Unit)?=)", lambda side: other[side[0]], xml)


def with_finer_pixels(xml: str, factor: int) -> str:
    """`xml` for planes of `factor` times the rows and the columns, on the same ground."""
    root = ElementTree.fromstring(xml)
    for pixels in root.findall("{*}Image/{*}Pixels"):
        for name in {"PhysicalSizeX", "PhysicalSizeY"} & set(pixels.attrib):
            pixels.set(name, repr(float(pixels.attrib[name]) / factor))
    return _to_text(root)


def significant_bits(xml: str) -> int | None:
    """The depth that `xml` declares for its first image."""
    found = re.search(r'SignificantBits="(\d+)"', xml)
    return int(found[1]) if found else None


def describe(xml: str, shape: tuple[int, ...], samples: int, dtype: np.dtype) -> bytes | None:
    """`xml` for a new file that holds all its images' planes, in order.

    Args:
        xml: From the input.
        shape: `(planes, height, width)` of the new file.
        samples: In each of its pixels.
        dtype: Of its values.

    Returns:
        The description, or None if `xml` does not fit those planes.
    """
    root = ElementTree.fromstring(xml)
    root.attrib.pop("UUID", None)  # it names the input
    planes, height, width = shape
    images = root.findall("{*}Image/{*}Pixels")
    for number, pixels in enumerate(images):
        listed = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT")
        if listed * len(images) != planes * samples:
            return None
        kind = _TYPES.get(dtype.name, dtype.name)
        if kind != pixels.get("Type"):
            pixels.attrib.pop("SignificantBits", None)
        pixels.attrib.update(Type=kind, BigEndian="false", SizeY=str(height), SizeX=str(width))
        count = planes // len(images)
        _place_planes(pixels, first=number * count, count=count)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + _to_text(root).encode()


def _place_planes(pixels: ElementTree.Element, first: int, count: int) -> None:
    for name in _STORAGE:
        for element in pixels.findall(f"{{*}}{name}"):
            pixels.remove(element)
    tag = pixels.tag.replace("Pixels", "TiffData")
    element = ElementTree.Element(tag, IFD=str(first), PlaneCount=str(count))
    pixels.insert(len(pixels.findall("{*}Channel")), element)


def _to_text(root: ElementTree.Element) -> str:
    """Readers look for "OME" without a prefix, which ElementTree would invent."""
    if root.tag.startswith("{"):
        namespace = root.tag[1:].partition("}")[0]
        for element in root.iter():
            element.tag = element.tag.removeprefix(f"{{{namespace}}}")
        root.set("xmlns", namespace)
    return ElementTree.tostring(root, "us-ascii").decode()
