#!/usr/bin/env bash
# For tests/hil: a TensorRT that builds engines with no GPU, and an environment like a JetPack 6 board's.
set -euo pipefail

pip=(.venv/bin/pip --quiet --disable-pip-version-check)
"${pip[@]}" install tensorrt-rtx cuda-bindings uv

# Wheels must exist for both JetPacks: Ubuntu 22.04 with Python 3.10, and 24.04 with 3.12.
for target in "3.10 aarch64-manylinux_2_35" "3.12 aarch64-manylinux_2_39"; do
    read -r python platform <<<"$target"
    .venv/bin/uv pip compile --quiet --python .venv/bin/python --python-version "$python" --python-platform "$platform" \
        --only-binary :all: hil/requirements.txt >/dev/null
done

if ! command -v micromamba >/dev/null; then
    echo "micromamba is missing, so the test of the agent on Python 3.10 will be skipped."
    exit
fi
[ -x .venv/agent/bin/python ] || micromamba create --yes --quiet --prefix "$PWD/.venv/agent" -c conda-forge python=3.10 pip
"${pip[@]}" --python .venv/agent/bin/python install -r hil/requirements.txt
"${pip[@]}" --python .venv/agent/bin/python install --no-deps --editable .
