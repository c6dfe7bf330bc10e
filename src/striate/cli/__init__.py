"""The command line: parse, call, print. Commands import the library only when they run."""

import logging
import os
import sys
import warnings

import typer

from striate import __version__
from striate.cli import (
    calibrate,
    compare,
    decode,
    dictionary,
    encode,
    events,
    learn,
    reproduce,
    restore,
    show,
    table,
    train,
)
from striate.cli.console import say
from striate.runtime.failures import describe_error, is_foreseen
from striate.runtime.garbage import collect_seldom

app = typer.Typer(
    help="Sparse coding that is fast, certifies its answers and says how sure it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_CODING = (
    encode.encode,
    decode.decode,
    show.show,
    table.table,
    learn.learn,
    events.events,
    compare.compare,
)
_RESTORING = (restore.denoise, restore.inpaint, restore.deblur, restore.upscale)
for command in (*_CODING, *_RESTORING, calibrate.calibrate, train.train):
    app.command()(command)
app.add_typer(dictionary.app, name="dictionary")
app.add_typer(reproduce.app, name="reproduce")


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main() -> None:
    """Run the command line. The process is ours, so here, and only here, global state changes."""
    # By default idle OpenMP threads spin, which on a busy machine starves those with work.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    collect_seldom()
    logging.disable(logging.ERROR)  # Dask and the decoders log, at length, what we report in a line
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except Exception as error:
        if not is_foreseen(error):
            raise
        say(f"error: {describe_error(error)}")
        sys.exit(1)
