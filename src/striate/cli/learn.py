"""`striate learn`."""

import math
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.cli import options, problem
from striate.cli.console import Skipped, progress_bar, report, say
from striate.errors import InputError
from striate.runtime.defaults import LEARNING_BATCH, WAVEFORM_RESTARTS

if TYPE_CHECKING:
    from striate.model.dictionary import Dictionary
    from striate.recordings.recording import Recording


def learn(
    inputs: Annotated[
        list[Path], typer.Argument(help="Images, stacks, recordings, .npy arrays, or folders.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The dictionary's file, .npz.")],
    start: Annotated[
        str | None, typer.Option(help="A preset or a file to start from. [default: log-Gabor]")
    ] = None,
    random: Annotated[
        str | None,
        typer.Option(
            metavar="SHAPE", help="Start from random atoms, such as 64x8x8, and a high-pass."
        ),
    ] = None,
    channels: Annotated[
        int | None, typer.Option(help="Give random atoms a last axis of channels; 3 for colour.")
    ] = None,
    atoms: Annotated[
        int | None, typer.Option(help="Start this many atoms from pieces of the inputs.")
    ] = None,
    duration: Annotated[float | None, typer.Option(help="Of such atoms, in seconds.")] = None,
    size: Annotated[
        str | None, typer.Option(help="Of such atoms, in samples, such as 64 or 12x12.")
    ] = None,
    rate: options.Rate = None,
    pick: options.Pick = None,
    rank1: Annotated[
        bool, typer.Option("--rank1", help="Make each atom one waveform, weighted by channel.")
    ] = False,
    zero_mean: Annotated[
        bool, typer.Option("--zero-mean", help="Give each channel of each atom a mean of zero.")
    ] = False,
    support: Annotated[
        str | None,
        typer.Option(help="Counts and sizes, such as 16x8x8,48x16x16, or a .npy file of masks."),
    ] = None,
    restarts: Annotated[
        int | None,
        typer.Option(help="Further starts to try, from pieces. [default: 3 for new 1-D atoms]"),
    ] = None,
    keep_artefacts: Annotated[
        bool, typer.Option("--keep-artefacts", help="Set no loud stretch of a recording aside.")
    ] = False,
    penalty: options.Penalty = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="Take --penalty as a share of each input's scale.")
    ] = False,
    scale: options.Scale = None,
    preprocessing: options.Preprocessing = None,
    steps: Annotated[
        int | None,
        typer.Option(help="More gives better atoms. [default: 140; 100 for 1-D --atoms]"),
    ] = None,
    batch: Annotated[
        int, typer.Option(help="Crops a step; at most this many workers are busy.")
    ] = LEARNING_BATCH,
    seed: options.Seed = 0,
    boundary: options.Edges = options.Boundary.zero,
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
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Learn a dictionary. A stopped run resumes from OUTPUT.checkpoint."""
    from striate.coding.sources import RECORDINGS
    from striate.images.files import read_values
    from striate.learning.learn import learn_dictionary
    from striate.learning.sources import sought_for
    from striate.learning.starts import default_start

    starts_given = sum(choice is not None for choice in (start, random, atoms))
    if starts_given > 1 or (channels and not random):
        raise InputError("give either --start, --atoms, or --random with or without --channels")
    dictionary = None
    if random:
        dictionary = _random_start(random, channels, preprocessing, seed)
        if restarts is None and len(dictionary.atom_shape) == 1:
            restarts = WAVEFORM_RESTARTS
    elif atoms is None:
        dictionary = options.load_dictionary(start or default_start(), preprocessing)
    if dictionary and penalty is not None:
        dictionary = dictionary.replace(penalty=penalty, relative_penalty=relative)
    elif relative and atoms:
        raise InputError("--relative needs --start or --random; --atoms finds a relative penalty")
    sides = None if size is None else _sides(size, "--size", "12x12")
    are_recordings = any(value is not None for value in (duration, rate, pick))
    sought = RECORDINGS if are_recordings else sought_for(dictionary, sides, duration)
    files = [file.path for file in options.find_inputs(inputs, sought=sought).files]
    checkpoint = options.checkpoint_for(output, start, *files)
    began, skipped = time.perf_counter(), Skipped()
    with progress_bar("Learning") as update, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fit = learn_dictionary(
            _open_recordings(files, rate, pick, skipped) if are_recordings else files,
            dictionary,
            atoms=atoms,
            duration=duration,
            size=sides,
            rank1=rank1,
            zero_mean=zero_mean,
            support=None if support is None else _support(support),
            restarts=restarts,
            keep_artefacts=keep_artefacts,
            preprocessing=preprocessing and preprocessing.value,
            penalty=None if dictionary else penalty,
            scale=scale,
            steps=steps,
            batch=batch,
            seed=seed,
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
            checkpoint=checkpoint,
            device=device,
            workers=workers,
            client=scheduler,
            progress=update,
            on_bad_signal=skipped.add,
        )
    fit.dictionary.save(output)
    checkpoint.unlink(missing_ok=True)
    seconds, first, last = time.perf_counter() - began, fit.history[0], fit.history[-1]
    change = "too little data to hold any out"
    if not math.isnan(first.held_out_objective):
        change = (
            f"held-out objective {first.held_out_objective:.4g} before, "
            f"{last.held_out_objective:.4g} after"
        )
    used = len(files) - len(skipped)
    atoms = len(fit.dictionary)
    summary = (
        f"{output}: {atoms} atom{'s' * (atoms > 1)} from {used} file{'s' * (used > 1)} "
        f"in {seconds:.1f} s; {change}"
    )
    if fit.artefacts:
        summary += f"; artefacts set aside: {len(fit.artefacts)}"
    doubts = [str(warning.message) for warning in caught]
    for doubt in doubts:
        say(f"warning: {doubt}")
    history = [row._asdict() for row in fit.history]
    report(
        summary,
        {
            "output": str(output),
            "seconds": seconds,
            "history": history,
            "artefacts": [artefact._asdict() for artefact in fit.artefacts],
            "skipped": skipped,
            "warnings": doubts,
        },
        as_json,
    )
    if skipped:
        raise typer.Exit(1)


def _random_start(
    shape: str, channels: int | None, preprocessing: options.Preprocess | None, seed: int
) -> "Dictionary":
    from striate.learning.starts import random_dictionary

    sides = _sides(shape, "--random", "64x8x8, for the count and the size of the atoms")
    return random_dictionary(
        (*sides, *([channels] if channels else [])),
        seed=seed,
        channel_axis=channels and -1,
        preprocessing=(preprocessing or options.Preprocess.highpass).value,
    )


def _support(text: str) -> Any:
    """The masks in a file, or each atom's size from groups such as `16x8x8,48x16x16`."""
    from striate.images.files import read_array
    from striate.images.formats import is_array_file

    if is_array_file(Path(text)):
        return read_array(Path(text))
    groups = [_sides(group, "--support", "16x8x8,48x16x16") for group in text.split(",")]
    return [size for count, *size in groups for _ in range(count)]


def _sides(text: str, option: str, example: str) -> list[int]:
    if not all(side.strip().isdecimal() for side in text.split("x")):
        raise InputError(f"{option} takes whole numbers, such as {example}; got {text!r}")
    return list(map(int, text.split("x")))


def _open_recordings(
    files: list[Path], rate: float | None, pick: str | None, skipped: Skipped
) -> Iterator["Recording"]:
    for file in files:
        try:
            yield options.open_recording(file, rate, pick)
        except InputError as error:
            if len(files) == 1:
                raise
            skipped.add(error)
