#!/usr/bin/env bash
# Install striate into a clean environment outside the checkout, make it read-only, and run its main jobs: first
# without extras, then with them. Installs a wheel built from the checkout, or the URL given (git+file://localhost/...).
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv env

source=${1:-}
if [ -z "$source" ]; then
    env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    source=file://$(echo "$scratch"/dist/*.whl)
fi

install() {
    chmod -R u+w env
    env/bin/pip install --quiet --no-compile --only-binary :all: --constraint "$checkout/constraints.txt" "$1 @ $source"
    chmod -R a-w env
}

striate() {
    local limited=()
    if [ "$(id -u)" = 0 ]; then limited=(setpriv --bounding-set=-dac_override); fi  # or root would ignore the modes
    (cd home && "${limited[@]}" env -u XDG_CACHE_HOME HOME="$PWD" PYTHONPYCACHEPREFIX="$PWD/pyc" "$scratch/env/bin/striate" "$@")
}

mkdir home
install striate
cp env/lib/*/site-packages/striate/images/samples/astronaut.jpg home/
striate encode astronaut.jpg --penalty 0.2 -o codes
find home/.cache -name "*.nbi" | grep -c .  # kernels were cached outside the package
striate show codes/astronaut.npz -o picture.png
striate compare astronaut.jpg -d natural --penalty 1 --sweep-images 0 -o comparison
(striate denoise astronaut.jpg -o clean.png 2>&1 || true) | grep -F "needs the [torch] extra"

install "striate[torch,dask,recordings]"
striate denoise astronaut.jpg --sigma 5 -o clean.png
striate deblur astronaut.jpg --psf 1 -o sharp.png
PYTHONPYCACHEPREFIX=home/pyc env/bin/python - <<'PYTHON'
import numpy as np

rng = np.random.default_rng(0)
spikes = np.convolve(rng.random(12_000) < 0.005, np.hanning(11), "same")
np.savetxt("home/trace.csv", spikes + rng.normal(0, 0.1, 12_000), header="volts", comments="")
PYTHON
striate events trace.csv --rate 200 --duration 0.2 --atoms 1 -o events.csv
test "$(wc -l < home/events.csv)" -gt 40
