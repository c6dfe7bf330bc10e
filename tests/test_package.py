import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported_names():
    """The dotted name of everything that the source imports from other libraries."""
    names = set()
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {
        name for name in names if name.split(".")[0] not in {"striate", *sys.stdlib_module_names}
    }


def test_what_is_imported_is_declared_and_opencv_is_not():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = " ".join(
        project["dependencies"] + extras["torch"] + extras["dask"] + extras["recordings"]
    )
    declared = set(re.findall(r"[a-z][\w-]+", requirements))
    providers = packages_distributions()
    for module in {name.split(".")[0] for name in imported_names()}:
        assert declared & {name.lower().replace("_", "-") for name in providers[module]}, module
    assert "opencv" not in requirements


def test_nothing_private_is_imported_from_torch_or_scikit_learn():
    names = [name for name in imported_names() if name.startswith(("torch", "sklearn"))]
    assert names
    assert [name for name in names if "._" in name] == []


def test_importing_and_help_load_nothing_heavy():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "striate", "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in printed.stderr.splitlines()}
    assert "encode" in printed.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "torch", "matplotlib"}


def test_help_and_introspection_work_without_torch():
    program = """
import pydoc
from importlib.machinery import PathFinder
# As if it were not installed. A None in sys.modules would trip SciPy.
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
import striate
from striate import *
assert hasattr(striate, "denoise") and "encode_files" in pydoc.plain(pydoc.render_doc(striate))
try:
    denoise([[0.0]])
except ImportError as error:
    print(error)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs the [torch] extra" in printed.stdout, printed.stderr
