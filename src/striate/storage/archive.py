"""The versioned, pickle-free archive behind every stored object."""

import hashlib
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import ForeignFileError, InputError
from striate.storage.atomic import PathLike, atomic_path

MAX_ARRAY_BYTES = 8 * 2**30
COMPRESSED_SUFFIX = ".zst"  # ends the name of an array of bytes that are compressed already
_HEADER, _SEAL = "header.json", "seal.txt"
_DEFLATE_MAX_RATIO = 1040
_FIRST_NAME_END = 30 + len(_HEADER)  # a ZIP file names its first entry after 30 bytes
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, tokenize.TokenError, SyntaxError)


def save_archive(
    path: PathLike,
    kind: str,
    version: int,
    fields: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Write an `.npz` file that names its kind and version, atomically.

    Args:
        path: The file to write.
        kind: What it holds, such as "code".
        version: The version of that kind's format.
        fields: JSON values, for its header.
        arrays: Its arrays, by name.
    """
    header = json.dumps({"format": f"striate.{kind}", "version": version, **fields})
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w", compresslevel=1) as archive:
        # A ZipInfo has a fixed date, so equal contents give equal bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for name, array in arrays.items():
            # Mantissas are noise: deflating them costs time and saves next to nothing.
            is_noise = array.dtype.kind == "f" or name.endswith(COMPRESSED_SUFFIX)
            archive.compression = zipfile.ZIP_STORED if is_noise else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(_SEAL), _seal(archive))


@contextmanager
def open_archive(
    path: PathLike, kind: str, version: int, *, header_only: bool = False, advice: str = ""
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Read a file that `save_archive` wrote.

    Build the object inside the block: a missing or ill-formed entry is then reported as damage.

    Args:
        path: The file to read.
        kind: What it must hold.
        version: The newest version of the format that the caller knows.
        header_only: Whether to leave the arrays unread.
        advice: Ends the message for an archive that another program wrote.

    Yields:
        The header's fields, which include "version", and the arrays by name.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            fields = _read_header(archive, kind, version, advice)
            arrays = {} if header_only else _read_arrays(archive)
            if archive.read(_SEAL) != _seal(archive):
                raise InputError("it was altered after striate wrote it")
        yield fields, arrays
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (*_DAMAGE, KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a striate {kind} ({error})"
        ) from None


def was_archive(path: PathLike) -> bool:
    """Whether a file that does not open is what remains of one of ours, or holds nothing."""
    with Path(path).open("rb") as stream:
        start = stream.read(_FIRST_NAME_END)
    return _HEADER.encode() in start or not start.strip(b"\0")


def _seal(archive: zipfile.ZipFile) -> bytes:
    """ZIP's checksums catch damage; a digest of them all catches an edited, added or lost entry."""
    entries = sorted(
        (entry.filename, entry.CRC) for entry in archive.infolist() if entry.filename != _SEAL
    )
    listing = "".join(f"{name} {crc}\n" for name, crc in entries)
    return hashlib.sha256(listing.encode()).hexdigest().encode()


def _read_header(archive: zipfile.ZipFile, kind: str, version: int, advice: str) -> dict[str, Any]:
    if _HEADER not in archive.namelist():
        raise ForeignFileError(f"this is not a striate {kind}: it has no striate header{advice}")
    fields: dict[str, Any] = json.loads(archive.read(_HEADER))
    if fields["format"] != f"striate.{kind}":
        raise ForeignFileError(
            f"expected a striate {kind}, but this is a {fields['format'].replace('.', ' ')}"
        )
    if fields["version"] > version:
        raise ForeignFileError(
            f"its format version {fields['version']} is newer than {version}; upgrade striate"
        )
    return fields


def _read_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _read_array(archive, name) for name in names}


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    entry = archive.getinfo(name)
    with archive.open(entry) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        claimed = math.prod(shape) * dtype.itemsize
        held = min(entry.file_size, _DEFLATE_MAX_RATIO * entry.compress_size)
        if claimed > min(held, MAX_ARRAY_BYTES):
            raise InputError(
                f"{name} claims {claimed:,} bytes, "
                "more than the file holds or the 8 GiB limit allows"
            )
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
