"""Every stored format: a fixture of each version must always open, and damage must be named.

Never remake a fixture.
"""

import io
import json
import resource
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from striate import (
    Code,
    Dictionary,
    InputError,
    deblur,
    denoise,
    learn_dictionary,
    lista,
    random_dictionary,
    upscale,
)
from striate.learning.checkpoint import Checkpoint
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import atomic_path
from striate.storage.fingerprint import fingerprint
from striate.storage.records import load_records
from striate.storage.training_state import TrainingState

FIXTURES = Path(__file__).with_name("fixtures")
ESTIMATORS = ["BayesianLista", "Fista", "LinearEstimator", "Lista", "PosteriorLista"]


def use_code(path):
    code = Code.load(path)
    assert np.isfinite([code.psnr, code.restored_psnr, code.gap, code.prune(0.1).objective]).all()
    return code.reconstruct()


def use_training(path):
    network = torch.nn.Linear(2, 1)
    parts = {"network": network, "adam": torch.optim.Adam(network.parameters())}
    assert TrainingState(path, "fixture", parts).resume() == {"steps": 1}
    return network.weight.detach().numpy()


def use_estimator(name):
    return lambda path: getattr(lista, name).load(path).predict(np.arange(4.0)[None])


# Each fixture's entry in expected.npz, and how to get that result from it.
USES = {
    "code-1.npz": ("code", use_code),
    "code-2.npz": ("code", use_code),
    "dictionary-2.npz": ("dictionary", lambda path: Dictionary.load(path).atoms),
    "checkpoint-3.npz": ("checkpoint", lambda path: Checkpoint.load(path).state.atoms),
    "checkpoint-2.npz": ("checkpoint", lambda path: Checkpoint.load(path).state.atoms),
    "restorer-1.npz": ("restorer", lambda path: denoise(np.eye(6), 0.1, model=path).mean),
    "checkpoint-1.npz": ("checkpoint", lambda path: Checkpoint.load(path).state.atoms),
    "training-1.npz": ("training", use_training),
    "training-2.npz": ("training", use_training),
    "dictionary-1.npz": ("dictionary", lambda path: Dictionary.load(path).atoms),
    **{f"estimator-1-{name}.npz": (name, use_estimator(name)) for name in ESTIMATORS},
}


@pytest.mark.parametrize("name", USES)
def test_every_fixture_opens_with_its_old_result(name):
    key, use = USES[name]
    with np.load(FIXTURES / "expected.npz") as expected:
        np.testing.assert_allclose(use(FIXTURES / name), expected[key], atol=1e-5)


def test_a_second_version_restorer_and_a_calibration_open_with_their_old_results():
    model, calibration = FIXTURES / "restorer-2.npz", FIXTURES / "calibration-1.npz"
    restored = denoise(np.eye(6), 0.1, model=model)
    expected = [0.15851, 0.15947, 0.21278, 0.13102, 0.17093, 0.17681]
    np.testing.assert_allclose(restored.mean[0], expected, atol=2e-5)
    corrected = denoise(np.eye(6), 0.1, model=model, calibration=calibration)
    np.testing.assert_allclose(corrected.std, 2 * restored.std)


def test_a_deconvolver_opens_with_its_old_results():
    model = FIXTURES / "deconvolver-1.npz"
    sharp = deblur(np.eye(6), [[1, 2], [0, 1]], 0.1, model=model)
    large = upscale(np.eye(3), 2, 0, model=model)
    expected = [
        [0.3895, 0.4667, -0.0147, 0.0688],
        [0.0568, 0.0554, 0.0593, 0.0296],
        [0.2534, 1.3363, 1.0396, -0.0832],
    ]
    found = [sharp.mean[2, 1:5], sharp.std[2, 1:5], large.mean[2, 1:5]]
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_third_version_code_opens_with_its_whole_problem():
    code = Code.load(FIXTURES / "code-3.npz")
    assert (code.ridge, code.groups.tolist(), code.channel_axis) == (0.01, [0, 0, 1, 1], -1)
    assert (code.huber, code.background, code.operator.step) == (0.2, 2.0, (1, 2))
    assert code.sample_weights[0, 0, 0].tolist() == [1, 2, 3, 4, 5]
    assert code.converged
    figures = code.objective, code.prune(0.1).objective, code.reconstruct().std()
    np.testing.assert_allclose(figures, [1.741929, 1.759444, 0.308024], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "digest"),
    [("code-4.npz", "beeb5ae237684f42"), ("code-4-contrast.npz", "fef04c2562f2b2a2")],
)
def test_a_fourth_version_code_opens_with_every_bit(name, digest):
    code = Code.load(FIXTURES / name)
    maps, misfits = (code.lowpass, code.contrast), (code.misfit, code.restored_misfit)
    content = fingerprint(code.dictionary.atoms, code.index, code.values, *maps, *misfits)
    assert content.startswith(digest)
    assert use_code(FIXTURES / name).shape[:2] == (24, 20)


@pytest.mark.parametrize(
    "changes", [{"channel_axis": 0}, {"signal_shape": [6, 4, 2]}, {"operator": {"step": [1, 1]}}]
)
def test_a_sealed_code_of_an_impossible_problem_never_reaches_a_kernel(tmp_path, changes):
    with open_archive(FIXTURES / "code-3.npz", "code", 3) as (fields, arrays):
        save_archive(tmp_path / "code.npz", "code", 3, fields | changes, arrays)
    with pytest.raises(InputError, match=r"code\.npz.*damaged"):
        Code.load(tmp_path / "code.npz")


def test_a_code_holds_its_whole_dictionary():
    code, bank = Code.load(FIXTURES / "code-1.npz"), Dictionary.load(FIXTURES / "dictionary-1.npz")
    assert code.dictionary.fingerprint == bank.fingerprint
    assert code.converged
    assert bank.orientation_deg.tolist() == [0, 0, 90, 90]


def test_a_first_version_penalty_stays_absolute():
    assert not Dictionary.load(FIXTURES / "dictionary-1.npz").relative_penalty
    assert Dictionary.load(FIXTURES / "dictionary-2.npz").relative_penalty


def test_a_first_version_code_of_signed_integers_keeps_its_units(tmp_path):
    Code.load(FIXTURES / "code-1-int16.npz").save(tmp_path / "again.npz")
    code = Code.load(tmp_path / "again.npz")
    assert (code.divisor, code.scale, code.nonnegative, code.converged) == (32767, None, None, True)
    counts = [0, 0, 1000, 2000, 1000, 0, 0, 0]
    np.testing.assert_allclose(code.reconstruct() * code.divisor, counts, atol=1)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_checkpoint_serves_as_a_start(version, tmp_path):
    path = Path(shutil.copy(FIXTURES / f"checkpoint-{version}.npz", tmp_path))
    stored = Checkpoint.load(path).state.atoms
    start = random_dictionary((len(stored), *stored.shape[3:]))
    image = np.random.default_rng(0).random((30, 30))
    fit = learn_dictionary([image], start, steps=0, checkpoint=path)
    np.testing.assert_allclose(start.to_canonical(fit.dictionary.atoms), stored, atol=1e-6)


def test_the_first_records_open():
    assert load_records(FIXTURES / "records-1", "fixture")["scores"] == [{"psnr": 30.5}]


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, name, content):
    kept = entries(path) | {name: content}
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in kept.items():
            archive.writestr(entry, data)


def first_array(path):
    return next(name for name in entries(path) if name.endswith(".npy"))


def change_header(**changes):
    return lambda path: rewrite(
        path, "header.json", json.dumps(json.loads(entries(path)["header.json"]) | changes)
    )


def claim_a_huge_array(path):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        stream, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    )
    rewrite(path, first_array(path), stream.getvalue())


def change_a_value(path):
    name = first_array(path)
    data = entries(path)[name]
    rewrite(path, name, data[:-1] + bytes([data[-1] ^ 1]))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"striate.")] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (flip_a_byte, "damaged"),
        (change_a_value, "altered"),
        (change_header(penalty=7), "altered"),
        (change_header(version=99), r"newer than \d; upgrade"),
        (change_header(format="striate.other"), "this is a striate other"),
        (claim_a_huge_array, "claims 4,000,000,000,000 bytes"),
        (lambda path: np.savez(path, x=[1]), "no striate header"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, damage, message):
    path = Path(shutil.copy(FIXTURES / name, tmp_path))
    damage(path)
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        USES[name][1](path)


@pytest.mark.parametrize(
    ("shape", "message"), [([10**6, 10**6], "above the limit"), ([75, 70, 1], "damaged")]
)
def test_a_sealed_code_of_an_impossible_shape_never_reaches_a_kernel(tmp_path, shape, message):
    with open_archive(FIXTURES / "code-1.npz", "code", 1) as (fields, arrays):
        save_archive(tmp_path / "code.npz", "code", 1, fields | {"signal_shape": shape}, arrays)
    with pytest.raises(InputError, match=rf"code\.npz.*{message}"):
        Code.load(tmp_path / "code.npz")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"code\.npz.*No such file"):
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


def test_a_full_disk_gets_one_line_and_keeps_the_old_result(tmp_path):
    (tmp_path / "bank.npz").write_text("old")
    finished = subprocess.run(
        [sys.executable, "-B", "-m", "striate", "dictionary", "build", "-o", "bank.npz"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (finished.returncode, finished.stderr) == (
        1,
        "error: cannot write bank.npz: File too large\n",
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
