"""`striate table`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.cli import options
from striate.cli.console import Skipped, announce_compiling, report
from striate.cli.show import Atoms, code_image, refuse_coding_options
from striate.errors import InputError

if TYPE_CHECKING:
    from striate.model.code import Code

Inputs = Annotated[
    list[Path], typer.Argument(help="Codes, folders of codes, or images to code first.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The table, .csv.")]


def table(
    inputs: Inputs,
    output: Output,
    dictionary: Atoms = None,
    penalty: options.Penalty = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    prune: options.Prune = 0.0,
    as_json: options.Json = False,
) -> None:
    """List each coefficient's position, orientation, bandwidth, scale, phase and amplitude."""
    from striate.model.code import Code
    from striate.storage.tables import write_columns

    files = list(dict.fromkeys(file for path in inputs for file in _files_in(path)))
    options.protect_inputs(output, *files)
    if output.is_dir() or output.suffix.lower() != ".csv":
        raise InputError(f"cannot write {output}: name a file that ends in .csv")

    def open_code(file: Path) -> "Code":
        if file.suffix.lower() != ".npz":
            return code_image(file, dictionary, penalty, scale, axes)[0]
        refuse_coding_options(file, dictionary, penalty, scale)
        return Code.load(file)

    def tables() -> Iterator[dict[str, Any]]:
        columns: list[str] = []
        for file in files:
            try:
                code = open_code(file)
                rows = {"file": file} | (code.prune(prune) if prune else code).to_table()
                if columns and columns != list(rows):
                    raise InputError(f"{file} has other axes than the codes before it")
            except InputError as error:
                if len(files) == 1:
                    raise
                skipped.add(error)
            else:
                columns = list(rows)
                yield rows
        if not columns:
            raise InputError(f"no input could be used, so {output} is not written")

    skipped, replaces = Skipped(), output.exists()
    with announce_compiling():
        count = write_columns(output, tables())
    codes = len(files) - len(skipped)
    summary = f"{output}: {count:,} rows from {codes:,} code{'s' * (codes > 1)}"
    facts = {"output": str(output), "rows": count, "replaced": replaces, "skipped": skipped}
    report(summary + ", in place of the file that was there" * replaces, facts, as_json)
    if skipped:
        raise typer.Exit(1)


def _files_in(path: Path) -> list[Path]:
    from striate.images.folders import files_under

    if not path.is_dir():
        return [path]
    # A folder that cannot be listed is kept, so that it is reported when it is read.
    if codes := [file for file in files_under(path) if file.suffix == ".npz" or file.is_dir()]:
        return codes
    raise InputError(f"{path} holds no codes; `striate encode` makes them from a folder of images")
