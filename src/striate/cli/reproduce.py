"""`striate reproduce`: rerun a paper's experiments, and report on its claims."""

from pathlib import Path
from typing import Annotated

import typer

from striate.cli.console import progress_bar
from striate.errors import InputError

app = typer.Typer(
    help="Rerun a paper's experiments, and write records, figures and an HTML report.", no_args_is_help=True
)

Output = Annotated[Path, typer.Option("--output", "-o", help="Folder for the results. An interrupted run resumes.")]
Quick = Annotated[bool, typer.Option("--quick", help="A small run of a few minutes, too small to judge the paper by.")]
Redraw = Annotated[bool, typer.Option("--redraw", help="Only redraw the report of the finished run in the folder.")]
Download = Annotated[bool, typer.Option("--download", help="Fetch missing data into the data folder, and check it.")]


@app.command()
def lista(
    data: Annotated[Path | None, typer.Option(help="Folder of the official MNIST files.")] = None,
    output: Output = Path("reproduce-lista"),
    quick: Quick = False,
    download: Download = False,
    redraw: Redraw = False,
) -> None:
    """Bayesian LISTA (Kuzin, Isupova and Mihaylova), on synthetic data and MNIST."""
    if not redraw:
        if data is None:
            raise InputError("give --data FOLDER with the MNIST files; add --download to fetch them into it")
        from striate.experiments.lista import reproduce
        from striate.experiments.lista_protocol import FULL, QUICK

        with progress_bar("Bayesian LISTA") as update:
            reproduce(data, output, QUICK if quick else FULL, download=download, progress=update)

    from striate.report.lista import draw_report

    typer.echo(draw_report(output))
