# `make demo` and `make test` need Python 3.11 to 3.13 with its headers, make and a C++ compiler.
PYTHON ?= python3
# Name a package index to take torch from, or leave it to requirements/install_torch.sh.
TORCH_INDEX ?=
# `make test-jazzy` keeps its environment here, and gives pytest these arguments.
JAZZY_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kinema4d_ros/jazzy
PYTEST_ARGS ?= --numprocesses 2 --dist loadfile -m "not slow"
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
INSTALL := $(BIN)/python -m pip install --no-compile --constraint requirements/portable.txt --editable
# The kernels compile on one core, which leaves the others to the messages.
BUILD := --no-print-directory --jobs 2 warm-up messages

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# .venv has its own ROS, which one sourced in this shell would shadow.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH RMW_IMPLEMENTATION
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE
# Few of the installed modules are ever imported, so Python byte-compiles them on first use and not pip.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-slow test-jazzy kernels lint setup messages warm-up clean

demo: .venv/demo-built
	$(BIN)/kinema4d demo

test: lint kernels
	$(PYTEST) -m "not slow"

test-fast: kernels
	$(PYTEST) -m "not slow and not lengthy"

test-slow: kernels
	$(PYTEST) -m slow

# Compile once, not once in each worker.
kernels: .venv/installed
	@$(MAKE) $(BUILD)

test-jazzy:
	bash requirements/test_jazzy.sh "$(JAZZY_DIR)" $(PYTEST_ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed messages
ifdef PYTHONDONTWRITEBYTECODE
# This shell's Python saves no bytecode, so outside make it would compile torch at every start.
	$(BIN)/python -c "import compileall; compileall.compile_dir('.venv/lib', quiet=2, workers=0)"
endif

messages: .venv/demo-installed
	@$(BIN)/python -m kinema4d_ros.ros.portable

warm-up: .venv/demo-installed
	$(BIN)/python -c "import kinema4d_ros.pipeline.warmup as w, kinema4d_ros as k; w.warm_up(k.load_model())"

# Each stamp is written last, so a step that fails or is interrupted runs again.
.venv/demo-installed: setup.py requirements/portable.txt
	$(PYTHON) -m venv .venv
	TORCH_INDEX="$(TORCH_INDEX)" sh requirements/install_torch.sh $(BIN)/python --no-compile
	$(INSTALL) ".[demo]"
	touch $@

.venv/demo-built: .venv/demo-installed
	@$(MAKE) $(BUILD)
	touch $@

.venv/installed: .venv/demo-installed
	$(INSTALL) ".[demo,tensorrt,train,dev]"
	touch $@

clean:
	rm -rf .venv build dist kinema4d_demo *.egg-info
