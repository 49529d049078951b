# `make demo` and `make test` need Python 3.11 to 3.13 with its headers, make and a C++ compiler.
PYTHON ?= python3
# Name a package index to take torch from, or leave it to requirements/install_torch.sh.
TORCH_INDEX ?=
# `make test-jazzy` keeps its environment here, and gives pytest these arguments.
JAZZY_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kinema4d_ros/jazzy
PYTEST_ARGS ?= --numprocesses 2 --dist loadfile -m "not slow"
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# .venv has its own ROS, which one sourced in this shell would shadow.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH RMW_IMPLEMENTATION
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: demo test test-fast test-slow test-jazzy kernels lint setup clean

demo: setup
	$(BIN)/kinema4d demo

test: lint kernels
	$(PYTEST) -m "not slow"

test-fast: kernels
	$(PYTEST) -m "not slow and not lengthy"

test-slow: kernels
	$(PYTEST) -m slow

# Compile once, not once in each worker.
kernels: setup
	$(BIN)/python -c "import kinema4d_ros.pipeline.warmup as w, kinema4d_ros as k; w.warm_up(k.load_model())"

test-jazzy:
	bash requirements/test_jazzy.sh "$(JAZZY_DIR)" $(PYTEST_ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed
	@$(BIN)/python -m kinema4d_ros.ros.portable

.venv/installed: setup.py requirements/portable.txt
	$(PYTHON) -m venv .venv
	TORCH_INDEX="$(TORCH_INDEX)" sh requirements/install_torch.sh $(BIN)/python
	$(BIN)/python -m pip install --constraint requirements/portable.txt --editable ".[demo,tensorrt,train,dev]"
	touch $@

clean:
	rm -rf .venv build dist kinema4d_demo *.egg-info
