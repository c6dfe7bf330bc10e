"""The records of a run, as the sets of codes on which the claims are judged."""

from dataclasses import dataclass
from typing import NamedTuple

from striate.comparison.tables import Tables
from striate.reproduce.banks import LEARNED, UNLEARNED
from striate.storage.records import Records, Rows

PUBLISHED = "published-"  # begins the name of each table of the published protocol
TIGHT = "tight"
FINE_GRID = "control"
CONVERGED_CROPS = "converged-crops"
EARLY_CROPS = "early-crops"


class Change(NamedTuple):
    """One of our controls, made alone to the published protocol."""

    table: str
    words: str
    banks: tuple[str, ...]  # those that it replaces; with none, it is the boundary that changes


CHANGES = (
    Change("unit-norm", "atoms of norm 1", UNLEARNED),
    Change("zero-boundary", "a zero boundary", ()),
    Change("our-learner", "learning the dictionaries anew", LEARNED),
)


class Variation(NamedTuple):
    """The codes of the same few images, before and after one change."""

    before: Tables
    after: Tables


@dataclass(frozen=True)
class Evidence:
    """A run of 0.1.0 has `controls` alone."""

    records: Records

    @property
    def controls(self) -> Tables:
        return Tables(self.records)

    @property
    def has_published(self) -> bool:
        return PUBLISHED + "codes" in self.records.tables

    @property
    def published(self) -> Tables:
        tables = {
            name.removeprefix(PUBLISHED): rows
            for name, rows in self.records.tables.items()
            if name.startswith(PUBLISHED)
        }
        return Tables(Records({}, tables))

    def changes(self) -> dict[str, Variation]:
        """Each control alone, by its words."""
        published, variations = self.published, {}
        for change in CHANGES:
            before, after = vary(published, self.records[change.table])
            ours = Rows(row for row in self.records["atoms"] if row["dictionary"] in change.banks)
            atoms = _replacing_banks(published.records["atoms"], ours)
            after = Tables(Records({}, after.records.tables | {"atoms": atoms}))
            variations[change.words] = Variation(before, after)
        return variations

    def convergence(self) -> Variation:
        """From the authors' unfinished codes to converged ones."""
        return Variation(
            self.published.with_codes(self.records[EARLY_CROPS]),
            self.published.with_codes(self.records[CONVERGED_CROPS]),
        )


def vary(tables: Tables, changed: Rows) -> Variation:
    """On the images of `changed`. Dictionaries that it lacks keep their codes."""
    images = set(changed.distinct("image"))
    before = Rows(row for row in tables.records["codes"] if row["image"] in images)
    after = _replacing_banks(before, changed)
    return Variation(tables.with_codes(before), tables.with_codes(after))


def _replacing_banks(rows: Rows, replacements: Rows) -> Rows:
    names = replacements.distinct("dictionary")
    return Rows([*(row for row in rows if row["dictionary"] not in names), *replacements])
