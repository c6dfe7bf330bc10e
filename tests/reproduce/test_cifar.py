import hashlib
import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from striate import InputError, encode
from striate.reproduce.cifar import dataset, experiment
from striate.reproduce.cifar.codes import Coefficients
from striate.reproduce.cifar.experiment import Experiment, banks_for, reproduce
from striate.reproduce.cifar.protocol import CONDITIONS, PRESETS, Condition, Recipe
from striate.reproduce.cifar.report import draw_report
from striate.reproduce.cifar.scores import interval
from striate.reproduce.cifar.training import Splits, Trainer
from striate.reproduce.cifar.verdicts import PUBLISHED_ACCURACY, coded, paper_claims
from striate.reproduce.cifar.vgg import vgg16
from striate.storage.records import Rows
from striate.storage.training_state import saved_tensors

FIXTURES = Path(__file__).parents[1] / "fixtures"
ONE_STEP = replace(PRESETS["cpu"].recipe, epochs=1, bfloat16=False)
TINY = replace(
    PRESETS["cpu"],
    training=3,
    validation=1,
    test=4,
    tol=0.8,
    width=1,
    seeds=1,
    recipe=ONE_STEP,
    coefficient_recipe=replace(ONE_STEP, flips=False),
)
FILES = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]
RECORD_BYTES = 1 + 3 * 32 * 32


@pytest.fixture
def cifar_folder(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    for name in FILES:
        records = rng.integers(0, 256, (4, RECORD_BYTES), np.uint8)
        records[:, 0] %= 10
        records.tofile(folder / name)
    return folder


def test_the_official_layout_is_read_from_either_folder(cifar_folder):
    raw = np.fromfile(cifar_folder / "data_batch_2.bin", np.uint8)
    for folder in (cifar_folder, cifar_folder.parent):
        images, labels = dataset.load_cifar10(folder)
        assert images.shape == (20, 32, 32, 3)
        assert labels[4] == raw[0]
        assert images[4, 2, 5, 1] == raw[1 + 32 * 32 + 2 * 32 + 5]
    raw[:-1].tofile(cifar_folder / "test_batch.bin")
    with pytest.raises(InputError, match=r"test_batch\.bin is truncated"):
        dataset.load_cifar10(cifar_folder, "test")


def test_it_is_fetched_only_on_request_and_checked(cifar_folder, server, tmp_path, monkeypatch):
    served = server.folder / "cifar.tar.gz"
    with tarfile.open(served, "w:gz") as archive:
        archive.add(cifar_folder, cifar_folder.name)
    monkeypatch.setattr(dataset, "URL", server.url + served.name)
    for download, message in ((False, "--download"), (True, "checksum")):
        with pytest.raises(InputError, match=message):
            dataset.load_cifar10(tmp_path / "new", download=download)
    monkeypatch.setattr(dataset, "CHECKSUM", f"md5:{hashlib.md5(served.read_bytes()).hexdigest()}")
    fetched, _ = dataset.load_cifar10(tmp_path / "new", download=True)
    np.testing.assert_array_equal(fetched, dataset.load_cifar10(tmp_path)[0])


def test_the_full_network_is_the_standard_one():
    with torch.device("meta"):
        network = vgg16(torch.empty(1, 3, 224, 224), 1000)
    assert sum(weights.numel() for weights in network.parameters()) == 138_357_544


def make_trainer(recipe, flips_test_labels=False):
    labels = np.arange(96) % 2
    brightness = 2 * labels[:, None, None, None] - 1
    images = torch.tensor(np.random.default_rng(0).normal(brightness, 1, (96, 1, 32, 32))).float()
    splits = Splits(training=range(64), validation=range(64, 80), test=range(80, 96))
    labels[splits.test] ^= flips_test_labels
    return Trainer(
        partial(vgg16, classes=2, width=2, compact=True),
        lambda items, _device: images[list(items)],
        labels,
        splits,
        recipe,
    )


@pytest.mark.parametrize(
    "recipe",
    [Recipe(epochs=3, rate=0.02, batch=16), replace(PRESETS["cpu"].recipe, batch=16)],
    ids=["SGD", "Muon"],
)
def test_training_learns_resumes_exactly_and_never_looks_at_the_test_labels(
    recipe, tmp_path, monkeypatch
):
    def interrupt(done, _):
        if done == 5:
            raise KeyboardInterrupt

    random_state, unbroken = torch.get_rng_state(), make_trainer(recipe)
    is_correct = unbroken.fit(tmp_path / "unused")
    assert is_correct.mean() > 0.8
    assert torch.equal(torch.get_rng_state(), random_state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("striate.storage.training_state.CHECKPOINT_SECONDS", 0)
        make_trainer(recipe).fit(tmp_path / "state", interrupt)
    steps, resumed = [], make_trainer(recipe, flips_test_labels=True)
    flipped = resumed.fit(tmp_path / "state", lambda done, _: steps.append(done))
    np.testing.assert_array_equal(flipped, ~is_correct)
    assert (steps[0], resumed.log.validation) == (6, unbroken.log.validation)
    assert all(map(torch.equal, resumed.network.parameters(), unbroken.network.parameters()))


def test_the_experiment_fills_the_table_and_says_how_it_differs(cifar_folder, tmp_path):
    rows = reproduce(cifar_folder, tmp_path / "out", TINY, workers=1)["networks"]
    assert [len(row["correct"]) for row in rows] == [4] * 15
    nonzeros = rows.where(input="reconstruction", dictionary="fixed").column("nonzeros")
    assert (np.diff(nonzeros) < 0).all()
    page = draw_report(tmp_path / "out").read_text()
    assert "smaller than the paper" in page
    assert "<td>Epochs</td><td>1</td><td>100</td>" in page


def tiny_experiment(folder, protocol=TINY):
    images = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
    return Experiment(folder, protocol, banks_for({}), images, np.arange(8), workers=1)


def test_stored_coefficients_give_the_inputs_that_their_codes_would(tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "_IMAGES_PER_FILE", 3)
    run = tiny_experiment(tmp_path)
    run.code("fixed")
    next(tmp_path.glob("codes/*/00003.npz")).unlink()  # as if the run had been interrupted
    stored, bank = run.code("fixed").pruned(0.2), run.banks["fixed"]
    np.testing.assert_allclose(np.abs(bank.atoms).max(axis=(1, 2)), 1)
    for item in (4, 7):
        grey = experiment._resized_grey(run.images[item], 32)
        code = encode(grey, bank, tol=TINY.tol, boundary="periodic").prune(0.2)
        np.testing.assert_allclose(stored.maps([0, item], "cpu")[1], code.to_dense(), atol=1e-5)
        expected = code.reconstruct(preprocessed=True)
        np.testing.assert_allclose(stored.reconstructions(bank)[item, 0], expected, atol=1e-4)


def test_stored_coefficients_of_version_1_open():
    maps = Coefficients.load([FIXTURES / "coefficients-1.npz"]).maps([0, 1], "cpu")
    assert maps.flatten().tolist() == [0, 1.5, 0, -2, 0, 0, 3, 0]


def test_a_released_checkpoint_starts_its_own_row_and_no_other(tmp_path):
    """The fixture is 0.1.0's, of a network of width 1 with batch normalisation."""
    released = tmp_path / "checkpoints/reconstruction-0123456789ab.checkpoint"
    released.parent.mkdir()
    released.write_bytes((FIXTURES / "training-1-cifar.npz").read_bytes())
    finished, interrupted, waiting = CONDITIONS[2:5]
    (tmp_path / "records/networks").mkdir(parents=True)
    (tmp_path / "records/networks/reconstruction-heterogeneous-0.0.json").write_text("{}")

    run = tiny_experiment(tmp_path)
    starts = [run.train(row, 0)[0]["start"] for row in (finished, interrupted, waiting)]
    assert starts == [None, released.name, None]
    trainer = run.trainer(interrupted)
    assert trainer.start_from(released)
    saved = saved_tensors(released)["network"]
    filters = [name for name, tensor in saved.items() if tensor.ndim == 4]
    assert len(filters) == 13
    assert all(torch.equal(trainer.network.state_dict()[name], saved[name]) for name in filters)

    wider = tiny_experiment(tmp_path, replace(TINY, width=2))
    assert wider.train(interrupted, 0)[0]["start"] is None
    assert released.exists()


def test_a_checkpoint_resumes_after_an_upgrade_and_starts_another_recipe(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("striate.storage.training_state.CHECKPOINT_SECONDS", 0)
    longer, row = replace(TINY, recipe=replace(ONE_STEP, epochs=2)), Condition("image")
    with pytest.raises(KeyboardInterrupt):
        replace(tiny_experiment(tmp_path, longer), progress=interrupt).train(row, 0)
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert tiny_experiment(tmp_path).train(row, 0)[0]["start"] == checkpoint.name
    assert tiny_experiment(tmp_path).train(row, 1)[0]["start"] is None

    monkeypatch.setattr("striate.storage.fingerprint.__version__", "9.9")
    steps = []
    run = replace(tiny_experiment(tmp_path, longer), progress=lambda done, _: steps.append(done))
    assert run.train(row, 0)[0]["start"] is None
    assert steps == [2]


def test_intervals_cover_the_seeds_and_the_images():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        chance = 0.7 + rng.normal(0, 0.03, (3, 1)) + rng.uniform(-0.2, 0.2, 300)
        found = interval(1.0 * (rng.random(chance.shape) < chance))
        covered.append(found.low < 0.7 < found.high)
    assert 0.92 < np.mean(covered) < 0.995


def verdicts(changes):
    """Of networks that have the paper's accuracies, but for `changes`."""
    ranks = np.arange(10_000) / 100
    networks = Rows(
        condition._asdict() | {"correct": ranks < accuracy + seed / 100}
        for condition, accuracy in (PUBLISHED_ACCURACY | changes).items()
        for seed in range(3)
    )
    return [claim.verdict for claim in paper_claims(networks)]


@pytest.mark.parametrize(
    ("claim", "changes", "verdict"),
    [
        (0, {Condition("image"): 84}, "does not hold"),
        (0, {Condition("image"): 82.63}, "inconclusive"),
        (1, {coded("fixed"): 82}, "does not hold"),
        (2, {coded("fixed-learned"): 60}, "does not hold"),
        (3, {coded("fixed-learned", 0.5): 60}, "does not hold"),
        (4, {coded("fixed-learned", 0.2): 81}, "does not hold"),
        (5, {coded("fixed-learned", 0.5): 75}, "does not hold"),
    ],
)
def test_each_claim_holds_on_the_papers_table_and_fails_on_its_own_figure(claim, changes, verdict):
    expected = ["holds"] * 6
    assert verdicts({}) == expected
    expected[claim] = verdict
    assert verdicts(changes) == expected
