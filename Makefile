PYTHON ?= python3
VENV ?= .venv
RKNN ?= .rknn
JETSON := .tools/jetson
RK3588 := .tools/rk3588
ARM := .tools/arm
LIBRARY_TESTS := tests/config tests/models/backends tests/runtime tests/vision \
	tests/video/test_files.py tests/stages/test_heads.py tests/models/test_families.py \
	tests/web/test_api.py tests/web/test_parts.py tests/video/test_certificates.py
WHOLE_DAEMON := tests/daemon/test_end_to_end.py::test_two_rtsp_cameras_raise_alarms_at_the_broker
# The arguments of each `pip install` in the board guide.
GUIDE := sed -n 's|^sudo /opt/edged/bin/pip install ||p' docs/guides/board.md
# Tests start hundreds of processes, which may not be allowed to keep their bytecode.
COMPILE := -m compileall -q edged harness
CONDA := micromamba create --quiet --yes --channel conda-forge
HOME_ASSISTANT ?= .home-assistant
HOME_ASSISTANT_BASE ?= $(PYTHON)
BIN := $(VENV)/bin

# Footage and weights for tests and benchmarks. Without them, the tests that need them skip.
export EDGED_TEST_DATA ?= $(abspath ../shared)

.PHONY: demo test test-quick test-boards boards test-arm aarch64 lint benchmark simulator screenshot check-home-assistant wheel clean

demo: $(VENV)/installed
	$(BIN)/edged demo

# Many tests wait for cameras and brokers, so four workers pay even on two cores.
test: $(VENV)/installed-dev
	$(BIN)/python $(COMPILE)
	$(BIN)/pytest -n 4 --dist worksteal

test-quick: $(VENV)/installed-dev
	$(BIN)/python $(COMPILE)
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow"

# What the board guide installs: Python 3.12 and av 19 on an RK3588, 3.10 and NumPy 1 on a Jetson.
boards: $(RK3588)/installed $(JETSON)/installed

test-boards: boards
	$(RK3588)/bin/python $(COMPILE) && $(JETSON)/bin/python $(COMPILE)
	$(RK3588)/bin/python -m pytest -q -n 3 --dist worksteal -m "not slow"
	$(JETSON)/bin/python -m pytest -q -n 3 --dist worksteal -m "not slow" $(LIBRARY_TESTS)
	$(JETSON)/bin/python -m pytest -q $(WHOLE_DAEMON)

test-arm: $(VENV)/installed-dev $(ARM)/installed
	ARM_PREFIX=$(abspath $(ARM)) $(BIN)/pytest -s tests/arm/check.py

# Every dependency has a wheel for the boards, whose oldest glibc is 2.35.
aarch64: $(VENV)/installed-dev
	for python in 3.10 3.12; do \
		$(BIN)/uv pip compile --quiet --system-certs pyproject.toml --extra tflite --extra rknn \
			--python $(BIN)/python --python-version $$python --only-binary :all: \
			--python-platform aarch64-manylinux_2_35 >/dev/null || exit; \
	done

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.speed

simulator: $(VENV)/installed-dev $(RKNN)/installed
	$(BIN)/python -m benchmarks.conversion --toolkit $(RKNN)

screenshot: $(VENV)/installed-dev
	$(BIN)/python docs/screenshot.py

check-home-assistant: $(VENV)/installed-dev $(HOME_ASSISTANT)/installed
	HOME_ASSISTANT_PYTHON=$(HOME_ASSISTANT)/bin/python $(BIN)/pytest tests/home_assistant/check.py

wheel: $(VENV)/installed
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

clean:
	rm -rf $(VENV) $(HOME_ASSISTANT) $(RKNN) .tools .*_cache build dist edged-demo

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# trackeval asks for OpenCV's desktop build, which would replace the headless one and needs libGL.
$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps trackeval
	touch $@

$(RKNN)/installed: edged/tools/convert/requirements.txt
	$(PYTHON) -m venv $(RKNN)
	$(RKNN)/bin/pip install --quiet --requirement $<
	$(RKNN)/bin/pip install --quiet --no-deps rknn-toolkit2==2.5.0
	touch $@

$(RK3588)/installed: pyproject.toml docs/guides/board.md
	$(CONDA) --prefix $(abspath $(RK3588)) python=3.12 pip
	$(GUIDE) | grep rknn | xargs $(RK3588)/bin/pip install --quiet '.[test]' playwright
	$(RK3588)/bin/pip install --quiet --no-deps trackeval
	$(RK3588)/bin/python -c 'import av; assert int(av.__version__.split(".")[0]) >= 19'
	touch $@

# pip is told that the kernel is a Jetson's, and onnxruntime's CPU build stands in for NVIDIA's.
$(JETSON)/installed: pyproject.toml docs/guides/board.md
	$(CONDA) --prefix $(abspath $(JETSON)) python=3.10 pip
	$(GUIDE) | sed -n 's|~/onnxruntime_gpu.*|onnxruntime|p' | \
		PYTHONPATH=harness/fakes/tegra xargs $(JETSON)/bin/pip install --quiet '.[test]'
	$(JETSON)/bin/pip install --quiet --no-deps trackeval
	$(JETSON)/bin/python -c 'import numpy; assert numpy.__version__.startswith("1.")'
	touch $@

$(ARM)/installed: $(VENV)/installed-dev
	$(CONDA) --prefix $(abspath $(ARM)) --platform linux-aarch64 python=3.11
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --python-version 3.11 \
		--python-platform aarch64-manylinux_2_35 --only-binary :all: \
		--target $(ARM)/lib/python3.11/site-packages --requirements pyproject.toml \
		--extra rknn --extra test
	touch $@

$(HOME_ASSISTANT)/installed: tests/home_assistant/requirements.txt
	$(HOME_ASSISTANT_BASE) -m venv $(HOME_ASSISTANT)
	$(HOME_ASSISTANT)/bin/pip install --quiet --requirement $<
	touch $@
