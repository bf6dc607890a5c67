#!/usr/bin/env bash
# The stock AirSim clients, for tests/airsim/test_stock_clients.py. Each gets an environment of its own, because their
# transports both install a module named msgpackrpc, and airsim's needs a msgpack from before 1.0.
set -euo pipefail

environment() {
    .venv/bin/python -m venv ".venv/$1"
    ".venv/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# airsim's setup.py imports the package, so what that needs has to be there first. Its helpers need NumPy below 2.3.
environment airsim "numpy<2.3" msgpack-rpc-python setuptools wheel
.venv/airsim/bin/pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps airsim==1.8.1
environment cosysairsim cosysairsim==3.5.0
