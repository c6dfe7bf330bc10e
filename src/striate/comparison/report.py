"""The report of a comparison, from its records alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.analysis import mean_interval
from striate.analysis.dirac_laplacian import FEWEST_NONZEROS
from striate.comparison import figures, galleries
from striate.comparison.bands import scale_bands
from striate.comparison.conventions import FAIR, Convention, describe_interval, describe_median
from striate.comparison.tables import Tables
from striate.plotting.document import Content, Plot, Section, Table, write_report
from striate.storage.atomic import PathLike
from striate.storage.records import load_records
from striate.storage.tables import write_csv

_IMAGE_COLUMNS = (
    "image",
    "dictionary",
    "psnr",
    "sparseness",
    "nnz",
    "gap",
    "scale",
    "baseline",
    "follows_label",
    "follows_fit",
)
_MEANS = "Means over images, with their 95% intervals."
_MEDIANS = "Medians over images."


class _Column(NamedTuple):
    heading: str
    figure: str
    form: str


def draw_report(folder: PathLike) -> Path:
    """Write the figures, tables and `report.html` of the finished comparison in `folder`."""
    report = Report(Tables(load_records(folder, "compare")), FAIR)
    path = write_report(folder, "Dictionaries compared", report.summary(), [], report.sections())
    report.write_image_table(folder)
    return path


@dataclass(frozen=True)
class Report:
    """The parts of a report, which the paper's reproduction shares."""

    tables: Tables
    convention: Convention

    def summary(self) -> str:
        facts, count = self.tables.facts, len(self.tables.images)
        preprocessing = facts["preprocessing"]["name"] if facts["preprocessing"] else "none"
        is_periodic = facts.get("boundary") == "periodic"
        edges = "a periodic boundary" if is_periodic else "zeros beyond the edges"
        sentences = [
            f"Images: {count}. Every dictionary has the same preprocessing ({preprocessing}) and "
            f"penalty ({facts['penalty']:g}), with {edges}.",
            "PSNR is that of the preprocessed image.",
            *self.tables.notes,
        ]
        if not count:
            sentences.append("No image could be used, so there is nothing to compare.")
        return " ".join(sentences)

    def sections(self, citations: Mapping[str, str] | None = None) -> list[Section]:
        """Those that have anything to say. `citations` adds a paper's figures to the headings."""
        parts = {
            "Uncertainty in the images and in the atoms": self._uncertainty,
            "PSNR and sparseness": self._performance,
            "Use of orientations and bandwidths": self._usage,
            "Use by scale": self._scales,
            "Pruning": self._pruning,
            "Distribution of the coefficients": self._distribution,
            "PSNR against non-zeros, over penalties": self._sweep,
            "Does bandwidth follow the image?": self._bandwidth_and_spread,
        }
        sections = []
        for heading, part in parts.items() if self.tables.images else ():
            if citations and heading in citations:
                heading = f"{heading} ({citations[heading]})"
            if items := part():
                sections.append(Section(heading, items))
        if left_out := [(row["image"], row["reason"]) for row in self.tables.facts["left_out"]]:
            table = Table("left-out", ("Image", "Reason"), left_out, "They count in no figure.")
            sections.append(Section("Images left out", [table]))
        return sections

    def write_image_table(self, folder: PathLike, stem: str = "images") -> None:
        """A row for each image and dictionary, too many for the page."""
        rows = [
            [*(row[column] for column in _IMAGE_COLUMNS), row["nnz"] / row["positions"]]
            for row in self.tables.records.tables.get("codes", [])
        ]
        header = [*_IMAGE_COLUMNS, "nonzeros_per_pixel"]
        write_csv(Path(folder) / "tables" / f"{stem}.csv", header, rows)

    @property
    def _pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.tables.names, 2))

    @property
    def _test_caption(self) -> str:
        return (
            "Mean of first minus second, image by image, with its 95% interval; "
            f"then {self.convention.test_name}, two-sided."
        )

    def _uncertainty(self) -> list[Content]:
        tables = self.tables
        patches: Content = (
            "The first image has too few patches of 32x32 with any contrast to show their "
            "orientations."
        )
        if tables.records["patches"][0]["patches"]:
            caption = "Histograms of oriented gradients, where they spread least and most."
            patches = Plot("patches", galleries.patches(tables), caption)
        atoms_caption = "The atoms, and the coefficients of the image above."
        fits_caption = (
            f"A log-Gabor fit to every atom. It is good if it explains "
            f"{tables.facts['good_fit']:.0%} of the energy. A window of 12 pixels cannot resolve "
            "bandwidths under about 10 degrees."
        )
        return [
            patches,
            Plot("dictionaries", galleries.dictionaries(tables), atoms_caption),
            Plot("atom-fits", figures.atom_fits(tables), fits_caption),
        ]

    def _performance(self) -> list[Content]:
        tables, convention = self.tables, self.convention
        psnr = _Column("PSNR (dB)", "psnr", ".2f")
        sparsity = _Column(
            convention.sparsity_name, convention.sparsity_column, f".{convention.sparsity_digits}f"
        )
        columns = [psnr, sparsity, _Column("Non-zeros", "nnz", ",.0f")]
        rows = [
            (name, *self._medians(name, columns), f"{tables.values(name, 'gap').max():.3f}")
            for name in tables.names
        ]
        header = ("Dictionary", *(column.heading for column in columns), "Largest gap")
        caption = "One point for each image; dashed lines are medians."
        return [
            Plot("performance", figures.performance(tables, convention), caption),
            Table("medians", header, rows, _MEDIANS),
            self._tests("tests", [psnr, sparsity]),
        ]

    def _usage(self) -> list[Content]:
        tables = self.tables
        items: list[Content] = []
        shown = []
        for name in tables.names:
            is_labelled = self._is_labelled(name)
            if not tables.values(name, "usage").any():
                items.append(f"{name} has no non-zero coefficient at this penalty.")
            elif not is_labelled.any():
                items.append(f"{name} has no atom with an orientation and a bandwidth.")
            else:
                shown.append(name)
                if not is_labelled.all():
                    share = np.nanmean(tables.share(name, ~is_labelled))
                    items.append(
                        f"{name}: {(~is_labelled).sum()} of {len(is_labelled)} atoms, with "
                        f"{share:.0%} of the non-zeros, fit no log-Gabor and are not shown."
                    )
        if shown:
            grids_caption = "Non-zeros by label. White cells have no atom."
            densities_caption = (
                "Smoothed density over orientation, use by bandwidth, and sparseness by bandwidth, "
                f"where 1 is unused. {_MEANS}"
            )
            items += [
                Plot("usage", figures.usage_grids(tables, shown), grids_caption),
                Plot("usage-densities", figures.usage_densities(tables, shown), densities_caption),
            ]
        return items

    def _scales(self) -> list[Content]:
        tables = self.tables
        names, rows = [], []
        for name in tables.names:
            scales = scale_bands(tables.labels(name, "frequency"))
            if len(scales) > 1 and self._is_labelled(name).any():
                names.append(name)
                rows += [(name, scale.name, *self._use_of(name, scale.atoms)) for scale in scales]
        if not names:
            return []
        header = (
            "Dictionary",
            "Cycles per pixel",
            "Atoms",
            "Non-zeros per pixel",
            "Share of non-zeros",
            "Bandwidth in use (degrees)",
        )
        caption = f"Smoothed density over orientation, within each scale. {_MEANS}"
        return [
            Table("scales", header, rows, _MEANS),
            Plot("usage-by-scale", figures.usage_by_scale(tables, names), caption),
        ]

    def _use_of(self, name: str, atoms: np.ndarray) -> list[str]:
        tables = self.tables
        usage = tables.values(name, "usage")[:, atoms]
        counts = usage.sum(axis=1)
        bandwidths = tables.labels(name, "bandwidth_deg")[atoms]
        in_use = usage @ bandwidths / np.where(counts > 0, counts, np.nan)
        return [
            str(atoms.sum()),
            _describe_mean(counts / tables.values(name, "positions"), ".4f"),
            _describe_mean(tables.share(name, atoms), ".1%"),
            _describe_mean(in_use, ".1f"),
        ]

    def _pruning(self) -> list[Content]:
        tables = self.tables
        curves = figures.pruning(tables, self.convention)
        items: list[Content] = [Plot("pruning", curves, "Medians and quartiles over images.")]
        if self._pairs:
            items.append(self._pruning_tests())
        caption = "What the coefficients carry, without the low-pass and contrast maps."
        items.append(Plot("reconstructions", galleries.reconstructions(tables), caption))
        if any(example["bands"] for example in tables.records["examples"]):
            caption = "The coefficients of the narrowest and of the widest band, by label."
            items.append(Plot("bands", galleries.extreme_bands(tables), caption))
        else:
            items.append("No dictionary has more than one bandwidth, so there are no bands to map.")
        return items

    def _pruning_tests(self) -> Table:
        rows = []
        for first, second in self._pairs:
            cells = [
                f"{test.difference.mean:+.2f}, {self.convention.describe_p(test)}"
                if test
                else "too few images"
                for test in self.tables.compare_pruned(first, second)
            ]
            rows.append((f"{first} - {second}", *cells))
        header = ("Cut-off", *(f"{cutoff:g}" for cutoff in self.tables.facts["cutoffs"]))
        caption = f"Mean difference in PSNR (dB), and {self.convention.test_name}."
        return Table("pruning-tests", header, rows, caption)

    def _distribution(self) -> list[Content]:
        tables = self.tables
        if not any(np.isfinite(tables.values(name, "scale")).any() for name in tables.names):
            return [f"No code has the {FEWEST_NONZEROS} non-zeros that a fit needs."]
        columns = [
            _Column("B", "scale", ".3g"),
            _Column("A0", "baseline", ".2g"),
            _Column("Kolmogorov-Smirnov distance", "distance", ".3g"),
            _Column("That of a Gaussian in its place", "gaussian_distance", ".3g"),
        ]
        rows = [(name, *self._medians(name, columns)) for name in tables.names]
        header = ("Dictionary", *(column.heading for column in columns))
        caption = (
            "Maximum-likelihood fits of (1 - A0) exp(-|x| / B) + A0 to the non-zeros; "
            f"curves of up to {figures.MOST_CURVES} images."
        )
        return [
            Plot("dirac-laplacian", figures.dirac_laplacian(tables), caption),
            Table("dirac-laplacian", header, rows, _MEDIANS),
            self._tests("dirac-laplacian-tests", columns[:2]),
        ]

    def _sweep(self) -> list[Content]:
        tables = self.tables
        swept = tables.rows("sweep", tables.names[0])
        if not swept:
            return ["No sweep over penalties was asked for."]
        penalties = ", ".join(f"{penalty:g}" for penalty in swept[0]["penalty"])
        caption = f"Means over {len(swept)} images with 95% intervals, at penalties {penalties}."
        items: list[Content] = [Plot("sweep", figures.sweep(tables), caption)]
        rows = []
        for first, second in self._pairs:
            test = tables.compare_at_equal_nonzeros(first, second)
            rows.append((f"{first} - {second}", self.convention.describe(test)))
        if rows:
            header = ("Pair", "PSNR at equal non-zeros per pixel (dB)")
            items.append(Table("equal-sparseness", header, rows, self._test_caption))
        return items

    def _bandwidth_and_spread(self) -> list[Content]:
        tables = self.tables

        def correlation(name: str, column: str) -> str:
            values = tables.values(name, column)
            if np.isfinite(values).any():
                return describe_interval(mean_interval(values))
            return "undefined: no bandwidths that vary, or under 8 patches in an image"

        rows = [
            (name, correlation(name, "follows_label"), correlation(name, "follows_fit"))
            for name in tables.names
        ]
        header = ("Dictionary", "By label", "By log-Gabor fit")
        caption = (
            "Spearman's correlation, within each image, between a patch's orientation spread and "
            f"the mean bandwidth of the atoms used in it. {_MEANS}"
        )
        items: list[Content] = [Table("bandwidth-correlation", header, rows, caption)]
        if any(np.isfinite(tables.values(name, "follows_fit")).any() for name in tables.names):
            items.append(Plot("bandwidth-by-spread", figures.bandwidth_by_spread(tables), _MEANS))
        return items

    def _is_labelled(self, name: str) -> np.ndarray:
        orientations = self.tables.labels(name, "orientation_deg")
        return np.isfinite(orientations) & np.isfinite(self.tables.labels(name, "bandwidth_deg"))

    def _medians(self, name: str, columns: Sequence[_Column]) -> list[str]:
        return [
            describe_median(self.tables.values(name, column.figure), column.form)
            for column in columns
        ]

    def _tests(self, stem: str, columns: Sequence[_Column]) -> Content:
        if not self._pairs:
            return "With one dictionary there is no pair to test."
        rows = []
        for first, second in self._pairs:
            row = [f"{first} - {second}"]
            for column in columns:
                test = self.tables.compare(first, second, column.figure)
                row.append(self.convention.describe(test, f"+{column.form}"))
            rows.append(row)
        header = ("Pair", *(column.heading for column in columns))
        return Table(stem, header, rows, self._test_caption)


def _describe_mean(values: np.ndarray, form: str) -> str:
    """With its interval, if there are enough values for one."""
    finite = values[np.isfinite(values)]
    if interval := mean_interval(finite):
        return describe_interval(interval, form)
    return format(finite.mean(), form) if finite.size else "undefined"
