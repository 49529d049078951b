#!/usr/bin/env bash
# Runs the README's Jazzy route, and then the tests, on a stand-in for Ubuntu 24.04's Python.
# Usage: test_jazzy.sh FOLDER [PYTEST ARGUMENTS]. A second run uses what FOLDER already holds.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
requirements=$checkout/requirements
folder=$(realpath -m "$1")
shift

# Ubuntu's Python and its compiled libraries. Torch is here because PyPI's is a CUDA build of several GB.
conda_packages=(
    python=3.12 pip=24.0 setuptools=68.1.2 packaging=24.0 numpy=1.26.4 scipy=1.11.4
    pinocchio=3.8 coal-python=3.0.1 pytorch-cpu=2.13
)

step() { printf '\n== %s\n' "$1"; }
fail() { echo "error: $1" >&2; exit 2; }

claim_folder() {
    if [ ! -e "$folder/recipe" ] && [ -n "$(ls -A "$folder" 2>/dev/null)" ]; then
        fail "$folder holds files that this script did not write: set JAZZY_DIR to a new folder."
    fi
    mkdir -p "$folder"
    touch "$folder/recipe"
}

build_system() {
    local recipe
    recipe=$(echo "${conda_packages[@]}" | cat - "$requirements"/{ubuntu-24.04,jazzy,jazzy-constraints}.txt)
    [ "$(cat "$folder/recipe")" = "$recipe" ] && return
    command -v micromamba >/dev/null || fail "micromamba is not on the PATH: install it."
    : >"$folder/recipe"
    rm -rf "$folder/system" "$folder/env"
    micromamba create --quiet --yes --prefix "$folder/system" --override-channels --channel conda-forge \
        "${conda_packages[@]}"
    "$folder/system/bin/python" -m pip install --quiet -r "$requirements/ubuntu-24.04.txt"
    echo "$recipe" >"$folder/recipe"
}

# Installs into the environment without replacing the libraries whose versions are under test.
install_beside() {
    grep -iE '^(numpy|opencv|pillow|pytest|pyyaml|scipy)' "$requirements/ubuntu-24.04.txt" >"$folder/kept.txt"
    pip install --quiet -c "$folder/kept.txt" -c "$requirements/jazzy-constraints.txt" "$@"
}

expect_status() {
    local wanted=$1 status=0
    shift
    "$@" || status=$?
    [ "$status" = "$wanted" ] || fail "$* ended with $status, where $wanted was expected."
}

step "Ubuntu 24.04's Python, in $folder"
claim_folder
build_system

step "The README's route"
rm -rf "$folder/workspace"
mkdir -p "$folder/workspace/src"
ln -s "$checkout" "$folder/workspace/src/kinema4d_ros"
cd "$folder/workspace"
"$folder/system/bin/python" -m venv --system-site-packages "$folder/env"
set +u # the scripts that are sourced read unset variables
. "$folder/env/bin/activate"
pip install --quiet -r src/kinema4d_ros/requirements/jazzy.txt
python -m colcon build --packages-select kinema4d_ros
. install/setup.bash
kinema4d=$folder/workspace/install/kinema4d_ros/lib/kinema4d_ros/kinema4d # what `ros2 run` starts

step "Verdicts from files"
PYTHONPATH=$checkout/test:$PYTHONPATH python - <<'PYTHON'
from pathlib import Path

from cells import TALL, observe, path, write_capture

from kinema4d_ros.formats.plans import write_plan

write_capture(Path("capture"), observe(TALL))
write_plan(Path("clear.yaml"), path((-0.15, 0, 0.25)))
write_plan(Path("hit.yaml"), path((0.1, 0, 0.12)))
PYTHON
expect_status 0 "$kinema4d" predict capture --trajectory clear.yaml --out clear
expect_status 1 "$kinema4d" predict capture --trajectory hit.yaml --out hit

step "Verdicts from the node, on PyPI's builds of Jazzy"
install_beside -r <(grep '^ros-' "$requirements/portable.txt") cmake==3.28.3
export AMENT_PREFIX_PATH=$AMENT_PREFIX_PATH:$folder/env
"$kinema4d" demo --out demo
python - <<'PYTHON'
import json
from pathlib import Path

for plan, wanted in (("clear", "safe"), ("knock_over", "unsafe")):
    status = json.loads(Path(f"demo/{plan}.verdict.json").read_text())["status"]
    assert status == wanted, f"The node calls the plan '{plan}' {status}."
PYTHON

step "The tests"
python - >extras.txt <<'PYTHON'
from importlib.metadata import requires

from packaging.requirements import Requirement

for needed in map(Requirement, requires("kinema4d_ros")):
    if needed.marker and any(needed.marker.evaluate({"extra": e}) for e in ("tensorrt", "train", "dev")):
        print(f"{needed.name}{needed.specifier}")
PYTHON
install_beside -r extras.txt
cd "$checkout"
# -P keeps the checkout off the import path, so that the installed package is the one tested.
OMP_NUM_THREADS=1 python -P -m pytest "$@"
