PYTHON ?= python3
VENV ?= .venv
RKNN ?= .rknn
JETPACK := .tools/jetpack
LIBRARY_TESTS := tests/config tests/models/backends tests/runtime tests/vision \
	tests/video/test_files.py tests/stages/test_heads.py tests/models/test_families.py \
	tests/web/test_api.py tests/web/test_parts.py \
	tests/daemon/test_end_to_end.py
HOME_ASSISTANT ?= .home-assistant
HOME_ASSISTANT_BASE ?= $(PYTHON)
BIN := $(VENV)/bin

# Footage and weights for tests and benchmarks. Without them, the tests that need them skip.
export EDGED_TEST_DATA ?= $(abspath ../shared)

.PHONY: demo test test-quick test-jetpack aarch64 lint benchmark simulator screenshot check-home-assistant wheel clean

demo: $(VENV)/installed
	$(BIN)/edged demo

# Many tests wait for cameras and brokers, so four workers pay even on two cores.
test: $(VENV)/installed-dev
	$(BIN)/pytest -n 4 --dist worksteal

test-quick: $(VENV)/installed-dev
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow"

# What meets av, NumPy or onnxruntime, on Python 3.10 with the versions that JetPack 6 can have.
test-jetpack: $(JETPACK)/installed
	$(JETPACK)/bin/python -m pytest -n 4 --dist worksteal $(LIBRARY_TESTS)

# Every dependency has a wheel for the boards, whose oldest glibc is 2.35.
aarch64: $(VENV)/installed-dev
	for python in 3.10 3.12; do \
		$(BIN)/uv pip compile --quiet --native-tls pyproject.toml --extra tflite --extra rknn \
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

$(JETPACK)/installed: pyproject.toml .ci/jetpack6.txt
	micromamba create --quiet --yes --prefix $(abspath $(JETPACK)) --channel conda-forge python=3.10 pip
	$(JETPACK)/bin/pip install --quiet --constraint .ci/jetpack6.txt --editable '.[test]'
	$(JETPACK)/bin/pip install --quiet --no-deps trackeval
	touch $@

$(HOME_ASSISTANT)/installed: tests/home_assistant/requirements.txt
	$(HOME_ASSISTANT_BASE) -m venv $(HOME_ASSISTANT)
	$(HOME_ASSISTANT)/bin/pip install --quiet --requirement $<
	touch $@
