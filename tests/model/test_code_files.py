"""A code's file is small, and gives back every bit."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from striate import Code, HighPass, InputError, encode
from striate.model import map_format
from striate.model.map_format import Smoothing, pack_map, unpack_map
from striate.storage.archive import open_archive, save_archive
from striate.storage.compression import compress, decompress
from striate.storage.fingerprint import fingerprint
from striate.storage.packing import Quantised

NUMBERS = arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes()


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_side=0)))
def test_any_array_is_compressed_without_loss(array):
    back = decompress(*compress({"x": array}))["x"]
    assert (back.dtype.name, back.shape) == (array.dtype.name, array.shape)
    assert back.astype(array.dtype).tobytes() == array.tobytes()


PICTURES = {
    "8 bits": (lambda photo: photo / np.float32(255), True),
    "dim": (lambda photo: (photo // 64) / np.float32(255), True),
    "black and white": (lambda photo: (photo > 100).astype(np.float32), True),
    "double precision": (lambda photo: photo / 255, True),
    "off the 8-bit grid": (lambda photo: np.sqrt(photo / 255), False),
    "flat but for rounding": (lambda photo: 128 / 255 + 1e-14 * photo, False),
    "flat": (lambda photo: np.ones(photo.shape), False),
    "one row": (lambda photo: photo[:1] / 255, False),
}


@pytest.mark.parametrize("weight", [0.3, 5])
@pytest.mark.parametrize("kind", PICTURES)
def test_every_level_of_a_map_comes_back(colour_photo, kind, weight):
    make, is_a_picture = PICTURES[kind]
    signal = np.moveaxis(make(colour_photo[50:250, 100:331]), -1, 0)[:, None]
    stored = Quantised.of(HighPass(weight).split(signal).lowpass)
    field, packed = pack_map("map", stored, Smoothing(weight, 1.0))
    assert ("smoothing" in field) == is_a_picture
    np.testing.assert_array_equal(unpack_map("map", field, packed), stored.levels)


def test_a_map_comes_back_where_the_fft_rounds_otherwise(colour_photo, monkeypatch):
    stored = Quantised.of(HighPass().split(colour_photo[None, None, ..., 1] / 255).lowpass)
    field, packed = pack_map("map", stored, Smoothing(5, 1.0))
    smooth, errors = map_format._smooth, np.random.default_rng(0).choice([-1e-3, 1e-3], (512, 512))
    monkeypatch.setattr(map_format, "_smooth", lambda *arguments: smooth(*arguments) + errors)
    np.testing.assert_array_equal(unpack_map("map", field, packed), stored.levels)


@pytest.mark.parametrize("preprocessing", [None, "highpass", "contrast"])
@pytest.mark.parametrize("masked", [False, True])
def test_every_attribute_comes_back(photo, small_bank, tmp_path, preprocessing, masked):
    mask = np.random.default_rng(0).random(photo.shape) > 0.2 if masked else None
    code = encode(photo, small_bank.replace(preprocessing=preprocessing), mask=mask, tol=0.2)
    for original in (code, code.prune(0.1), code.prune(np.inf)):
        original.save(tmp_path / "code.npz")
        loaded = Code.load(tmp_path / "code.npz")
        for field in dataclasses.fields(Code):
            values = (getattr(each, field.name) for each in (original, loaded))
            assert len(set(map(fingerprint, values))) == 1, field.name


def test_a_file_is_far_smaller_than_the_code_in_memory(colour_photo, tmp_path):
    code = encode(colour_photo[:256, 128:384], "natural-colour", tol=0.1)
    code.save(tmp_path / "code.npz")
    atoms, per_nonzero = code.dictionary.atoms.nbytes, 8 + 3 * 4
    stored = (tmp_path / "code.npz").stat().st_size
    assert stored - atoms < 0.35 * (code.map_bytes + per_nonzero * code.nnz)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"shape": [10**12]}, "claims 4,000,000,000,000 bytes"),
        ({"shape": [10**5]}, "damaged"),
        ({"shape": [1]}, "damaged"),
        ({"dtype": "O"}, "damaged"),
    ],
)
def test_a_sealed_file_that_misstates_an_array_is_refused(
    photo, small_bank, tmp_path, layout, message
):
    encode(photo, small_bank, tol=0.2).save(path := tmp_path / "code.npz")
    with open_archive(path, "code", 4) as (fields, entries):
        fields["arrays"]["values"] |= layout
        save_archive(path, "code", 4, fields, entries)
    with pytest.raises(InputError, match=message):
        Code.load(path)
