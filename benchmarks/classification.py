"""Estimate the cost of the CIFAR-10 `paper` preset from a few measured steps.

python benchmarks/classification.py DATA [DEVICE]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from measure import timed

from striate.reproduce.cifar.dataset import load_cifar10
from striate.reproduce.cifar.experiment import Experiment, banks_for
from striate.reproduce.cifar.protocol import CONDITIONS, DICTIONARIES, PRESETS, Condition

PAPER = PRESETS["paper"]
IMAGES = 16
STEPS = 2


def report_coding(experiment):
    seconds = sum(timed(experiment.code, name)[0] for name in DICTIONARIES) / IMAGES
    size = sum(path.stat().st_size for path in experiment.folder.rglob("*.npz")) / IMAGES
    total = PAPER.training + PAPER.validation + PAPER.test
    hours, gigabytes = seconds * total / 3600, size * total / 1e9
    print(f"coding: {seconds:.2f} s per image, {hours:.0f} h and {gigabytes:.0f} GB")


def report_training(experiment, kind, networks):
    trainer = experiment.trainer(Condition(kind, "heterogeneous-learned"))
    trainer.step()
    before = replace(trainer.log)
    for _ in range(STEPS):
        trainer.step()
    elapsed = trainer.log.step_seconds - before.step_seconds
    loading = (trainer.log.loading_seconds - before.loading_seconds) / elapsed
    seconds = elapsed / STEPS / IMAGES
    hours = seconds * PAPER.training * PAPER.epochs / 3600
    print(
        f"{kind}: {seconds:.3f} s per image, {loading:.1%} of it loading; "
        f"{hours:.0f} h each, {networks} networks"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("device", nargs="?")
    arguments = parser.parse_args()
    images, labels = load_cifar10(arguments.data)
    protocol = replace(PAPER, training=IMAGES, validation=0)
    with tempfile.TemporaryDirectory() as scratch:
        experiment = Experiment(
            Path(scratch),
            protocol,
            banks_for({}),
            images[:IMAGES],
            labels[:IMAGES],
            arguments.device,
        )
        report_coding(experiment)
        report_training(experiment, "reconstruction", networks=len(CONDITIONS) - 1)
        report_training(experiment, "coefficients", networks=1)


if __name__ == "__main__":
    main()
