"""Signals from files and to files: images, and `.npy` arrays."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from striate.dictionary import Dictionary
from striate.errors import InputError
from striate.storage import PathLike, atomic_path
from striate.validation import as_float, real_array, require_size

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
SAMPLE_PHOTOGRAPH = Path(__file__).with_name("samples") / "astronaut.jpg"
_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in JPEG and Pillow
_TIFF_BITS, _TIFF_PLANAR = 258, 284


def read_image(path: PathLike) -> np.ndarray:
    """An image as displayed, in its stored type: `(h, w)` if it has no colour, else `(h, w, 3)`. Alpha is dropped."""
    import cv2

    try:
        _check_header(Path(path))
        data = np.fromfile(path, np.uint8)
        pixels = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR) if data.size else None
    except (OSError, cv2.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if pixels is None:
        raise InputError(f"{path} is " + ("truncated, damaged or not an image" if data.size else "empty"))
    require_size(pixels.shape[:2], str(path))
    if pixels.ndim == 2:
        return pixels
    blue, green, red = np.moveaxis(pixels, 2, 0)[:3]
    return red.copy() if np.array_equal(red, green) and np.array_equal(red, blue) else np.dstack([red, green, blue])


def read_array(path: PathLike) -> np.ndarray:
    """A `.npy` file, mapped so that its shape can be checked before memory is taken."""
    try:
        return real_array(np.lib.format.open_memmap(Path(path), mode="r"), str(path))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, SyntaxError) as error:
        raise InputError(f"{path} is empty, truncated or not a .npy array of numbers ({error})") from None


def is_array_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npy"


def read_stored(path: PathLike) -> np.ndarray:
    """An array or an image, as it is stored."""
    return read_array(path) if is_array_file(path) else read_image(path)


def read_signal(path: PathLike, dictionary: Dictionary) -> np.ndarray:
    """An array as it is stored, or an image in the colours that the dictionary codes."""
    return read_array(path) if is_array_file(path) else match_colours(read_image(path), dictionary)


def match_colours(image: np.ndarray, dictionary: Dictionary) -> np.ndarray:
    if len(dictionary.atom_shape) != 2 or dictionary.channels not in (1, 3):
        raise InputError(f"an image needs 2-D atoms, grey or with 3 channels, but this is a {dictionary}")
    planes = to_grey(image)[None] if dictionary.channels == 1 else np.moveaxis(np.atleast_3d(image), 2, 0)
    return dictionary.from_canonical(np.broadcast_to(planes, (dictionary.channels, *image.shape[:2]))[:, None])


def to_grey(image: np.ndarray) -> np.ndarray:
    """Luma, in the image's own type."""
    if image.ndim == 2:
        return image
    luma = sum(
        weight * image[..., channel].astype(np.result_type(image, np.float32)) for channel, weight in enumerate(_LUMA)
    )
    return np.asarray(luma if image.dtype.kind == "f" else np.rint(luma), image.dtype)


def check_writable(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".npy", *IMAGE_SUFFIXES):
        raise InputError(f"cannot write {path}: end its name in .npy or one of {', '.join(IMAGE_SUFFIXES)}")


def write_signal(path: PathLike, signal: np.ndarray, source_dtype: str = "uint8") -> None:
    """Write floats as `.npy`, or as an image of the source's depth as far as the format has it."""
    import cv2

    suffix = Path(path).suffix.lower()
    if suffix == ".npy":
        with atomic_path(path) as partial, partial.open("wb") as stream:
            np.save(stream, signal)
        return
    check_writable(path)
    if signal.ndim < 2 or signal.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"a signal of shape {signal.shape} is not an image; write it as .npy")
    pixels = _at_depth(signal, np.dtype(source_dtype), suffix)
    lossless = [cv2.IMWRITE_WEBP_QUALITY, 101] if suffix == ".webp" else []
    encoded, data = cv2.imencode(suffix, np.atleast_3d(pixels)[..., ::-1], lossless)
    if not encoded:
        raise InputError(f"an image of shape {signal.shape} cannot be written as {suffix}")
    with atomic_path(path) as partial:
        partial.write_bytes(data.tobytes())


def find_signals(sources: Iterable[PathLike]) -> list[tuple[Path, Path]]:
    """Each file, and the images and arrays under each folder, with its path below the source that held it."""
    found: dict[Path, tuple[Path, Path]] = {}
    for source in map(Path, sources):
        files = [(source, Path(source.name))]
        if source.is_dir():
            below = sorted(Path(folder, name) for folder, _, names in os.walk(source) for name in names)
            files = [(path, path.relative_to(source)) for path in below if _is_signal(path.relative_to(source))]
            if not files:
                raise InputError(f"{source} holds no images ({', '.join(IMAGE_SUFFIXES)}) and no .npy arrays")
        for path, relative in files:
            found.setdefault(path.absolute(), (path, relative))
    return list(found.values())


def _is_signal(relative: Path) -> bool:
    hidden = any(part.startswith(".") for part in relative.parts)
    return not hidden and relative.suffix.lower() in (*IMAGE_SUFFIXES, ".npy")


def _check_header(path: Path) -> None:
    """OpenCV keeps 16-bit colour, which Pillow does not, but only Pillow reads a header without decoding."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as header:
            size, tags, bands = header.size, dict(getattr(header, "tag_v2", {})), len(header.getbands())
            pages = getattr(header, "n_frames", 1) if header.format == "TIFF" else 1
    except UnidentifiedImageError:
        return  # float colour, or no image at all: the decoder tells
    except Image.DecompressionBombError:
        raise InputError(f"{path} is above the limit of 100 million pixels; cut it into parts") from None
    require_size(size[::-1], str(path))
    if pages > 1:
        raise InputError(f"{path} is a stack of {pages} images; save them apart, or as one .npy array")
    if bands > 1 and tags.get(_TIFF_PLANAR) == 2 and max(tags[_TIFF_BITS]) > 8:
        raise InputError(f"{path} stores deep colour plane by plane; save it with interleaved channels")


def _at_depth(signal: np.ndarray, source: np.dtype, suffix: str) -> np.ndarray:
    signal, tiff = as_float(signal), suffix in (".tif", ".tiff")
    if tiff and source.kind == "f":
        return signal.astype(np.float32)
    if source.kind in "fi" and not (signal.min() > -0.5 and signal.max() < 1.5) and not tiff:
        span = f"{signal.min():.3g} to {signal.max():.3g}"
        raise InputError(f"values from {span} would be clipped to [0, 1] in {suffix}; write .tif or .npy")
    deep = np.dtype(np.uint16 if source.itemsize > 1 and suffix == ".png" else np.uint8)
    limits = np.iinfo((source if tiff and source.kind in "iu" and source.itemsize <= 4 else deep).name)
    scaled = np.multiply(signal, limits.max, dtype=np.result_type(signal, limits.dtype))
    return np.rint(scaled, out=scaled).clip(limits.min, limits.max, out=scaled).astype(limits.dtype)
