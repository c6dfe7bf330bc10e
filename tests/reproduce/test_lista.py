import csv
import gzip
import struct

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from striate.cli.reproduce import app
from striate.errors import InputError
from striate.reproduce.lista import experiment, protocol
from striate.reproduce.lista.methods import METHODS, POSTERIOR
from striate.reproduce.lista.propagation import single_steps
from striate.reproduce.lista.verdicts import paired_claim
from striate.storage.records import Rows, load_records

TINY = protocol.Protocol(
    seeds=(0,),
    published_seeds=(0,),
    few_seeds=(0,),
    depths=(4,),
    observation_counts=(50,),
    published_epochs=1,
    sweep_epochs=1,
    digit_epochs=1,
    digit_steps=1,
    large_steps=1,
    active_seeds=(0,),
    active_pool=3,
    active_queries=1,
    monte_carlo_draws=500,
    training_pairs=12,
    training_digits=6,
    test_pairs=4,
    active_start=6,
)


def invoke(*arguments):
    root = typer.Typer()
    root.add_typer(app, name="reproduce")
    return CliRunner().invoke(
        root, ["reproduce", "lista", *map(str, arguments)], catch_exceptions=False
    )


def write_digits(folder):
    rng = np.random.default_rng(0)
    for prefix in ("train", "t10k"):
        images = (rng.integers(256, size=(20, 28, 28)) * (rng.random((20, 28, 28)) < 0.02)).astype(
            np.uint8
        )
        for name, array in (
            ("images-idx3", images),
            ("labels-idx1", np.arange(20, dtype=np.uint8) % 10),
        ):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )


def test_the_command_runs_every_experiment_and_reports_its_records(tmp_path, monkeypatch):
    write_digits(tmp_path)
    monkeypatch.setattr(protocol, "QUICK", TINY)
    build = experiment.build

    def build_one_layer(trial, design, **training):
        return build(trial._replace(depth=1), design, **training)

    monkeypatch.setattr(experiment, "build", build_one_layer)
    output = tmp_path / "out"
    assert str(output / "report.html") in invoke("--data", tmp_path, "-o", output, "--quick").output

    records = load_records(output, "lista")
    assert (
        set(records["mnist"].distinct("method"))
        == set(records["synthetic"].distinct("method"))
        == set(METHODS)
    )
    assert len(list((output / "figures").glob("*.pdf"))) == 6
    with (output / "tables/relative-error.csv").open(encoding="utf-8") as file:
        row = next(row for row in csv.DictReader(file) if row["Method"] == POSTERIOR)
    error = records["mnist"].where(method=POSTERIOR, k=250).mean("relative_error")
    assert row["MNIST, K = 250"].startswith(f"{error:.3f}")


def test_missing_data_and_missing_records_are_explained(tmp_path):
    with pytest.raises(InputError, match="--data"):
        invoke("-o", tmp_path)
    with pytest.raises(InputError, match="--download"):
        invoke("--data", tmp_path, "-o", tmp_path)
    with pytest.raises(InputError, match="no finished run"):
        invoke("--redraw", "-o", tmp_path)


def test_other_digits_invalidate_only_the_stages_that_read_them():
    one, other = (
        experiment.stages(TINY, experiment.Digits(*np.full((3, 2, 784), value))) for value in (0, 1)
    )
    assert {a.table for a, b in zip(one, other, strict=True) if a.settings != b.settings} == {
        "mnist",
        "active",
    }


def test_every_step_agrees_with_monte_carlo():
    steps = Rows(single_steps(20_000))
    assert steps.column("spike") == pytest.approx(steps.column("sampled_spike"), abs=0.015)
    assert steps.column("mean") == pytest.approx(steps.column("sampled_mean"), abs=0.003)
    assert steps.column("variance") == pytest.approx(steps.column("sampled_variance"), rel=0.05)


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([1, 1.1, 0.9], "holds"),
        ([-1, -1.1, -0.9], "does not hold"),
        ([1, 3, -1], "inconclusive"),
        ([5], "inconclusive"),
    ],
)
def test_a_verdict_follows_the_interval_over_seeds(gains, verdict):
    assert paired_claim("", np.array(gains)).verdict == verdict
