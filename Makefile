PYTHON ?= python3
BIN := .venv/bin
TEST := -m pytest -q -n 2 -p no:randomly -p no:benchmark
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo demo-all test test-slow test-oldest lint kernels gpu-check wheelhouse gpu-rehearsal

# Records this machine, gates it, and shows it beside a Titan X. `demo` takes one convolution
# and one SGD step, and `demo-all` the example suite's whole default selection.
demo: SELECTION := -k "1x96x54x54 or 768x768-float32"
demo demo-all: .venv/examples
	$(BIN)/pytest $(SELECTION) --gpuperf-update --baseline=local
	$(BIN)/pytest $(SELECTION) --gpuperf --baseline=local
	$(BIN)/pytest $(SELECTION) --gpuperf --baseline=titanx --gpuperf-no-strict

test: .venv/dev
	$(BIN)/python $(TEST) -m "not slow" tests

test-slow: .venv/dev
	$(BIN)/python $(TEST) -m slow tests

test-oldest: .venv-oldest/oldest
	.venv-oldest/bin/python $(TEST) $(addprefix tests/test_,$(addsuffix .py, \
		accuracy causes corpus decision device_contract files reports timer)) \
		tests/test_profiling.py::test_opencl_kernels_copies_and_waits \
		tests/test_benchmark.py::test_a_suite_is_measured_whether_or_not_its_plugin_is_there[False] \
		tests/test_benchmark.py::test_unittest_methods_expected_errors_and_codspeeds_options \
		tests/test_gating.py::test_a_regression_is_an_ordinary_failure \
		tests/test_against.py::test_paired_verdicts_leave_the_working_tree_alone \
		tests/test_usage.py::test_a_project_keeps_its_own_baseline_option_and_fixtures

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The example suite's CUDA and Triton kernels, with no GPU. Add OPTIONS=--gpuperf-update to record them.
kernels: .venv/dev
	$(BIN)/pytest -q --gpuperf --gpuperf-strict --baseline=kernels -m compiled example_suite/test_kernels.py $(OPTIONS)

# With whichever Python has CuPy and PyTorch. It needs no network. STAGES may name some stages.
gpu-check:
	$(PYTHON) -m gpu_check $(STAGES)

# What must travel to a GPU machine with no network. Set WHEELS_FOR to that machine's Python.
WHEELS_FOR ?= 3.12
wheelhouse:
	$(PYTHON) -m gpu_check.luggage $(WHEELS_FOR)

# The stages on the CPU, from a copy with no .git, no network and no installed plugin.
gpu-rehearsal: .venv/dev
	scripts/rehearse_gpu_check.sh $(STAGES)

.venv/examples .venv/dev: .venv/%: requirements/%.txt requirements/examples.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement $< --editable '.[pocl]'
	scripts/ensure_opencl.sh .venv
	touch $@

.venv-oldest/oldest: requirements/oldest.txt pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --requirement $< --editable '.[pocl]'
	scripts/ensure_opencl.sh .venv-oldest
	touch $@
