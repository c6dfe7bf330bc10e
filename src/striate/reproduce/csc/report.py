"""The report of the reproduction: the verdicts, a comparison under each protocol, and checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.comparison.conventions import PAPERS, describe_median
from striate.comparison.report import Report
from striate.comparison.tables import Tables
from striate.plotting.document import Content, Section, Table, write_report
from striate.reproduce.banks import UNLEARNED
from striate.reproduce.csc.claims import ON_A_SUBSET, Outcome, further_findings, paper_claims
from striate.reproduce.csc.evidence import FINE_GRID, PUBLISHED, TIGHT, Evidence, vary
from striate.reproduce.csc.verdicts import RULES, judge
from striate.storage.atomic import PathLike
from striate.storage.records import load_records

_CITATIONS = {
    "Uncertainty in the images and in the atoms": "figure 1",
    "PSNR and sparseness": "figure 2",
    "Use of orientations and bandwidths": "figure 3, appendix B",
    "Pruning": "figure 4",
    "Distribution of the coefficients": "appendix A",
}
_HOLDS = {True: "Holds", False: "Does not hold", None: "Not judged"}
_AS_PUBLISHED, _UNDER_CONTROLS = "As published", "Under our controls"


def draw_report(folder: PathLike) -> Path:
    """Write the figures, tables and `report.html` of the finished run in `folder`."""
    evidence = Evidence(load_records(folder, "csc"))
    published, controls = evidence.published, evidence.controls
    sections, arms = [_claims(evidence)], {_UNDER_CONTROLS: controls}
    if evidence.has_published:
        arms = {_AS_PUBLISHED: published} | arms
        sections += [_each_control_alone(evidence), _early_stopping(evidence)]
        sections += _comparison(_AS_PUBLISHED, published, PUBLISHED)
    sections += _comparison(_UNDER_CONTROLS, controls, "")
    sections += [_grid_control(controls), _gap_check(arms, controls)]
    path = write_report(folder, "Ladret and Perrinet, reproduced", RULES, [], sections)
    Report(controls, PAPERS).write_image_table(folder)
    if evidence.has_published:
        Report(published, PAPERS).write_image_table(folder, f"{PUBLISHED}images")
    return path


def _claims(evidence: Evidence) -> Section:
    rows = []
    for statement, test in paper_claims().items():
        published, controls, verdict = judge(test, evidence)
        rows.append((statement, _describe(published), _describe(controls), verdict))
    header = ("The paper's claim", _AS_PUBLISHED, _UNDER_CONTROLS, "Verdict")
    caption = "Differences are means over images, with their 95% intervals."
    further = [
        (statement, _describe(outcome))
        for statement, outcome in further_findings(evidence.controls).items()
    ]
    items: list[Content] = [
        *_protocols(evidence),
        Table("claims", header, rows, caption),
        Table("further", ("Beyond the paper", _UNDER_CONTROLS), further, caption),
    ]
    return Section("Claims", items)


def _protocols(evidence: Evidence) -> list[str]:
    facts = evidence.controls.facts
    learned_from = "the same" if facts["same_images"] else f"{facts['learned_from']} other"
    paragraphs = [
        f"{_UNDER_CONTROLS}: atoms of norm 1, and dictionaries that our learner made from "
        f"{learned_from} images in {facts['protocol']['learning_steps']} steps. "
        f"{Report(evidence.controls, PAPERS).summary()}"
    ]
    if evidence.has_published:
        authors = " and ".join(facts["authors_banks"]) or "none, since no file was given"
        paragraph = (
            f"{_AS_PUBLISHED}: log-Gabor atoms with a peak of 1. Learned dictionaries that are the "
            f"authors' own: {authors}. The others are our learner's, from images that include "
            f"those judged. {Report(evidence.published, PAPERS).summary()}"
        )
        paragraphs.insert(0, paragraph)
    return paragraphs


def _describe(outcome: Outcome) -> str:
    return f"{_HOLDS[outcome.holds]}. {outcome.measurement}"


def _each_control_alone(evidence: Evidence) -> Section:
    changes = evidence.changes()
    before = next(iter(changes.values())).before
    columns = {_AS_PUBLISHED: before}
    columns |= {f"With {words}": change.after for words, change in changes.items()}
    caption = f"On the same {len(before.images)} images."
    return Section("Each control alone", [_outcomes("each-control", columns, caption)])


def _early_stopping(evidence: Evidence) -> Section:
    convergence, controls = evidence.convergence(), evidence.controls
    protocol = controls.facts["protocol"]
    iterations, side = protocol["iterations"], protocol["crop"]
    columns = {f"After {iterations} iterations": convergence.before, "Converged": convergence.after}
    rows = [
        (name, when, *_medians(tables, name))
        for name in controls.names
        for when, tables in columns.items()
    ]
    explanation = (
        f"The authors stop SPORCO's ADMM after {iterations} iterations, whereas all other codes "
        f"here have a certified gap. Both are run as published on the middle {side}x{side} of "
        f"{len(convergence.before.images)} images."
    )
    items: list[Content] = [
        explanation,
        Table("early-medians", ("Dictionary", "Code", "PSNR (dB)", "Sparseness"), rows, "Medians."),
        _outcomes("early-claims", columns, "On the same crops."),
    ]
    return Section(f"Stopping at {iterations} iterations", items)


def _outcomes(name: str, columns: dict[str, Tables], caption: str) -> Table:
    rows = [
        (statement, *(_describe(test(tables, ON_A_SUBSET)) for tables in columns.values()))
        for statement, test in paper_claims().items()
    ]
    return Table(name, ("The paper's claim", *columns), rows, caption)


def _comparison(title: str, tables: Tables, file_prefix: str) -> list[Section]:
    def renamed(items: Sequence[Content]) -> list[Content]:
        return [
            item if isinstance(item, str) else replace(item, name=file_prefix + item.name)
            for item in items
        ]

    return [
        Section(f"{title}: {section.title}", renamed(section.items))
        for section in Report(tables, PAPERS).sections(_CITATIONS)
    ]


def _medians(tables: Tables, name: str) -> tuple[str, str]:
    psnr, sparseness = tables.values(name, "psnr"), tables.values(name, "sparseness")
    return describe_median(psnr, ".2f"), describe_median(sparseness, ".5f")


def _grid_control(tables: Tables) -> Section:
    coarse, fine = vary(tables, tables.records[FINE_GRID])
    rows = []
    for name in UNLEARNED:
        bandwidths = tables.labels(name, "bandwidth_deg")
        for grid, codes in {"12x12, the paper's": coarse, "fine": fine}.items():
            narrowest = describe_median(codes.share(name, bandwidths == bandwidths.min()), ".0%")
            rows.append((grid, name, *_medians(codes, name), narrowest))
    header = (
        "Frequency grid",
        "Dictionary",
        "PSNR (dB)",
        "Sparseness",
        "Non-zeros in the narrowest band",
    )
    explanation = (
        "The authors sample each envelope on the atom's own 12x12 grid, where narrow bands pick up "
        "stray frequencies. The control samples it finely and then cuts the atom out."
    )
    table = Table("control", header, rows, f"Medians over the same {len(fine.images)} images.")
    return Section("Control: the frequency grid", [explanation, table])


def _gap_check(arms: dict[str, Tables], controls: Tables) -> Section:
    factor = controls.facts["protocol"]["check_factor"]
    rows, paragraphs = [], []
    for title, tables in arms.items():
        loose, tight = vary(tables, tables.records[TIGHT])
        for name, tol in tables.facts["tols"].items():
            psnr, sparseness = (
                np.mean(tight.values(name, column) - loose.values(name, column))
                for column in ("psnr", "sparseness")
            )
            gaps = f"{tol:g}", f"{factor * tol:g}"
            rows.append((title, name, *gaps, f"{psnr:+.2f}", f"{sparseness:+.5f}"))
        changed = [
            f'"{statement}"'
            for statement, test in paper_claims().items()
            if test(loose, ON_A_SUBSET).holds != test(tight, ON_A_SUBSET).holds
        ]
        paragraphs.append(
            f"{title}, {len(tight.images)} images were also coded to a tighter gap. On these, it "
            f"changes the outcome of {'; '.join(changed) or 'no claim'}."
        )
    header = ("Protocol", "Dictionary", "Gap", "Tighter gap", "Change in PSNR", "In sparseness")
    table = Table("gap-check", header, rows, "Means. PSNR is in dB.")
    return Section("Check: the solver's tolerance", [*paragraphs, table])
