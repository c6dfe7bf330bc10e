import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from reference import Case, synthesise

from striate import Code, Dictionary, InputError, encode
from striate.storage import atomic_path

FIXTURES = Path(__file__).with_name("fixtures")
FIGURES = ("nnz", "sparseness", "objective", "gap", "converged", "psnr", "restored_psnr", "map_bytes")


def psnr(source, estimate):
    return 20 * np.log10(source.max()) - 10 * np.log10(np.mean((source - estimate) ** 2))


@pytest.fixture(scope="module")
def code(photo, small_bank):
    return encode(photo, small_bank)


@pytest.mark.parametrize("preprocessing", [None, "highpass", "contrast"])
@pytest.mark.parametrize("masked", [False, True])
def test_figures_match_their_definitions_after_saving_and_pruning(photo, small_bank, tmp_path, preprocessing, masked):
    image, bank, weights = photo[:40, :45] / 255, small_bank.replace(preprocessing=preprocessing), np.linspace(1, 2, 16)
    known = np.random.default_rng(0).random(image.shape) > 0.2 * masked
    detail = (
        bank.preprocessing.split(image[None], known[None] if masked else None).detail[0] if preprocessing else image
    )
    whole = encode(image, bank, mask=known, weights=weights, tol=0.05)
    whole.save(tmp_path / "code.npz")
    cut = np.median(np.abs(whole.values))
    pruned = Code.load(tmp_path / "code.npz").prune(cut / 2).prune(cut)
    np.testing.assert_array_equal(pruned.to_dense(), whole.to_dense() * (np.abs(whole.to_dense()) >= cut))
    for code in (whole, pruned):
        maps = code.to_dense()
        coded = synthesise(bank.atoms, maps)
        objective = 0.5 * ((detail - coded)[known] ** 2).sum() + 0.02 * np.abs(maps).sum(axis=(1, 2)) @ weights
        assert code.objective == pytest.approx(objective)
        assert code.psnr == pytest.approx(psnr(detail[known], coded[known]))
        assert code.restored_psnr == pytest.approx(psnr(image[known], code.reconstruct()[known]))
        assert code.sparseness == pytest.approx((maps == 0).mean())
    assert pruned.gap > whole.gap


@pytest.mark.parametrize("preset", Dictionary.presets())
def test_every_preset_gives_a_photograph_back(colour_photo, photo, preset):
    image = colour_photo[80:130, 190:250] if preset == "natural-colour" else photo
    assert psnr(image / 255, encode(image, preset, tol=0.1).reconstruct()) > 32


def test_a_file_holds_the_whole_code(code, tmp_path):
    colour = Case.random((6, 7, 5), (2, 3, 2), channels=2, mask=np.arange(210).reshape(6, 7, 5) % 3 > 0).encode()
    for original in (code, colour, code.prune(np.inf)):
        original.save(tmp_path / "code.npz")
        loaded = Code.load(tmp_path / "code.npz")
        assert [getattr(loaded, name) for name in FIGURES] == [getattr(original, name) for name in FIGURES]
        np.testing.assert_array_equal(loaded.reconstruct(), original.reconstruct())


def test_the_maps_can_be_left_out(code, photo, tmp_path):
    code.without_maps().save(tmp_path / "features.npz")
    features = Code.load(tmp_path / "features.npz")
    assert (code.map_bytes, features.map_bytes) == (2 * photo.size, 0)
    np.testing.assert_array_equal(features.reconstruct(preprocessed=True), code.reconstruct(preprocessed=True))
    with pytest.raises(InputError, match="without its maps"):
        features.reconstruct()


def test_files_of_the_first_format_open():
    code, bank = Code.load(FIXTURES / "code-1.npz"), Dictionary.load(FIXTURES / "dictionary-1.npz")
    np.testing.assert_allclose(code.reconstruct(), np.load(FIXTURES / "code-1-decoded.npy"), atol=1e-5)
    assert code.dictionary.fingerprint == bank.fingerprint
    assert code.converged
    assert bank.orientation_deg.tolist() == [0, 0, 90, 90]


def rewrite(source, name, change):
    with zipfile.ZipFile(io.BytesIO(source.read_bytes())) as old, zipfile.ZipFile(source, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))


def header(**changes):
    return lambda path: rewrite(path, "header.json", lambda text: json.dumps(json.loads(text) | changes))


def claim_a_huge_array(path):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    rewrite(path, "values.npy", lambda _: stream.getvalue())


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (flip_a_byte, "damaged"),
        (header(version=2), "newer than 1; upgrade"),
        (header(signal_shape=[10**6, 10**6]), "above the limit"),
        (header(signal_shape=[75, 70, 1]), "damaged"),
        (claim_a_huge_array, "claims 4,000,000,000,000 bytes"),
        (lambda path: Dictionary([[1.0]]).save(path), "this is a striate dictionary"),
        (lambda path: np.savez(path, x=[1]), "no striate header"),
        (Path.unlink, "No such file"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(code, tmp_path, damage, message):
    code.save(tmp_path / "code.npz")
    damage(tmp_path / "code.npz")
    with pytest.raises(InputError, match=rf"code\.npz.*{message}"):
        Code.load(tmp_path / "code.npz")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with atomic_path(tmp_path / "result") as partial:
            partial.write_text("ne")
            raise KeyboardInterrupt

    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
