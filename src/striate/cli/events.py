"""`striate events`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from striate.cli import options
from striate.cli.console import progress_bar, report
from striate.errors import InputError

if TYPE_CHECKING:
    from striate.events.finding.events import Events
    from striate.storage.receipts import Outputs

File = Annotated[Path, typer.Argument(help="EDF, BDF, FIF, EEGLAB, WFDB, WAV, CSV or .npy.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The table of events, .csv.")]
Duration = Annotated[float, typer.Option(help="Of a waveform, in seconds.")]
Atoms = Annotated[int, typer.Option(help="How many waveforms to learn.")]
Pick = Annotated[
    str | None,
    typer.Option("--pick", "--channels", metavar="NAMES", help="The channels, such as Fz,Cz."),
]
Highpass = Annotated[float | None, typer.Option(help="In hertz. [default: 0.3 / duration]")]
Lowpass = Annotated[float | None, typer.Option(help="In hertz.")]
Notch = Annotated[float | None, typer.Option(help="The mains frequency, 50 or 60.")]
Decimal = Annotated[str | None, typer.Option(help="A table's decimal mark, . or , if in doubt.")]
MinProbability = Annotated[float, typer.Option(help="Leave out less likely rows.")]
Picture = Annotated[
    Path | None, typer.Option(help="As .png, .jpg, .pdf or .svg. [default: .png, beside the table]")
]
Start = Annotated[
    float | None, typer.Option(help="The second at which the picture's trace starts.")
]
Annotations = Annotated[
    Path | None, typer.Option(help="Also write MNE annotations: NAME-annot.fif or NAME.txt.")
]


def events(
    file: File,
    output: Output,
    duration: Duration,
    atoms: Atoms = 3,
    rate: options.Rate = None,
    pick: Pick = None,
    highpass: Highpass = None,
    lowpass: Lowpass = None,
    notch: Notch = None,
    decimal: Decimal = None,
    min_probability: MinProbability = 0.1,
    picture: Picture = None,
    start: Start = None,
    annotations: Annotations = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Learn a recording's waveforms, and list when each occurred and how surely."""
    from striate.events.finding.find import find_events

    began = time.perf_counter()
    recording = options.open_recording(file, rate, pick, decimal)
    outputs = _check_outputs(Path(recording.name), output, picture, annotations)
    with progress_bar("Finding events") as update:
        found = find_events(
            recording,
            duration,
            atoms,
            highpass=highpass,
            lowpass=lowpass,
            notch=notch,
            min_probability=min_probability,
            seed=seed,
            threads=workers,
            progress=update,
        )
    picture = _write(found, outputs, picture, start)
    if annotations:
        found.save(annotations)

    counts, seconds = found.counts.tolist(), time.perf_counter() - began
    by_atom = f" ({' + '.join(f'{count:,}' for count in counts)} by atom)" * (len(counts) > 1)
    summary = (
        f"{output}: {sum(counts):,} events{by_atom} and "
        f"{len(found) - sum(counts):,} less likely rows, in {seconds:.1f} s; see {picture}"
    )
    facts = {"output": str(output), "picture": str(picture), "rows": len(found), "counts": counts}
    report(summary, facts | {"seconds": seconds}, as_json)


def _check_outputs(
    source: Path, table: Path, picture: Path | None, annotations: Path | None
) -> "Outputs":
    """Refuse now what could not be written after the search."""
    from striate.events.finding.events import ANNOTATION_ENDINGS
    from striate.plotting.saving import PICTURE_SUFFIXES
    from striate.storage.receipts import Origin, Outputs

    wanted = (table, (".csv",)), (picture, PICTURE_SUFFIXES), (annotations, ANNOTATION_ENDINGS)
    for path, endings in wanted:
        if path is None:
            continue
        options.protect_inputs(path, source)
        if path.is_dir() or not path.name.lower().endswith(endings):
            raise InputError(
                f"cannot write {path}: name a file that ends in {' or '.join(endings)}"
            )
    paths = [table] if picture else [table, table.with_suffix(".png")]
    outputs = Outputs(paths, Origin.of(source, table), is_named=True)
    outputs.require_replaceable()
    return outputs


def _write(found: "Events", outputs: "Outputs", picture: Path | None, start: float | None) -> Path:
    """Write the table and the picture, and return the picture's path."""
    from striate.plotting.events import draw_events
    from striate.plotting.saving import save_figure

    figure, table, unnamed = draw_events(found, start), outputs.paths[0], outputs.paths[-1]
    with outputs.writing(settings="", facts={}) as staging:
        found.save(staging / table.name)
        save_figure(figure, picture or staging / unnamed.name)
    return picture or unnamed
