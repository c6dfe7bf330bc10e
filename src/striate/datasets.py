"""Public data sets in their official formats, fetched only on request."""

import gzip
import hashlib
import math
import struct
import urllib.request
import zlib
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Literal

import numpy as np

from striate.errors import InputError
from striate.storage import PathLike, atomic_path

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
# The checksums that are published with the files.
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}

_MAX_BYTES = 2**30
_BLOCK_BYTES = 2**20


def fetch(url: str, path: PathLike, checksum: str, progress: Callable[[int, int], None] | None = None) -> Path:
    """Download `url` to `path`, where it appears only if it matches `checksum`, such as `"sha256:9f86..."`.

    `progress(done, total)` counts bytes; `total` is 0 if the server does not state it.
    """
    algorithm, expected = checksum.split(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                total = int(response.headers.get("Content-Length", 0))
                while block := response.read(_BLOCK_BYTES):
                    digest.update(block)
                    file.write(block)
                    if file.tell() > _MAX_BYTES:
                        raise InputError(f"{url} is larger than the limit of 1 GiB")
                    if progress:
                        progress(file.tell(), total)
        except (OSError, HTTPException) as error:
            raise InputError(f"cannot fetch {url} ({error}); download it yourself to {path}") from None
        if digest.hexdigest() != expected:
            raise InputError(
                f"{url} has the {algorithm} checksum {digest.hexdigest()}, not {expected}; nothing was kept"
            )
    return Path(path)


def load_mnist(
    folder: PathLike, split: Literal["train", "test"] = "train", *, download: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The images, `(n, 28, 28)` uint8, and labels, `(n,)`, of LeCun and Cortes's MNIST.

    Reads the official IDX files, gzipped or not, from `folder` or its subfolder `mnist`. With `download`, missing files
    are fetched into `folder` and checked.
    """
    if split not in ("train", "test"):
        raise InputError(f"split must be 'train' or 'test', got {split!r}")
    prefix = "train" if split == "train" else "t10k"
    images = _read_idx(_mnist_file(Path(folder), f"{prefix}-images-idx3-ubyte", download), axes=3)
    labels = _read_idx(_mnist_file(Path(folder), f"{prefix}-labels-idx1-ubyte", download), axes=1)
    if images.shape != (len(labels), 28, 28):
        raise InputError(f"{folder}: expected {len(labels)} images of 28x28, one a label, but got {images.shape}")
    return images, labels


def _mnist_file(folder: Path, stem: str, download: bool) -> Path:
    name = f"{stem}.gz"
    for path in (folder / name, folder / stem, folder / "mnist" / name, folder / "mnist" / stem):
        if path.is_file():
            return path
    if not download:
        raise InputError(f"{folder} has no {name}; put the four MNIST files there, or fetch them with --download")
    return fetch(MNIST_URL + name, folder / name, MNIST_CHECKSUMS[name])


def _read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            magic, *shape = struct.unpack(f">{1 + axes}I", file.read(4 + 4 * axes))
            if magic != 0x800 + axes:
                raise InputError(f"{path} is not an IDX file of bytes with {axes} axes")
            size = math.prod(shape)
            if size > _MAX_BYTES:
                raise InputError(f"{path} claims {size:,} bytes, more than the limit of 1 GiB")
            data = file.read(size + 1)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error})") from None
    if len(data) != size:
        raise InputError(f"{path} is truncated or damaged: its header promises {size:,} bytes")
    return np.frombuffer(bytearray(data), dtype=np.uint8).reshape(shape)
