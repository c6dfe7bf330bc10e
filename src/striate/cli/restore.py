"""`striate denoise`, `inpaint`, `deblur` and `upscale`."""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.cli import options
from striate.cli.console import progress_bar, report, say
from striate.cli.folders import report_folder
from striate.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from striate.images.folders import Listing
    from striate.restoration.files import Recipe
    from striate.restoration.optics import Optics

_SIGMA = "White noise's standard deviation in the image's own levels, such as 25 of 255."
Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        help="The image, with NAME-std.tif beside it; or a folder, in which a stopped run resumes.",
    ),
]
Sigma = Annotated[float | None, typer.Option(help=f"{_SIGMA} [default: any noise is found]")]
SigmaAroundHoles = Annotated[
    str,
    typer.Option(
        metavar="NUMBER|auto",
        help=f"{_SIGMA} At 0, known pixels stay as they are; auto finds any noise.",
    ),
]
Correction = Annotated[
    Path | None, typer.Option(help="A file from `striate calibrate`, to correct the error bars.")
]
Mask = Annotated[
    Path, typer.Option(help="An image or a stack that is white where the pixel is known, or .npy.")
]
Invert = Annotated[
    bool, typer.Option("--invert-mask", help="The mask is white where the holes are.")
]
Psf = Annotated[
    str,
    typer.Option(
        metavar="FILE|WIDTH",
        help="The image of a point, as a picture or .npy; or a Gaussian's sigma in pixels.",
    ),
]
Boundary = Annotated[
    str,
    typer.Option(
        metavar="open|periodic", help="Whether the scene goes on beyond the frame, or wraps around."
    ),
]
Factor = Annotated[int, typer.Option(help="2, 3 or 4.")]
Method = Annotated[
    str,
    typer.Option(
        metavar="bicubic|bilinear|lanczos|box",
        help="How the image was reduced; box is a camera's binning.",
    ),
]
Model = Annotated[
    str | None, typer.Option(help="A file from `striate train`. [default: the shipped networks]")
]
Picture = Annotated[
    bool | None,
    typer.Option(
        "--picture/--no-picture",
        help="Draw input, result and errors in NAME-picture.png. [default: for one image]",
        show_default=False,
    ),
]


def denoise(
    inputs: options.Inputs,
    output: Output,
    sigma: Sigma = None,
    axes: options.Axes = None,
    calibration: Correction = None,
    model: Model = None,
    picture: Picture = None,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Remove noise, and say how sure each pixel is."""
    _Command(
        inputs=inputs,
        output=output,
        sigma=sigma,
        axes=axes,
        calibration=calibration,
        model=model,
        picture=picture,
        device=device,
        workers=workers,
        scheduler=scheduler,
        as_json=as_json,
    ).run()


def inpaint(
    inputs: options.Inputs,
    mask: Mask,
    output: Output,
    invert: Invert = False,
    sigma: SigmaAroundHoles = "0",
    axes: options.Axes = None,
    calibration: Correction = None,
    model: Model = None,
    picture: Picture = None,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Fill missing pixels, and say how sure each is."""
    try:
        level = None if sigma.lower() == "auto" else float(sigma)
    except ValueError:
        raise InputError(f"--sigma takes a number or auto, got {sigma!r}") from None
    _Command(
        inputs=inputs,
        output=output,
        mask=mask,
        invert=invert,
        sigma=level,
        axes=axes,
        calibration=calibration,
        model=model,
        picture=picture,
        device=device,
        workers=workers,
        scheduler=scheduler,
        as_json=as_json,
    ).run()


def deblur(
    inputs: options.Inputs,
    psf: Psf,
    output: Output,
    boundary: Boundary = "open",
    sigma: Sigma = None,
    axes: options.Axes = None,
    model: Model = None,
    picture: Picture = None,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Undo a known blur, and say how sure each pixel is."""
    from striate.restoration.optics import Optics

    try:
        width_or_file: float | str = float(psf)
    except ValueError:
        width_or_file = psf
    _Command(
        inputs=inputs,
        output=output,
        optics=Optics.of_psf(width_or_file, boundary),
        psf_file=psf,
        sigma=sigma,
        axes=axes,
        model=model,
        picture=picture,
        device=device,
        workers=workers,
        scheduler=scheduler,
        as_json=as_json,
    ).run()


def upscale(
    inputs: options.Inputs,
    output: Output,
    factor: Factor = 2,
    method: Method = "bicubic",
    sigma: Sigma = None,
    axes: options.Axes = None,
    model: Model = None,
    picture: Picture = None,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Enlarge by undoing a resize, and say how sure each pixel is."""
    from striate.restoration.optics import Optics

    _Command(
        inputs=inputs,
        output=output,
        optics=Optics.of_resize(factor, method),
        sigma=sigma,
        axes=axes,
        model=model,
        picture=picture,
        device=device,
        workers=workers,
        scheduler=scheduler,
        as_json=as_json,
    ).run()


@dataclass(frozen=True, kw_only=True)
class _Command:
    """The options of any of these commands. With neither a mask nor optics, it denoises."""

    inputs: list[Path]
    output: Path
    mask: Path | None = None
    invert: bool = False
    optics: "Optics | None" = None
    psf_file: str | None = None
    sigma: float | None
    axes: str | None
    calibration: Path | None = None
    model: str | None
    picture: bool | None
    device: str | None
    workers: int | None
    scheduler: str | None
    as_json: bool

    def run(self) -> None:
        began = time.perf_counter()
        # The inputs are looked for first, since the recipe takes seconds to load torch.
        if self._writes_one_file():
            self.inputs[0].stat()
            self._run_file(self._recipe(), began)
        else:
            listing = options.find_inputs(self.inputs, self.output)
            self._run_folder(listing, self._recipe(), began)

    def _recipe(self) -> "Recipe":
        from striate.images.files import read_mask
        from striate.validation import positive_number

        if self.sigma is not None:
            positive_number(self.sigma, "--sigma", or_zero=True)
        known = read_mask(self.mask) ^ self.invert if self.mask else None
        options.limit_torch(self.workers)
        from striate.restoration.files import Recipe

        return Recipe(
            sigma=self.sigma,
            mask=known,
            optics=self.optics,
            axes=self.axes,
            calibration=str(self.calibration) if self.calibration else None,
            model=self.model,
            device=self.device,
        )

    def _writes_one_file(self) -> bool:
        from striate.images.writing import WRITABLE_SUFFIXES, require_writable

        if self.output.is_dir() or not self.output.suffix:
            return False
        if len(self.inputs) == 1 and not self.inputs[0].is_dir():
            require_writable(self.output)
            return True
        if self.output.suffix.lower() in WRITABLE_SUFFIXES:
            raise InputError(f"{self.output} names one image; for many, give a folder as --output")
        return False

    def _run_file(self, recipe: "Recipe", began: float) -> None:
        from striate.restoration.files import companions, restore_file

        (source,), output, has_picture = self.inputs, self.output, self.picture is not False
        beside = map(output.with_name, companions(output.stem, output, has_picture))
        files = dict(zip(("output", "std", "picture"), (output, *beside), strict=False))
        for path in files.values():
            options.protect_inputs(
                path, source, self.mask, self.psf_file, self.model, self.calibration
            )
        with progress_bar("Restoring", compiles=False) as update:
            row = restore_file(
                source,
                output,
                recipe,
                draw=_draw if has_picture else None,
                client=self.scheduler,
                progress=update,
            )
        if row.status == "failed":
            raise InputError(row.message)
        if row.message:
            say(f"warning: {row.message}")

        done = [] if recipe.mask is None else [f"{row.filled:.1%} of the pixels filled"]
        if recipe.sigma != 0 or recipe.mask is None:
            done.append(row.description + (" (estimated)" if recipe.sigma is None else ""))
        done.append(f"mean standard deviation {row.mean_std:.3g}, in {files['std']}")
        facts: dict[str, Any] = {key: str(path) for key, path in files.items()}
        facts |= {name: getattr(row, name) for name in ("sigma", "noise", "filled", "mean_std")}
        facts["seconds"] = time.perf_counter() - began
        report(f"{output}: {'; '.join(done)}", facts, self.as_json)

    def _run_folder(self, listing: "Listing", recipe: "Recipe", began: float) -> None:
        from striate.restoration.files import restore_files

        with progress_bar("Restoring", compiles=False) as update:
            rows = restore_files(
                listing,
                self.output,
                recipe,
                draw=_draw if self.picture else None,
                client=self.scheduler,
                progress=update,
            )
        figures = ""
        if errors := [row.mean_std for row in rows if row.mean_std is not None]:
            figures = f"mean standard deviation {fmean(errors):.3g}, in {self.output}"
        seconds = time.perf_counter() - began
        report_folder(rows, listing, self.output, seconds, figures, self.as_json)


def _draw(
    path: Path,
    image: "np.ndarray",
    known: "np.ndarray | None",
    mean: "np.ndarray",
    std: "np.ndarray",
) -> None:
    from striate.plotting.restorations import draw_restored_plane
    from striate.plotting.saving import save_figure

    save_figure(draw_restored_plane(image, known, mean, std), path)
