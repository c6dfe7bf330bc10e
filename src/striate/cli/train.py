"""`striate train`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from striate.cli import options
from striate.cli.console import Skipped, progress_bar, report
from striate.errors import InputError
from striate.runtime.defaults import TRAINING_BATCH, TRAINING_STEPS


def train(
    inputs: options.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The network's file, .npz.")],
    colour: Annotated[
        bool, typer.Option("--colour", help="Start a network for colour images.")
    ] = False,
    blur: Annotated[
        bool, typer.Option("--blur", help="Train for deblur and upscale instead.")
    ] = False,
    dictionary: Annotated[
        str | None,
        typer.Option("--dictionary", "-d", help="Start from these atoms. [default: log-Gabor]"),
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="Go on from a network: grey, colour or a file.")
    ] = None,
    steps: Annotated[int, typer.Option(help="More gives a better network.")] = TRAINING_STEPS,
    batch: Annotated[int, typer.Option(help="Crops per step.")] = TRAINING_BATCH,
    seed: options.Seed = 0,
    device: options.Device = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Train a network for denoise and inpaint on clean images.

    A stopped run resumes from OUTPUT.checkpoint.
    """
    from striate import restoration

    if sum(map(bool, (colour, dictionary, start))) > 1:
        raise InputError(
            "give at most one of --colour, --dictionary and --start; "
            "the last two have their own colours"
        )
    files = [file.path for file in options.find_inputs(inputs).files]
    checkpoint = options.checkpoint_for(output, start, dictionary, *files)
    network: restoration.ConvLista | restoration.Deconvolver
    if start:
        network = (restoration.Deconvolver if blur else restoration.ConvLista).load(start)
    elif blur and not dictionary:  # around a coder that can already denoise
        network = restoration.Deconvolver("colour" if colour else "grey", seed=seed)
    else:
        coder = restoration.ConvLista(dictionary or restoration.default_start(colour), seed=seed)
        network = restoration.Deconvolver(coder, seed=seed) if blur else coder
    options.limit_torch(workers)
    began, skipped = time.perf_counter(), Skipped()
    with progress_bar("Training") as update:
        restoration.train(
            files,
            network,
            steps=steps,
            batch=batch,
            seed=seed,
            device=device,
            checkpoint=checkpoint,
            progress=update,
            on_bad_signal=skipped.add,
        ).save(output)
    checkpoint.unlink(missing_ok=True)
    seconds = time.perf_counter() - began
    summary = f"{output}: {steps:,} steps on {len(files) - len(skipped)} files in {seconds:.0f} s"
    report(summary, {"output": str(output), "seconds": seconds, "skipped": skipped}, as_json)
    if skipped:
        raise typer.Exit(1)
