"""Find the inputs in folders, and account for every other file there."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from striate.errors import InputError, SkippedFilesWarning
from striate.images.formats import IMAGE_SUFFIXES, foreign_format
from striate.runtime.defaults import SCALES_NAME, SUMMARY_NAME
from striate.storage.atomic import PathLike

_NAMED_IN_A_LINE = 10


class Sought(NamedTuple):
    """Which of a folder's files are inputs.

    Attributes:
        name: In the plural, for messages.
        suffixes: In lower case.
        companion_suffixes: Of files that belong to an input of the same stem.
    """

    name: str
    suffixes: tuple[str, ...]
    companion_suffixes: tuple[str, ...] = ()


IMAGES = Sought("images", (*IMAGE_SUFFIXES, ".npy"))


@dataclass(frozen=True)
class InputFile:
    """A file that a user gave, or that lies under a folder that they gave.

    Attributes:
        path: As the user would write it.
        relative: Its path below `folder`.
        folder: The folder that was given, or else the file's own.
    """

    path: Path
    relative: Path
    folder: Path


@dataclass(frozen=True)
class Listing:
    """What lies in the inputs, apart from hidden names.

    Attributes:
        files: Those to read, each once, in order.
        foreign: Data of another kind than was sought, or in formats that we do not read.
        others: All the rest, such as notes.
    """

    files: list[InputFile] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)

    @property
    def skipped(self) -> list[Path]:
        """Every file that is not read."""
        return self.foreign + self.others

    def describe_skipped(self) -> str:
        """One line that counts the skipped files and names the first of them."""
        names = []
        for path in self.skipped[:_NAMED_IN_A_LINE]:
            kind = foreign_format(path)
            names.append(f"{path} ({kind.name})" if kind else str(path))
        if (more := len(self.skipped) - len(names)) > 0:
            names.append(f"and {more} more")
        count = f"{len(self.skipped)} file{'' if len(self.skipped) == 1 else 's'}"
        return f"skipped {count} of other formats: {', '.join(names)}"


Inputs = Iterable[PathLike] | PathLike | Listing


def list_inputs(inputs: Inputs, output: Path | None = None, sought: Sought = IMAGES) -> Listing:
    """Search folders to any depth, through links.

    Args:
        inputs: Files, which are taken whatever their names, and folders.
        output: A folder of results, which is passed over where it lies inside an input.
        sought: What to take from the folders.

    Returns:
        Everything that was found.
    """
    if isinstance(inputs, Listing):
        return inputs
    listing, seen = Listing(), set()
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    for source in map(Path, sources):
        if source.is_dir():
            found = _list_folder(source, output, sought)
        else:
            found = Listing([InputFile(source, Path(source.name), source.parent)])
        listing.foreign.extend(found.foreign)
        listing.others.extend(found.others)
        for file in found.files:
            if file.path.absolute() not in seen:
                seen.add(file.path.absolute())
                listing.files.append(file)
    return listing


def find_signals(inputs: Inputs, sought: Sought = IMAGES) -> list[InputFile]:
    """The files of `list_inputs`, with a warning if data in other formats lies among them."""
    listing = list_inputs(inputs, sought=sought)
    if listing.foreign and not isinstance(inputs, Listing):  # whoever made a listing has seen it
        warnings.warn(listing.describe_skipped(), SkippedFilesWarning, stacklevel=3)
    return listing.files


def files_under(folder: Path) -> list[Path]:
    """Every file that is not hidden, to any depth and through links; and any unreadable folder."""
    return sorted(_walk(folder, {folder.resolve()}))


def _list_folder(folder: Path, output: Path | None, sought: Sought) -> Listing:
    listing = Listing()
    is_also_output = output is not None and output.resolve() == folder.resolve()
    visited = {folder.resolve(), *([output.resolve()] if output else [])}
    paths = sorted(_walk(folder, visited))
    stems = {path.with_suffix("") for path in paths if _is_input(path, sought)}
    for path in paths:
        is_companion = (
            path.suffix.lower() in sought.companion_suffixes and path.with_suffix("") in stems
        )
        if _is_input(path, sought):
            listing.files.append(InputFile(path, path.relative_to(folder), folder))
        elif foreign_format(path):
            listing.foreign.append(path)
        elif not (is_companion or (is_also_output and _is_result(path))):
            listing.others.append(path)
    if not listing.files:
        skipped = f"; {listing.describe_skipped()}" if listing.skipped else ""
        raise InputError(f"{folder} holds no {sought.name} and no .npy arrays{skipped}")
    return listing


def _is_input(path: Path, sought: Sought) -> bool:
    # A folder comes here only if it cannot be listed. Reading it then fails, with the cause.
    return (path.name.lower().endswith(sought.suffixes) and not _is_result(path)) or path.is_dir()


def _is_result(path: Path) -> bool:
    return path.suffix == ".npz" or path.name in (SUMMARY_NAME, SCALES_NAME)


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """The files under `folder`. A folder that links lead to twice is listed once."""
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError:
        yield folder
        return
    for path in sorted(entries, key=lambda entry: (entry.is_symlink(), entry)):
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            yield from _walk(path, visited)
