PYTHON ?= python3
BIN := .venv/bin
OPENGL := libegl1 libgl1 libgl1-mesa-dri libegl-mesa0
# Some images forbid Python's bytecode cache, and each of the tests' hundreds of processes would parse every file again.
unexport PYTHONDONTWRITEBYTECODE
HAS_OPENGL := $(BIN)/python -c "from testbed.render.context import open_context; open_context()" 2>/dev/null

.PHONY: setup opengl compiled demo test lint bench

setup: compiled

compiled: .venv/dev opengl
	$(BIN)/testbed compile

demo: .venv/core opengl
	$(BIN)/testbed run scenarios/night_chase.yaml

test: setup
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/peers/ready .venv/crazyflow/ready
	$(BIN)/python benchmarks/render_speed.py --peers .venv/peers/bin/python
	$(BIN)/python benchmarks/render_env.py frames --peers .venv/peers/bin/python
	$(BIN)/python benchmarks/follow_speed.py --peers .venv/crazyflow/bin/python
	$(if $(CLIPS),$(BIN)/python benchmarks/tracker_footage.py $(CLIPS),@echo "For NanoTrack, give CLIPS and TESTBED_MODELS.")
	$(if $(RESULTS),$(BIN)/pip install -q --no-deps got10k && $(BIN)/pip install -q matplotlib shapely six wget fire)
	$(if $(RESULTS),$(BIN)/python benchmarks/eval_scoring.py $(LABELS) $(RESULTS),@echo "For got10k, give LABELS and RESULTS.")

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]" "torch==2.13.0"
	touch .venv/core $@

# The peers have environments of their own, since PyFlyt holds numpy back and JAX needs a new one.
.venv/peers/ready: | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install -q PyFlyt mujoco
	touch $@

.venv/crazyflow/ready: | $(BIN)/python
	$(PYTHON) -m venv .venv/crazyflow
	.venv/crazyflow/bin/pip install -q crazyflow
	touch $@

opengl: .venv/core
	@$(HAS_OPENGL) || { \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo "sudo -n"); \
	  command -v apt-get >/dev/null && $$sudo apt-get update -qq && $$sudo apt-get install -y -qq $(OPENGL) && $(HAS_OPENGL); \
	} || { echo "Headless OpenGL is missing. On Debian or Ubuntu, run: sudo apt-get install -y $(OPENGL)"; exit 3; }
