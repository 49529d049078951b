#!/bin/sh
# Installs torch for the Python given as $1: a CPU build where there is no GPU, because PyPI's own
# is a CUDA build of several GB. TORCH_INDEX names an index to use instead. Further arguments go
# to `pip install`.
set -eu
python=$1
shift
wanted=$(grep '^torch==' "$(dirname "$0")/portable.txt" | cut -d' ' -f1)

if [ -n "${TORCH_INDEX:-}" ]; then
    exec "$python" -m pip install "$@" --index-url "$TORCH_INDEX" "$wanted"
fi
if ! nvidia-smi >/dev/null 2>&1; then
    echo "No GPU: looking for a CPU build of torch."
    "$python" -m pip install "$@" "$wanted+cpu" 2>/dev/null && exit
    "$python" -m pip install "$@" --retries 1 --timeout 20 \
        --index-url https://download.pytorch.org/whl/cpu "$wanted" && exit
    echo "Found none, so taking PyPI's build. Set TORCH_INDEX to name an index."
fi
exec "$python" -m pip install "$@" "$wanted"
