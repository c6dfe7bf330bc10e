"""The command line: parse, call, print. Commands import the library when they run, so `--help` is quick."""

import os
import sys
import warnings

import typer

from striate import __version__
from striate.cli import compare, decode, dictionary, encode, learn, reproduce, restore, show, train
from striate.cli.console import say
from striate.errors import InputError, MissingExtraError

app = typer.Typer(
    help="Sparse coding that is fast, certifies its answers and says how sure it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_CODING = (encode.encode, decode.decode, show.show, learn.learn, compare.compare)
for command in (*_CODING, restore.denoise, restore.inpaint, train.train):
    app.command()(command)
app.add_typer(dictionary.app, name="dictionary")
app.add_typer(reproduce.app, name="reproduce")


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "out of memory"


def main() -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we report what its decoders reject
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (InputError, MissingExtraError, OSError, FloatingPointError, MemoryError) as error:
        say(f"error: {_describe(error)}")
        sys.exit(1)
