"""`striate encode`."""

import math
import time
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from striate.cli import options, problem
from striate.cli.console import progress_bar
from striate.cli.folders import report_folder
from striate.errors import InputError
from striate.runtime.defaults import MAX_ITER, TOL

if TYPE_CHECKING:
    from striate.coding.files import Outcome


class Solver(StrEnum):
    """The choices of `--solver`."""

    auto = "auto"
    working_set = "working-set"
    admm = "admm"


Inputs = Annotated[
    list[Path], typer.Argument(help="Images, stacks, recordings, .npy arrays, or folders of them.")
]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="Folder for the codes and summary.csv.")
]
Atoms = Annotated[
    str | None,
    typer.Option(
        "--dictionary", "-d", help="A preset or a file. [default: natural or natural-colour]"
    ),
]
Mask = Annotated[
    Path | None, typer.Option(help="An image that is white where the input is known, or .npy.")
]
Maps = Annotated[
    bool,
    typer.Option(help="Store the low-pass, contrast and background maps, which decoding needs."),
]
MaxIter = Annotated[int, typer.Option(help="The budget of iterations for each picture.")]


def encode(
    inputs: Inputs,
    output: Output,
    dictionary: Atoms = None,
    penalty: options.Penalty = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    rate: options.Rate = None,
    pick: options.Pick = None,
    preprocessing: options.Preprocessing = None,
    tol: options.Tol = TOL,
    boundary: options.Edges = options.Boundary.zero,
    mask: Mask = None,
    nonnegative: options.Nonnegative = False,
    target_error: problem.TargetError = None,
    target_nonzeros: problem.TargetNonzeros = None,
    ridge: problem.Ridge = 0.0,
    groups: problem.Groups = None,
    channel_axis: problem.ChannelAxis = None,
    sample_weights: problem.SampleWeights = None,
    huber: problem.Huber = None,
    psf: problem.Psf = None,
    step: problem.Step = 1,
    cropped: problem.Cropped = True,
    background: problem.Background = None,
    maps: Maps = True,
    solver: Solver = Solver.auto,
    max_iter: MaxIter = MAX_ITER,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Write one sparse code for each input. A stopped run resumes."""
    from striate.coding.files import encode_files
    from striate.coding.sources import sought_by
    from striate.images.files import read_mask, read_values

    if preprocessing and not dictionary:
        raise InputError(
            "--preprocessing needs --dictionary, since the default ones were learned for their own"
        )
    start = time.perf_counter()
    atoms = options.load_dictionary(dictionary, preprocessing) if dictionary else None
    listing = options.find_inputs(inputs, output, sought_by(atoms))
    with progress_bar("Coding") as update:
        outcomes = encode_files(
            listing,
            output,
            atoms,
            mask=read_mask(mask) if mask else None,
            scale=scale,
            axes=axes,
            rate=rate,
            channels=options.channel_names(pick),
            keep_maps=maps,
            workers=workers,
            client=scheduler,
            progress=update,
            penalty=penalty,
            tol=tol,
            boundary=boundary.value,
            nonnegative=nonnegative,
            target_error=target_error,
            target_nonzeros=target_nonzeros,
            ridge=ridge,
            **problem.grouping(groups, channel_axis),
            sample_weights=read_values(sample_weights) if sample_weights else None,
            huber=huber,
            operator=problem.read_blur(psf, step, cropped and boundary is options.Boundary.zero),
            background=background,
            solver=solver.value,
            max_iter=max_iter,
            device=device,
        )
    coded = [outcome for outcome in outcomes if outcome.code]
    place = output / coded[0].code if len(coded) == len(outcomes) == 1 else output
    figures = f"{_describe(coded, maps)} in {place}" if coded else ""
    report_folder(outcomes, listing, output, time.perf_counter() - start, figures, as_json)


def _describe(coded: "list[Outcome]", has_maps: bool) -> str:
    """The figures of a run's codes, in one phrase."""

    def column(name: str) -> list[float]:
        return [getattr(outcome, name) for outcome in coded]

    def decibels(name: str) -> float:
        finite = [value for value in column(name) if math.isfinite(value)]  # a blank has none
        return fmean(finite or column(name))

    least, most = min(column("scale")), max(column("scale"))
    parts = [f"PSNR {decibels('psnr'):.1f} dB"]
    if has_maps:
        parts.append(f"{decibels('restored_psnr'):.1f} dB restored")
    parts.append(f"{fmean(column('sparseness')):.2%} zeros")
    if empty := column("nnz").count(0):
        parts.append(f"{empty} empty")
    parts.append(f"gap {max(column('gap')):.2g}")
    parts.append(f"scale {least:.5g}" + (f" to {most:.5g}" if most > least else ""))
    parts.append(f"{sum(column('code_bytes')) / 1e6:.2f} MB")
    return ", ".join(parts)
