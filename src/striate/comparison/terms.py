"""Put dictionaries on equal terms, so that only the shapes of their atoms tell them apart."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.errors import InputError
from striate.model.dictionary import LABELS, Dictionary, DictionaryLike, as_dictionary
from striate.model.gabor_fit import has_stale_labels, refit_labels
from striate.model.preprocessing import Preprocessing

_DEAD_NORM = 1e-3  # relative to the largest atom's
_NORM_TOLERANCE = 1e-4
_COPY_CORRELATION = 1 - 1e-6


class Entrants(NamedTuple):
    dictionaries: dict[str, Dictionary]
    notes: list[str]  # what was changed, in words


def by_name(
    sources: Mapping[str, DictionaryLike] | Iterable[DictionaryLike],
) -> dict[str, Dictionary]:
    """Load dictionaries. One without a name gets its file's stem or path, or else its number."""
    if isinstance(sources, Mapping):
        return {str(name): as_dictionary(source) for name, source in sources.items()}
    listed = [sources] if isinstance(sources, Dictionary | str | os.PathLike) else list(sources)
    dictionaries = [as_dictionary(source) for source in listed]
    paths = [
        f"dictionary {number}" if isinstance(source, Dictionary) else os.fspath(source)
        for number, source in enumerate(listed, 1)
    ]
    stems = [Path(path).stem for path in paths]
    numbered = [f"{path} ({number})" for number, path in enumerate(paths, 1)]
    names = next(each for each in (stems, paths, numbered) if len(set(each)) == len(each))
    return dict(zip(names, dictionaries, strict=True))


def on_equal_terms(
    dictionaries: Mapping[str, Dictionary],
    penalty: float | None = None,
    preprocessing: Preprocessing | str | None = None,
) -> Entrants:
    """Give all live atoms of norm 1, true labels, and the first's preprocessing and penalty."""
    if not dictionaries:
        raise InputError("give at least one dictionary")
    first = next(iter(dictionaries.values()))
    terms: dict[str, Any] = {"preprocessing": preprocessing or first.preprocessing}
    terms |= _own_penalty(first) if penalty is None else {"penalty": penalty}

    entrants = Entrants({}, [])
    for name, dictionary in dictionaries.items():
        if len(dictionary.atom_shape) != 2:
            raise InputError(f"comparing on images needs 2-D atoms, but {name} is a {dictionary}")
        if dictionary.channels != first.channels:
            raise InputError(
                f"{name} codes other channels than the first dictionary, "
                "so their PSNRs cannot be compared"
            )
        for step in (_without_dead_atoms, _with_unit_norms, _without_copies, _with_true_labels):
            dictionary, note = step(dictionary)
            if note:
                entrants.notes.append(f"{name}: {note}.")
        entrants.dictionaries[name] = dictionary.replace(**terms)
    return entrants


def _own_penalty(dictionary: Dictionary) -> dict[str, Any]:
    """The penalty under which its atoms, at norm 1, code as they did at their typical norm."""
    if dictionary.penalty is None:
        raise InputError("the first dictionary carries no penalty, so give one")
    live, _ = _without_dead_atoms(dictionary)
    norm = 1.0 if _has_unit_norms(live) else float(np.median(_norms(live)))
    return {"penalty": dictionary.penalty / norm, "relative_penalty": dictionary.relative_penalty}


def _norms(dictionary: Dictionary) -> np.ndarray:
    return np.linalg.norm(dictionary.atoms.reshape(len(dictionary), -1).astype(float), axis=1)


def _has_unit_norms(dictionary: Dictionary) -> bool:
    norms = _norms(dictionary)
    return bool((np.abs(norms[norms > 0] - 1) < _NORM_TOLERANCE).all())


def _without_dead_atoms(dictionary: Dictionary) -> tuple[Dictionary, str]:
    """Scaling to norm 1 would turn what is next to nothing into atoms of noise."""
    norms = _norms(dictionary)
    is_live = norms >= _DEAD_NORM * norms.max()
    if is_live.all():
        return dictionary, ""
    note = f"{(~is_live).sum()} atoms of under a thousandth of the largest norm are left out"
    return _selected(dictionary, is_live), note


def _with_unit_norms(dictionary: Dictionary) -> tuple[Dictionary, str]:
    """A larger atom pays less penalty for the same part of an image."""
    if _has_unit_norms(dictionary):
        return dictionary, ""
    atoms, norms = dictionary.atoms, _norms(dictionary)
    # Dividing by a power of two is exact, so a bank and its double become the very same atoms.
    powers = 2.0 ** np.rint(np.log2(norms))
    divisors = np.where(np.abs(norms / powers - 1) < _NORM_TOLERANCE, powers, norms)
    scaled = atoms / divisors.reshape(-1, *[1] * (atoms.ndim - 1))
    note = f"atoms of norm {norms.min():.3g} to {norms.max():.3g} are scaled to norm 1"
    return dictionary.replace(atoms=scaled.astype(atoms.dtype)), note


def _without_copies(dictionary: Dictionary) -> tuple[Dictionary, str]:
    """Copies of an atom share its coefficient, which then counts as several non-zeros."""
    atoms = dictionary.atoms.reshape(len(dictionary), -1).astype(float)
    atoms /= np.maximum(_norms(dictionary), _DEAD_NORM)[:, None]  # exactly, unless all are zero
    is_copy = np.zeros(len(atoms), bool)
    for number in range(1, len(atoms)):
        is_copy[number] = np.abs(atoms[:number] @ atoms[number]).max() > _COPY_CORRELATION
    if not is_copy.any():
        return dictionary, ""
    return _selected(dictionary, ~is_copy), f"{is_copy.sum()} copies of other atoms are left out"


def _selected(dictionary: Dictionary, atoms: np.ndarray) -> Dictionary:
    per_atom = {name: getattr(dictionary, name) for name in ("atoms", *LABELS)}
    kept = {name: values[atoms] for name, values in per_atom.items() if values is not None}
    return dictionary.replace(**kept)


def _with_true_labels(dictionary: Dictionary) -> tuple[Dictionary, str]:
    fitted = refit_labels(dictionary)
    if dictionary.orientation_deg is None or dictionary.bandwidth_deg is None:
        return fitted, "it has no labels, so they come from a log-Gabor fit to each atom"
    if has_stale_labels(dictionary, fitted):
        return fitted, "its labels do not describe its atoms, so a log-Gabor fit replaces them"
    return dictionary, ""
