"""Every public name documents its arguments and its result, and what it returns is public too."""

import dataclasses
import functools
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import pytest

PACKAGES = [
    "striate",
    "striate.analysis",
    "striate.classification",
    "striate.images",
    "striate.lista",
    "striate.nn",
    "striate.restoration",
]
# What a code keeps in order to decode and prune itself. Users reach it through methods alone.
INTERNAL_FIELDS = {
    "striate.Code": {
        "lowpass",
        "contrast",
        "misfit",
        "restored_misfit",
        "residual",
        "background_map",
        "roughness",
    }
}


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "striate"


def exported():
    """Our functions and classes, by their public names."""
    for package in PACKAGES:
        module = import_module(package)
        for name in module.__all__:
            if is_ours(value := getattr(module, name)):
                yield f"{package}.{name}", value


def members(cls):
    """The public methods and properties that a class has from our own code."""
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        found |= {name: value for name, value in vars(base).items() if not name.startswith("_")}
    for name, value in found.items():
        function = getattr(value, "__func__", value)  # of a static or class method
        if isinstance(value, property | functools.cached_property) or (
            inspect.isfunction(function) and is_ours(function)
        ):
            yield name, function


EXPORTED = dict(exported())
CLASSES = {name: value for name, value in EXPORTED.items() if inspect.isclass(value)}
MEMBERS = {f"{owner}.{name}": v for owner, cls in CLASSES.items() for name, v in members(cls)}
FUNCTIONS = {name: v for name, v in (EXPORTED | MEMBERS).items() if inspect.isfunction(v)}


def documented(value, *sections):
    """The names that these sections of a docstring describe."""
    names = set()
    for section in sections:
        if body := re.search(rf"^{section}:\n((?:    .*\n?|\n)+)", inspect.getdoc(value), re.M):
            for entry in re.findall(r"^    \*{0,2}(\w+(?:, \w+)*):", body[1], re.M):
                names.update(entry.split(", "))
    return names


def arguments(function):
    return set(inspect.signature(function).parameters) - {"self", "cls"}


def fields(cls):
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls) if not field.name.startswith("_")}
    return set(getattr(cls, "_fields", ()))


def classes_in(annotation):
    if inspect.isclass(annotation):
        yield annotation
    for part in typing.get_args(annotation):
        yield from classes_in(part)


def returned_annotations():
    """Of all that a user gets from a function, a property or a documented attribute."""
    for name, value in (FUNCTIONS | MEMBERS).items():
        function = getattr(value, "fget", None) or getattr(value, "func", value)
        yield name, typing.get_type_hints(function).get("return")
    for name, cls in CLASSES.items():
        hints = typing.get_type_hints(cls) if fields(cls) else {}
        for field in documented(cls, "Attributes") & hints.keys():
            yield f"{name}.{field}", hints[field]


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_is_on_the_api_page(package):
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    assert set(import_module(package).__all__) - set(re.findall(r"`(\w+)", page)) == set()


def test_every_public_name_has_a_docstring():
    assert len(EXPORTED | MEMBERS) > 150
    assert [name for name, value in (EXPORTED | MEMBERS).items() if not value.__doc__] == []


def test_every_function_documents_exactly_its_arguments():
    wrong = {
        name: arguments(f) ^ documented(f, "Args") for name, f in FUNCTIONS.items() if f.__doc__
    }
    assert {name: names for name, names in wrong.items() if names} == {}


def test_every_function_documents_its_result():
    silent = [
        name
        for name, function in FUNCTIONS.items()
        if inspect.signature(function).return_annotation is not None
        and not re.search(r"^(Returns|Yields):$", inspect.getdoc(function) or "", re.M)
    ]
    assert silent == []


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_documents_its_arguments_or_fields(name):
    cls = CLASSES[name]
    expected = fields(cls) - INTERNAL_FIELDS.get(name, set())
    # A result's constructor is not for users, so its attributes are documented instead.
    if not expected and is_ours(cls.__init__) and not documented(cls, "Attributes"):
        expected = arguments(cls.__init__)
    assert expected - documented(cls, "Args", "Attributes") == set()


def test_every_returned_type_is_exported():
    hidden = {
        name: cls.__qualname__
        for name, annotation in returned_annotations()
        for cls in classes_in(annotation)
        if is_ours(cls) and cls not in CLASSES.values()
    }
    assert hidden == {}
