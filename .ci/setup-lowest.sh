#!/usr/bin/env bash
# For tests/test_lowest_bounds.py: Python 3.10, with the oldest version of each dependency that pyproject.toml allows.
set -euo pipefail

if [ ! -x .venv/jetpack/bin/python ]; then
    echo "setup-hil.sh made no Python 3.10, so the test of the lowest bounds will be skipped."
    exit
fi
.venv/bin/uv venv --quiet --clear --python .venv/jetpack/bin/python .venv/lowest
.venv/bin/uv pip install --quiet --python .venv/lowest/bin/python --resolution lowest-direct --editable ".[viewer]"
