"""The report of the CIFAR-10 reproduction, which sets each row beside the paper's."""

from pathlib import Path

from striate.comparison.conventions import describe_interval
from striate.plotting.document import Content, Plot, Section, Table, write_report
from striate.reproduce.cifar.figures import accuracies, label_of
from striate.reproduce.cifar.protocol import CONDITIONS
from striate.reproduce.cifar.scores import hits, interval
from striate.reproduce.cifar.verdicts import PUBLISHED_ACCURACY, paper_claims
from striate.storage.atomic import PathLike
from striate.storage.records import Records, Rows, load_records

_SETTINGS = {
    "training": "Training images",
    "validation": "Validation images",
    "test": "Test images",
    "size": "Side of an image, in pixels",
    "tol": "Duality gap of the codes",
    "width": "Channels of VGG-16's first block",
    "compact": "Whitening, batch normalisation, and one dense layer for three",
    "epochs": "Epochs",
    "batch": "Images in a batch",
    "optimiser": "Optimiser",
    "rate": "Learning rate",
    "anneal": "The rate rises briefly, then falls to zero",
    "label_smoothing": "Label smoothing",
    "flips": "Mirror images, in training and in testing",
    "bfloat16": "Products in bfloat16, where the device has them",
}


def draw_report(folder: PathLike) -> Path:
    """Write the figure, tables and `report.html` of the finished run in `folder`."""
    records = load_records(folder, "cifar")
    networks = records["networks"]
    caption = "Accuracy against the cut-off, here with 95% intervals."
    items: list[Content] = [
        _accuracy_table(networks),
        Plot("accuracy", accuracies(networks), caption),
    ]
    if starts := [row["start"] for row in networks if row.get("start")]:
        items.append(
            "The networks of these checkpoints began from their weights, and so had more training "
            f"than the others: {', '.join(starts)}."
        )
    sections = [Section("Accuracy", items)]
    if differences := _differences_from_the_paper(records):
        header = ("Setting", "Here", "Paper preset")
        table = Table("reductions", header, differences, "Every setting that differs.")
        sections.append(Section("Differences from the paper preset", [table]))
    summary = _summary(records, is_reduced=bool(differences))
    return write_report(folder, "Sparse-coded CIFAR-10", summary, paper_claims(networks), sections)


def _summary(records: Records, is_reduced: bool) -> str:
    seeds = len(hits(records["networks"], CONDITIONS[0]))
    sentences = [
        "VGG-16 is trained from scratch on what the coefficients carry, without the low-pass and "
        "contrast maps. The test images are used once, after training.",
        f"Each row has {seeds} networks, and intervals cover their seeds and the test images."
        if seeds > 1
        else "Each row has one network, so intervals cover the choice of test images alone.",
        "Differences are in percentage points, paired by seed and image.",
    ]
    if (authors := records.settings.get("authors_banks")) is not None:
        sentences.append(
            "Log-Gabor atoms have a peak of 1 and wrap around the edges, as in the authors' code. "
            "Learned dictionaries that are the authors' own, and not our presets: "
            f"{' and '.join(authors) or 'none, since no file was given'}."
        )
    if is_reduced:
        sentences.append("This run is smaller than the paper's, in the ways listed at the end.")
    return " ".join(sentences)


def _differences_from_the_paper(records: Records) -> list[tuple[str, object, object]]:
    ours, paper = records.settings["protocol"], records.settings["paper"]
    return [
        (_SETTINGS.get(key, key), ours[key], paper[key]) for key in ours if ours[key] != paper[key]
    ]


def _accuracy_table(networks: Rows) -> Table:
    body = []
    for condition in CONDITIONS:
        scores, (first, *_) = hits(networks, condition), networks.where(**condition._asdict())
        body.append(
            (
                label_of(condition),
                f"{condition.cutoff:g}",
                describe_interval(interval(scores), ".1f"),
                ", ".join(f"{accuracy:.1f}" for accuracy in scores.mean(axis=1)),
                PUBLISHED_ACCURACY.get(condition, "not run"),
                f"{first['nonzeros']:,.0f}" if first.get("nonzeros") else "",
                first.get("epochs", len(first["validation"])),
            )
        )
    header = ("Input", "Cut-off", "Here (%)", "Each seed", "The paper (%)", "Non-zeros", "Epochs")
    caption = "Top-1 on the test images, with its 95% interval, and an image's mean non-zeros."
    return Table("accuracy", header, body, caption)
