"""Queries on the records of a comparison."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from striate.analysis import Comparison, compare_samples
from striate.storage.records import Records, Row, Rows

FIGURES = ("psnr", "nonzeros_per_pixel", "nnz", "gap", "scale", "baseline")


class _Curve(NamedTuple):
    """One image's codes over penalties, in order of their non-zeros."""

    log_nonzeros: np.ndarray
    psnr: np.ndarray


@dataclass(frozen=True)
class Tables:
    """The records of a finished comparison. `name` is always a dictionary's."""

    records: Records

    @property
    def facts(self) -> Row:
        return self.records["study"][0]

    @property
    def names(self) -> list[str]:
        return self.facts["dictionaries"]

    @property
    def images(self) -> list[str]:
        return [row["image"] for row in self.rows("codes", self.names[0])]

    @property
    def notes(self) -> list[str]:
        return self.facts.get("notes", [])

    def with_codes(self, rows: Rows) -> "Tables":
        """The same study, with other rows in the place of its codes."""
        return Tables(Records(self.records.settings, self.records.tables | {"codes": rows}))

    def rows(self, table: str, name: str) -> Rows:
        return self.records.tables.get(table, Rows()).where(dictionary=name)

    def values(self, name: str, column: str, table: str = "codes") -> np.ndarray:
        """A column as floats, with NaN for what is undefined.

        Each column of sparseness has a twin of `nonzeros_per_pixel`, which unlike the fraction of
        zeros does not depend on the number of atoms.
        """
        if column.endswith("nonzeros_per_pixel"):
            twin = column.replace("nonzeros_per_pixel", "sparseness")
            per_pixel = (1 - self.values(name, twin, table)) * len(self.rows("atoms", name))
            return per_pixel.round(10)  # so that equal counts tie exactly
        return np.array([row.get(column) for row in self.rows(table, name)], float)

    def labels(self, name: str, label: str) -> np.ndarray:
        """One for each atom, or NaN."""
        return self.values(name, label, table="atoms")

    def share(self, name: str, atoms: np.ndarray) -> np.ndarray:
        """Each image's share of non-zeros that falls on the atoms of a mask."""
        usage = self.values(name, "usage")
        totals = usage.sum(axis=1)
        return usage[:, atoms].sum(axis=1) / np.where(totals > 0, totals, np.nan)

    def compare(self, first: str, second: str, column: str) -> Comparison | None:
        return compare_samples(self.values(first, column), self.values(second, column))

    def compare_pruned(self, first: str, second: str) -> list[Comparison | None]:
        """Of the PSNRs, at each cut-off."""
        per_cutoff = (self.values(name, "pruned_psnr").T for name in (first, second))
        return [compare_samples(*samples) for samples in zip(*per_cutoff, strict=True)]

    def compare_at_equal_nonzeros(self, first: str, second: str) -> Comparison | None:
        """Of the sweep's PSNRs, each image at the middle of the non-zeros that both cover."""
        firsts, seconds = [], []
        for one, other in zip(self._curves(first), self._curves(second), strict=True):
            if min(len(one.psnr), len(other.psnr)) < 2:
                continue
            low = max(one.log_nonzeros[0], other.log_nonzeros[0])
            high = min(one.log_nonzeros[-1], other.log_nonzeros[-1])
            if low < high:
                firsts.append(np.interp((low + high) / 2, one.log_nonzeros, one.psnr))
                seconds.append(np.interp((low + high) / 2, other.log_nonzeros, other.psnr))
        return compare_samples(firsts, seconds)

    def _curves(self, name: str) -> list[_Curve]:
        all_nonzeros = self.values(name, "nonzeros_per_pixel", table="sweep")
        all_psnrs = self.values(name, "psnr", table="sweep")
        curves = []
        for nonzeros, psnr in zip(all_nonzeros, all_psnrs, strict=True):
            order = [place for place in nonzeros.argsort() if nonzeros[place] > 0]
            curves.append(_Curve(np.log(nonzeros[order]), psnr[order]))
        return curves
