"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from striate.cli.console import say
from striate.errors import InputError, require_extra

if TYPE_CHECKING:
    from striate.images.folders import Listing, Sought
    from striate.model.dictionary import Dictionary
    from striate.recordings.recording import Recording


class Boundary(StrEnum):
    """The choices of `--boundary`."""

    zero = "zero"
    periodic = "periodic"


class Preprocess(StrEnum):
    """The choices of `--preprocessing`."""

    highpass = "highpass"
    contrast = "contrast"
    none = "none"


Inputs = Annotated[
    list[Path], typer.Argument(help="Images, stacks, .npy arrays, or folders of them.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Penalty = Annotated[
    float | None, typer.Option(help="Larger gives sparser codes. [default: the dictionary's]")
]
Preprocessing = Annotated[Preprocess | None, typer.Option(help="In place of the dictionary's own.")]
Tol = Annotated[float, typer.Option(help="The bound on the relative duality gap.")]
Edges = Annotated[
    Boundary, typer.Option(help="Whether atoms are cut off at the edges or wrap around.")
]
Nonnegative = Annotated[bool, typer.Option("--nonnegative", help="Allow no negative coefficient.")]
Workers = Annotated[int | None, typer.Option(help="The cores to use. [default: all]")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Device = Annotated[str | None, typer.Option(help="Run on this torch device, such as cuda.")]
Results = Annotated[
    Path, typer.Option("--output", "-o", help="Folder for the results. An interrupted run resumes.")
]
Redraw = Annotated[
    bool, typer.Option("--redraw", help="Only redraw the report of the finished run in the folder.")
]
Scale = Annotated[
    float | None,
    typer.Option(
        help="The value of white, such as 4095, or a recording's spread. [default: found]"
    ),
]
Axes = Annotated[
    str | None, typer.Option(help="Letters such as ZCYX or YXC, in place of the file's own.")
]
Rate = Annotated[
    float | None, typer.Option(help="Samples a second, for a recording that does not say.")
]
Pick = Annotated[
    str | None, typer.Option(metavar="NAMES", help="A recording's channels, such as Fz,Cz.")
]
Prune = Annotated[
    float,
    typer.Option(help="First drop coefficients below this magnitude; 8 and 16 bits span 0 to 1."),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]


def load_dictionary(source: "str | Dictionary", preprocessing: Preprocess | None) -> "Dictionary":
    """The preset or the file `source`, with any `preprocessing` in place of its own."""
    from striate.model.dictionary import as_dictionary

    dictionary = as_dictionary(source)
    if preprocessing is None:
        return dictionary
    return dictionary.replace(preprocessing=preprocessing.value)


def find_inputs(
    inputs: list[Path], output: Path | None = None, sought: "Sought | None" = None
) -> "Listing":
    """Search the `inputs`, but not the folder `output`, and say which files are skipped."""
    from striate.images.folders import IMAGES, list_inputs

    listing = list_inputs(inputs, output, sought or IMAGES)
    if listing.skipped:
        say(f"warning: {listing.describe_skipped()}")
    return listing


def channel_names(pick: str | None) -> list[str] | None:
    """The names in the value of `--pick`."""
    return None if pick is None else [name.strip() for name in pick.split(",")]


def open_recording(
    file: Path, rate: float | None, pick: str | None, decimal: str | None = None
) -> "Recording":
    """Open a recording, and say which of the file's channels are left out."""
    from striate.recordings.read import read_recording

    recording = read_recording(file, rate=rate, channels=channel_names(pick), decimal=decimal)
    if recording.left_out:
        say(f"{file}: left out {', '.join(recording.left_out)}")
    return recording


def limit_torch(workers: int | None) -> None:
    """Keep torch to `workers` threads, or else to the cores that this process may use."""
    require_extra("torch", "torch", "this command")
    import torch

    from striate.runtime.threads import count_cores
    from striate.validation import whole_number

    if workers is None:
        workers = min(count_cores(None), torch.get_num_threads())
    torch.set_num_threads(whole_number(workers, "--workers"))


def check_archive(output: Path) -> None:
    """Refuse an `output` that is not the name of an `.npz` file."""
    if output.suffix.lower() != ".npz" or output.is_dir():
        raise InputError(f"cannot write {output}: give the name of a file that ends in .npz")


def checkpoint_for(output: Path, *inputs: Path | str | None) -> Path:
    """Where a long run keeps its state. The output is checked now, not at the run's end."""
    protect_inputs(output, *inputs)
    check_archive(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    return output.with_name(f"{output.name}.checkpoint")


def protect_inputs(output: Path, *inputs: Path | str | None) -> None:
    """Refuse an `output` that is one of the `inputs`."""
    for source in inputs:
        if source and output.exists() and Path(source).exists() and output.samefile(source):
            raise InputError(
                f"{output} is also an input, which is never overwritten; choose another output"
            )
