#!/usr/bin/env bash
# Run the core tests in a clean environment, with the core and the [dask] extra at the lowest
# versions that pyproject.toml allows. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/env"

"$scratch/env/bin/python" > "$scratch/lowest.txt" <<'PYTHON'
import re, tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["dask"] + extras["torch"]:
    name, lowest = re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement).groups()
    print(f"{name}=={lowest}")
PYTHON
grep -E '^(hypothesis|pytest|sporco)==' constraints.txt >> "$scratch/lowest.txt"
# scikit-learn and SPORCO give the tests their independent answers. Torch is not installed.
"$scratch/env/bin/pip" install --quiet --no-compile --only-binary :all: \
    --constraint "$scratch/lowest.txt" ".[dask]" hypothesis pytest scikit-learn sporco

need_torch=(classification lista nn reproduce restoration)
need_torch+=(model/test_spike_and_slab.py test_documentation.py test_formats.py test_manual.py test_package.py)
need_torch+=(cli/test_events.py recordings/test_files.py recordings/test_tables.py) # or the [recordings] extra
need_torch+=(cli/test_recording_folders.py) # the [recordings] extra
# Old libraries use names that the newest of their own dependencies deprecate.
"$scratch/env/bin/pytest" tests "${need_torch[@]/#/--ignore=tests/}" --without-torch \
    -W ignore::DeprecationWarning -p no:cacheprovider "$@"
