"""`striate dictionary`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.cli import options
from striate.cli.console import report
from striate.errors import InputError

if TYPE_CHECKING:
    from striate.model.dictionary import Dictionary

app = typer.Typer(help="Build, import, draw and list dictionaries.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", help="The dictionary's file, .npz.")]
Preprocessing = Annotated[options.Preprocess, typer.Option(help="What coding with it does first.")]
Penalty = Annotated[
    float | None,
    typer.Option(
        help="What coding with it uses; absolute. [default: relative to the data's scale]"
    ),
]
Relative = Annotated[
    bool, typer.Option("--relative", help="Take --penalty as a share of the data's scale.")
]


class Grid(StrEnum):
    fine = "fine"
    atom = "atom"


@app.command()
def build(
    output: Output,
    orientations: Annotated[int, typer.Option(help="How many, spread evenly.")] = 12,
    bandwidths: Annotated[
        str, typer.Option(help="Half-widths in degrees, with commas between.")
    ] = "3,12,30",
    frequencies: Annotated[
        str, typer.Option(help="In cycles a pixel, with commas between.")
    ] = "0.4",
    size: Annotated[int, typer.Option(help="The side of an atom.")] = 12,
    grid: Annotated[
        Grid, typer.Option(help="Where the envelope is sampled; the paper uses the atom's.")
    ] = Grid.fine,
    preprocessing: Preprocessing = options.Preprocess.highpass,
    penalty: Penalty = None,
    relative: Relative = False,
    as_json: options.Json = False,
) -> None:
    """Build a log-Gabor dictionary, in two phases."""
    from striate.model.gabor import log_gabor

    dictionary = log_gabor(
        orientations,
        parse_numbers(bandwidths, "--bandwidths"),
        size,
        frequencies=parse_numbers(frequencies, "--frequencies"),
        grid=grid.value,
        preprocessing=preprocessing.value,
    )
    _save(_with_penalty(dictionary, penalty, relative), output, as_json)


@app.command("import")
def import_sporco(
    source: Annotated[
        Path, typer.Argument(help="An .npy or .npz array in SPORCO's layout, atoms last.")
    ],
    output: Output,
    key: Annotated[
        str | None,
        typer.Option(help="The array to take from an .npz. [default: D, or the only one]"),
    ] = None,
    spatial_dims: Annotated[int | None, typer.Option(help="SPORCO's dimN. [default: 2]")] = None,
    preprocessing: Preprocessing = options.Preprocess.highpass,
    penalty: Penalty = None,
    relative: Relative = False,
    as_json: options.Json = False,
) -> None:
    """Import a dictionary from SPORCO."""
    from striate.model.dictionary import Dictionary
    from striate.storage.numpy_files import read_numpy_array

    options.protect_inputs(output, source)
    dictionary = Dictionary.from_sporco(
        read_numpy_array(source, key), spatial_dims=spatial_dims, preprocessing=preprocessing.value
    )
    _save(_with_penalty(dictionary, penalty, relative), output, as_json)


@app.command()
def draw(
    dictionary: Annotated[str, typer.Argument(help="A preset or a file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The picture: .png, .jpg, .pdf or .svg.")
    ],
    as_json: options.Json = False,
) -> None:
    """Draw a dictionary's atoms."""
    from striate.plotting.canvas import new_figure
    from striate.plotting.dictionaries import plot_dictionary
    from striate.plotting.saving import save_figure

    options.protect_inputs(output, dictionary)
    figure = new_figure(7, 7)
    plot_dictionary(dictionary, ax=figure.subplots())
    save_figure(figure, output)
    report(str(output), {"output": str(output)}, as_json)


@app.command("list")
def list_presets(as_json: options.Json = False) -> None:
    """List the presets."""
    from striate.model.dictionary import Dictionary

    presets = {name: Dictionary.load(name) for name in Dictionary.presets()}
    lines = "\n".join(f"{name:24}{preset}" for name, preset in presets.items())
    report(lines, {name: _facts(preset) for name, preset in presets.items()}, as_json)


def parse_numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between, got {text!r}") from None


def _with_penalty(dictionary: "Dictionary", penalty: float | None, relative: bool) -> "Dictionary":
    if penalty is None:
        return dictionary.with_default_penalty()
    return dictionary.replace(penalty=penalty, relative_penalty=relative)


def _facts(dictionary: "Dictionary") -> dict[str, Any]:
    return {"shape": dictionary.atoms.shape, **dictionary.to_entries()[0]["dictionary"]}


def _save(dictionary: "Dictionary", output: Path, as_json: bool) -> None:
    options.check_archive(output)
    dictionary.save(output)
    report(f"{output}: {dictionary}", {"output": str(output), **_facts(dictionary)}, as_json)
