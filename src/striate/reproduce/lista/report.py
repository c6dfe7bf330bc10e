"""The report of the Bayesian LISTA reproduction, from its records alone."""

from collections.abc import Sequence
from pathlib import Path

from striate.plotting.document import Plot, Section, Table, write_report
from striate.reproduce.lista import figures
from striate.reproduce.lista.methods import METHODS, PROBABILISTIC, PUBLISHED
from striate.reproduce.lista.verdicts import (
    SYNTHETIC_SHALLOW,
    headline_problems,
    paper_claims,
    with_gains,
)
from striate.storage.atomic import PathLike
from striate.storage.records import Records, Rows, load_records


def draw_report(folder: PathLike) -> Path:
    """Write the figures, tables and `report.html` of the finished run in `folder`."""
    records = load_records(folder, "lista")
    settings = records.settings
    summary = (
        "Kuzin, Isupova and Mihaylova's 'Uncertainty propagation in neural networks for sparse "
        "coding' (2018), beside stronger baselines. Relative error is the mean of "
        "||estimate - beta|| / ||beta||, which the paper calls NMSE. Tables give the mean and "
        "standard deviation over seeds, and bands the mean's 95% interval. The published method "
        f"trains for {settings['published_epochs']:,} epochs on synthetic data and "
        f"{settings['digit_epochs']} on digits; the paper allows 1,000. MNIST is by LeCun and "
        "Cortes."
    )
    parts = (_accuracy, _digits, _calibration, _propagation, _active_learning)
    sections = [part(records) for part in parts]
    title = "Bayesian LISTA, reproduced"
    return write_report(folder, title, summary, paper_claims(records), sections)


def _accuracy(records: Records) -> Section:
    problems, large = headline_problems(records), records["large"]
    # A run of 0.1.0 has its sweeps among the other synthetic problems.
    swept = records.tables.get("sweeps", records["synthetic"])
    epochs = records.settings.get("sweep_epochs", records.settings["published_epochs"])
    sweeps = Plot(
        "sweeps",
        figures.sweeps(swept, fully_trained=records["synthetic"].where(method=PUBLISHED)),
        f"Synthetic data, on which the published method's line has {epochs} epochs. ISTA, FISTA "
        "and the lasso use the best penalty on the training pairs.",
    )
    errors = _score_table("relative-error", "Relative error.", problems, {"relative_error": ""})
    supports = _score_table("f-measure", "F-measure of the non-zeros.", problems, {"f_measure": ""})
    large_errors = _score_table(
        "large",
        "10% non-zero, 40 dB signal to noise, 16 layers: total squared error over total energy.",
        {"250 x 500": large},
        {"nmse_db": ", NMSE in dB"},
        methods=large.distinct("method"),
        decimals=1,
    )
    return Section("Accuracy", [errors, supports, sweeps, large_errors])


def _digits(records: Records) -> Section:
    rows = records["mnist"]
    errors = Plot("mnist", figures.digit_errors(rows), "Depth 20; a point for each seed.")
    caption = "The first 7 of the test set. Pixels are sampled independently."
    return Section("Digits", [errors, Plot("digit", figures.digit_posteriors(rows), caption)])


def _calibration(records: Records) -> Section:
    problems = headline_problems(records)
    del problems[SYNTHETIC_SHALLOW]
    table = _score_table(
        "calibration",
        "The spike's expected calibration error, and the coverage of the slab's 90% interval.",
        problems,
        {"calibration_error": ": calibration error", "slab_coverage": ": slab coverage"},
        methods=PROBABILISTIC,
    )
    caption = "Above, the spike, pooled over seeds; below, the slab."
    plot = Plot("reliability", figures.reliability_diagrams(problems), caption)
    return Section("Calibration", [table, plot])


def _propagation(records: Records) -> Section:
    figure = figures.propagation(records["steps"], records["network"])
    caption = (
        "One coefficient through each step, and the whole output, at ISTA's weights with variance "
        "1e-5."
    )
    return Section("Propagation", [Plot("propagation", figure, caption)])


def _active_learning(records: Records) -> Section:
    settings, rows = records.settings, with_gains(records["active"])
    figure = figures.error_by_queries(rows)
    caption = (
        f"The published method on digits at K = 100, with a pool of {settings['active_pool']}, "
        f"over {len(rows.distinct('seed'))} repeats. One more epoch follows each addition."
    )
    return Section("Active learning", [Plot("active", figure, caption)])


def _score_table(
    name: str,
    caption: str,
    problems: dict[str, Rows],
    suffixes: dict[str, str],
    methods: Sequence[str] = METHODS,
    decimals: int = 3,
) -> Table:
    """A column for each problem and score. `suffixes` maps a score to the end of its heading."""
    header = ["Method"]
    body = [[method] for method in methods]
    for problem, rows in problems.items():
        for score, suffix in suffixes.items():
            header.append(problem + suffix)
            for method, cells in zip(methods, body, strict=True):
                runs = rows.where(method=method)
                mean, spread = runs.mean(score), runs.spread(score)
                cells.append(f"{mean:.{decimals}f} ± {spread:.{decimals}f} ({len(runs)})")
    return Table(name, header, body, f"{caption} In brackets, the number of seeds.")
