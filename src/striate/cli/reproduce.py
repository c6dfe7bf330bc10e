"""`striate reproduce`: rerun a paper's experiments, and report on its claims."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from striate.cli import options
from striate.cli.console import progress_bar
from striate.errors import InputError, require_extra

app = typer.Typer(
    help="Rerun a paper's experiments, and write records, figures and an HTML report.",
    no_args_is_help=True,
)

Quick = Annotated[
    bool,
    typer.Option("--quick", help="A small run of a few minutes, too small to judge the paper by."),
]
Download = Annotated[
    bool, typer.Option("--download", help="Fetch missing data into the data folder, and check it.")
]
FixedLearned = Annotated[
    Path | None, typer.Option(help="The authors' dictionary_learned_thin.npz. [default: ours]")
]
HeterogeneousLearned = Annotated[
    Path | None, typer.Option(help="The authors' dictionary_learned.npz. [default: ours]")
]


class Preset(StrEnum):
    paper = "paper"
    cpu = "cpu"


@app.command()
def csc(
    data: Annotated[
        Path | None, typer.Option(help="Folder of photographs, such as Serre's 600.")
    ] = None,
    output: options.Results = Path("reproduce-csc"),
    quick: Quick = False,
    images: Annotated[
        int | None, typer.Option(min=1, help="The most images to judge. [default: 300]")
    ] = None,
    fixed_learned: FixedLearned = None,
    heterogeneous_learned: HeterogeneousLearned = None,
    same_images: Annotated[
        bool,
        typer.Option("--same-images", help="Learn from the judged images in our controls too."),
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    redraw: options.Redraw = False,
) -> None:
    """Dictionaries of heterogeneous bandwidth (Ladret and Perrinet): all their figures."""
    from striate.reproduce.csc.protocol import FULL, QUICK, reproduce
    from striate.reproduce.csc.report import draw_report

    if not redraw:
        if data is None:
            raise InputError("give --data FOLDER with the photographs")
        with progress_bar("Learning, then comparing") as update:
            protocol = QUICK if quick else FULL
            reproduce(
                data,
                output,
                replace(protocol, images=images or protocol.images),
                learned_files=_given(fixed_learned, heterogeneous_learned),
                same_images=same_images,
                workers=workers,
                client=scheduler,
                progress=update,
            )
    typer.echo(draw_report(output))


@app.command()
def lista(
    data: Annotated[Path | None, typer.Option(help="Folder of the official MNIST files.")] = None,
    output: options.Results = Path("reproduce-lista"),
    quick: Quick = False,
    download: Download = False,
    redraw: options.Redraw = False,
) -> None:
    """Bayesian LISTA (Kuzin, Isupova and Mihaylova), on synthetic data and MNIST."""
    if not redraw:
        if data is None:
            raise InputError(
                "give --data FOLDER with the MNIST files; add --download to fetch them into it"
            )
        from striate.reproduce.lista.experiment import reproduce
        from striate.reproduce.lista.protocol import FULL, QUICK

        with progress_bar("Bayesian LISTA") as update:
            reproduce(data, output, QUICK if quick else FULL, download=download, progress=update)

    from striate.reproduce.lista.report import draw_report

    typer.echo(draw_report(output))


@app.command()
def cifar(
    data: Annotated[
        Path | None, typer.Option(help="The folder cifar-10-batches-bin, or its parent.")
    ] = None,
    output: options.Results = Path("reproduce-cifar"),
    preset: Annotated[
        Preset | None, typer.Option(help="[default: paper with --device cuda, else cpu]")
    ] = None,
    quick: Quick = False,
    fixed_learned: FixedLearned = None,
    heterogeneous_learned: HeterogeneousLearned = None,
    device: Annotated[
        str | None, typer.Option(help="Code and train on this torch device, such as cuda.")
    ] = None,
    workers: options.Workers = None,
    download: Download = False,
    redraw: options.Redraw = False,
) -> None:
    """VGG-16 on sparse-coded CIFAR-10 (Ladret and Perrinet): table 1."""
    if not redraw:
        if data is None:
            raise InputError(
                "give --data FOLDER with the CIFAR-10 files; add --download to fetch them into it"
            )
        if quick and preset:
            raise InputError("give either --quick or --preset")
        require_extra("torch", "torch", "striate reproduce cifar")
        from striate.reproduce.cifar.experiment import reproduce
        from striate.reproduce.cifar.protocol import PRESETS

        name = (
            "quick"
            if quick
            else preset or ("paper" if (device or "").startswith("cuda") else "cpu")
        )
        with progress_bar("Coding and training, row by row") as update:
            reproduce(
                data,
                output,
                PRESETS[name],
                learned_files=_given(fixed_learned, heterogeneous_learned),
                download=download,
                device=device,
                workers=workers,
                progress=update,
            )

    from striate.reproduce.cifar.report import draw_report

    typer.echo(draw_report(output))


def _given(fixed: Path | None, heterogeneous: Path | None) -> dict[str, Path]:
    from striate.reproduce.banks import FIXED_LEARNED, HETEROGENEOUS_LEARNED

    files = {FIXED_LEARNED: fixed, HETEROGENEOUS_LEARNED: heterogeneous}
    return {name: path for name, path in files.items() if path}
