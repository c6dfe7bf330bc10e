"""`striate show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from striate.cli import options
from striate.cli.console import announce_compiling, report, say
from striate.errors import InputError

if TYPE_CHECKING:
    from striate.coding.sources import Loaded
    from striate.model.code import Code
    from striate.model.dictionary import Dictionary
    from striate.recordings.recording import Recording

File = Annotated[Path, typer.Argument(help="A code, or an image or .npy array to code first.")]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="The picture: .png, .jpg, .pdf or .svg.")
]
Input = Annotated[Path | None, typer.Option("--input", help="The code's input, if it has moved.")]
Atoms = Annotated[str | None, typer.Option("--dictionary", "-d", help="To code an image with.")]


def show(
    file: File,
    output: Output,
    source: Input = None,
    dictionary: Atoms = None,
    penalty: options.Penalty = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    prune: options.Prune = 0.0,
    as_json: options.Json = False,
) -> None:
    """Draw the input, the reconstruction, the residual and the coefficients by orientation."""
    from striate.plotting.codes import draw_code
    from striate.plotting.saving import save_figure

    options.protect_inputs(output, file, source)
    loaded: Loaded | None
    with announce_compiling():
        if file.suffix.lower() != ".npz":
            code, loaded = code_image(file, dictionary, penalty, scale, axes)
        else:
            refuse_coding_options(file, dictionary, penalty, scale)
            code, loaded = _open_with_input(file, source, axes, output)
        if loaded is None:
            say("The input was not found unchanged, so it is left out; give it with --input.")
        figure = draw_code(code.prune(prune) if prune else code, loaded.whole if loaded else None)
        save_figure(figure, output)
    report(str(output), {"output": str(output)}, as_json)


def code_image(
    file: Path, dictionary: str | None, penalty: float | None, scale: float | None, axes: str | None
) -> "tuple[Code, Loaded]":
    """Read and code one image, stack or array, under the options of those names."""
    from striate.coding.encode import describe_doubt
    from striate.coding.settings import Settings
    from striate.coding.stacks import encode_planes, join_planes
    from striate.runtime.threads import count_cores

    loaded = _load(file, options.load_dictionary(dictionary, None) if dictionary else None, axes)
    (planes,) = encode_planes([loaded], [scale], Settings(penalty=penalty), count_cores(None))
    code = join_planes(planes)
    if doubt := describe_doubt(code):
        say(f"warning: {doubt}")
    return code, loaded


def refuse_coding_options(code: Path, *values: object) -> None:
    """Refuse the options of `code_image`, which would do nothing to a stored `code`."""
    if any(values):
        raise InputError(
            f"{code} is coded already; --dictionary, --penalty and --scale are for an image"
        )


def _load(
    path: "Path | Recording",
    dictionary: "Dictionary | None",
    axes: str | None,
    channel_axis: int | None = None,
) -> "Loaded":
    from striate.coding.settings import Settings
    from striate.coding.sources import load_source
    from striate.images.sources import Source

    settings = Settings(channel_axis=channel_axis)
    return load_source(Source(str(path), path, None), dictionary, axes, settings)


def _open_with_input(
    file: Path, source: Path | None, axes: str | None, output: Path
) -> "tuple[Code, Loaded | None]":
    from striate.coding.notes import Note
    from striate.coding.sources import file_signal
    from striate.coding.stacks import plane_dictionary
    from striate.model.code import Code

    code, note = Code.load(file), Note.read(file)
    options.protect_inputs(output, note.source_to_protect(file, output))
    if not (source := source or note.find_source(file)):
        return code, None
    dictionary = plane_dictionary(code.dictionary) if note.image else code.dictionary
    signal = file_signal(source, note.rate, note.channels)
    return code, _load(signal, dictionary, axes or note.axes, code.channel_axis)
