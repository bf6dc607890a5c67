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
    echo "micromamba is missing, so the tests of the board's install will be skipped."
    exit
fi
# JetPack 6's system Python, and the environment that its venv module makes.
jetpack=(pip==22.0.2 setuptools==59.6.0)
[ -x .venv/jetpack/bin/python ] || micromamba create --yes --quiet --prefix "$PWD/.venv/jetpack" -c conda-forge python=3.10 pip
"${pip[@]}" --python .venv/jetpack/bin/python install "${jetpack[@]}" wheel==0.37.1 packaging==21.3
.venv/jetpack/bin/python -m venv --clear --system-site-packages --without-pip .venv/board
"${pip[@]}" --python .venv/board/bin/python install --ignore-installed "${jetpack[@]}"

# The manual's own commands, and its check from outside the clone.
board=$PWD/.venv/board
sed -n 's|^sudo /opt/testbed/bin/pip install|.venv/board/bin/pip install --quiet|p' docs/hil.md | bash -e
(cd / && "$board/bin/testbed" hil check --tracker ossl --frames 10)
rm -rf build
"$board/bin/pip" install --quiet --no-deps --editable .  # so that the tests run the code as it is edited
