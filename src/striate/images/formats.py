"""The formats that striate reads, and those that it can only name."""

import re
from dataclasses import dataclass
from pathlib import Path

from striate.errors import InputError

_SIGNATURE_BYTES = 352
_TO_TIFF, _TO_ARRAY = "convert it to TIFF or PNG", "save its samples as a .npy array"
_AS_RECORDING = "code it with 1-D atoms, learn those with --duration, or use `striate events`"
_NO_SIGNATURE = rb"(?!)"


@dataclass(frozen=True)
class Format:
    """A kind of file.

    Attributes:
        name: With its article, for messages.
        suffixes: By which a folder's files are sorted. A file is read by its signature.
        signature: A pattern for its first bytes.
        advice: What to do with a file that we do not read.
    """

    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    advice: str = _TO_TIFF

    def refusal(self) -> str:
        """Why a file of this format is not read, to follow its name."""
        if self.advice == _AS_RECORDING:
            return f"is {self.name}, which striate does not read as an image; {self.advice}"
        return f"is {self.name}, which striate does not read; {self.advice}"


PNG = Format("a PNG image", (".png",), rb"\x89PNG")
JPEG = Format("a JPEG image", (".jpg", ".jpeg", ".jfif", ".jpe"), rb"\xff\xd8\xff")
TIFF = Format("a TIFF image", (".tif", ".tiff", ".btf", ".lsm", ".stk"), rb"II[*+]\0|MM\0[*+]")
BMP = Format("a BMP image", (".bmp",), rb"BM")
WEBP = Format("a WebP image", (".webp",), rb"RIFF....WEBP")
GIF = Format("a GIF image", (".gif",), rb"GIF8")
JPEG_2000 = Format("a JPEG 2000 image", (".jp2", ".j2k"), rb"....jP  |\xff\x4f\xff\x51")
NETPBM = Format("a Netpbm image", (".pgm", ".ppm", ".pbm", ".pnm"), rb"P[1-6]\s")
READABLE = (PNG, JPEG, TIFF, BMP, WEBP, GIF, JPEG_2000, NETPBM)
IMAGE_SUFFIXES = tuple(suffix for kind in READABLE for suffix in kind.suffixes)

CAMERA_RAW = Format(
    "a camera's raw file",
    (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    rb"....ftypcrx|FUJIFILM|IIR[OS]|IIU\0",
    "develop it into a TIFF",
)
FOREIGN = (
    CAMERA_RAW,
    Format("an AVIF image", (".avif",), rb"....ftypavi[fs]"),
    Format("a HEIC image", (".heic", ".heif"), rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)"),
    Format("a JPEG XL image", (".jxl",), rb"\xff\x0a|....JXL "),
    Format("an OpenEXR image", (".exr",), rb"v/1\x01"),
    Format("a Photoshop document", (".psd",), rb"8BPS"),
    Format("a DICOM file", (".dcm", ".dicom"), rb".{128}DICM"),
    Format("a NIfTI volume", (".nii",), rb".{344}n\+1\0"),
    Format("an MRC volume", (".mrc",), rb".{208}MAP "),
    Format("a FITS file", (".fits", ".fit"), rb"SIMPLE  ="),
    Format("a Zeiss CZI file", (".czi",), rb"ZISRAWFILE"),
    Format("a Nikon ND2 file", (".nd2",), rb"\xda\xce\xbe\x0a"),
    Format("a Leica LIF file", (".lif",), rb"p\0\0\0....\*"),
    Format("a video", (".mp4", ".mov", ".avi"), rb"....ftyp|RIFF....AVI ", "save it as a TIFF"),
    Format("an EDF recording", (".edf",), rb"0 {7}", _AS_RECORDING),
    Format("a BDF recording", (".bdf",), rb"\xffBIOSEMI", _AS_RECORDING),
    Format("a FIF recording", (".fif",), rb"\0\0\0d\0\0\0\x1f", _AS_RECORDING),
    Format("a WAV recording", (".wav",), rb"RIFF....WAVE", _AS_RECORDING),
    Format("a FLAC recording", (".flac",), rb"fLaC", _AS_RECORDING),
    Format("a GDF recording", (".gdf",), rb"GDF ", _AS_RECORDING),
    Format("a BrainVision recording", (".vhdr",), rb"Brain ?Vision", _AS_RECORDING),
    Format("a WFDB recording", (".hea",), _NO_SIGNATURE, _AS_RECORDING),
    Format("a MATLAB file", (".mat",), rb"MATLAB", _TO_ARRAY),
    Format("an EEGLAB recording", (".set",), rb"MATLAB", _AS_RECORDING),
    Format("an HDF5 file", (".h5", ".hdf5"), rb"\x89HDF", _TO_ARRAY),
)
_NEVER_DATA = (
    Format("a PDF document", (), rb"%PDF"),
    Format("a ZIP or .npz archive", (), rb"PK\x03\x04", "take the image or the array out of it"),
    Format("a NumPy array under another suffix", (), rb"\x93NUMPY", "end its name in .npy"),
)


def identify(path: Path) -> Format:
    """The format of an image that we read, by its first bytes; else an error that names it."""
    with path.open("rb") as stream:
        start = stream.read(_SIGNATURE_BYTES)
    if not start:
        raise InputError(f"{path} is empty")
    named = foreign_format(path)
    if named is CAMERA_RAW:  # most are TIFF files, in which only a preview is a picture
        raise InputError(f"{path} {named.refusal()}")
    # Some formats share a signature, and then the suffix decides.
    foreign = sorted(FOREIGN, key=lambda kind: kind is not named)
    for kind in (*READABLE, *foreign, *_NEVER_DATA):
        if re.match(kind.signature, start, re.DOTALL):
            if kind in READABLE:
                return kind
            named = kind
            break
    cause = named.refusal() if named else "is damaged, or not an image in a format that is known"
    raise InputError(f"{path} {cause}")


def foreign_format(path: Path) -> Format | None:
    """The format of images or recordings that the suffix of `path` names, if we do not read it."""
    return next((kind for kind in FOREIGN if path.suffix.lower() in kind.suffixes), None)


def is_array_file(path: Path) -> bool:
    """Whether `path` names a NumPy array."""
    return path.suffix.lower() == ".npy"
