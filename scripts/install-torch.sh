#!/bin/sh
# Install the pinned torch with the given pip. On Linux, PyPI's build brings gigabytes of CUDA,
# so take a local wheel if pip has one, and otherwise PyTorch's own CPU build.
# Set TORCH_INDEX to choose another build, such as one for a GPU.
set -eu
pip=$1
pin=$(grep '^torch==' constraints.txt)
if [ -n "${TORCH_INDEX:-}" ]; then
    "$pip" install --quiet --index-url "$TORCH_INDEX" "$pin"
elif ! "$pip" install --quiet --no-index --no-deps "$pin" 2>/dev/null; then
    "$pip" install --quiet --no-deps --index-url https://download.pytorch.org/whl/cpu "$pin"
fi
