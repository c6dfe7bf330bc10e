"""Users' images and arrays, from files and to files."""

from pathlib import Path

from striate.images.metadata import Metadata, Resolution, TiffLayout

__all__ = ["SAMPLE_PHOTOGRAPH", "Metadata", "Resolution", "TiffLayout"]

SAMPLE_PHOTOGRAPH = Path(__file__).with_name("samples") / "astronaut.jpg"
"""The path of the photograph in the examples: Eileen Collins, by NASA, in the public domain."""
