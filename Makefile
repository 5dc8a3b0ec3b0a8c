PYTHON ?= python3
BIN := .venv/bin
ECOSYSTEM_BIN := .venv-ecosystem/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --quiet --durations 8 --numprocesses 2 --dist loadfile --ignore tests/ecosystem
GPU_TESTS := $(addprefix tests/,prior gp ensemble inference regression)

.PHONY: demo test test-unit test-slow lint notebooks ecosystem gpu

demo: .venv/library
	$(BIN)/cmde demo

# The workers, the notebooks and both environments share one compilation cache. Its keys include
# the version of jaxlib.
test test-unit test-slow ecosystem: export JAX_COMPILATION_CACHE_DIR = $(abspath .pytest_cache/jax)
test test-unit test-slow ecosystem: export JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS = 0.2
test test-unit test-slow ecosystem: export OPENBLAS_NUM_THREADS = 1
# Compilation is most of their time. Fewer LLVM passes shorten it by about a sixth, and the older
# fusion emitters by a third. XLA aborts on a flag that its version lacks, so that one is probed.
EMITTER_FLAG = $(shell XLA_FLAGS=--xla_cpu_use_fusion_emitters=false $(BIN)/python -c \
	"import jax; jax.devices('cpu'); print('--xla_cpu_use_fusion_emitters=false')" 2>/dev/null)
test test-unit test-slow ecosystem: export XLA_FLAGS = --xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true $(EMITTER_FLAG)

test: .venv/tools
	$(PYTEST) -m "not slow"

test-slow: .venv/tools
	$(PYTEST) -m slow

test-unit: .venv/tools
	$(PYTEST) -m "not integration"

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/mkdocs build --quiet --strict

# The tests skip if a peer cannot be imported, so the first command makes that a failure.
ecosystem: .venv-ecosystem/ready
	$(ECOSYSTEM_BIN)/python -c "import doubleml, dowhy, econml"
	$(ECOSYSTEM_BIN)/pytest --quiet tests/ecosystem

# PYTHON must have the test extra, and a JAX that detects the GPU.
gpu:
	$(PYTHON) -c "import jax; print(jax.devices('gpu')[0].device_kind)"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m pytest --quiet $(GPU_TESTS)
	$(PYTHON) -m benchmarks.speed steps kernels engines rows predictions --peers $(PYTHON) --plot gpu.png

notebooks: .venv/tools
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute --inplace notebooks/*.ipynb notebooks/studies/*.ipynb

.venv/library: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# neural-tangents is installed without its dependencies, which include the unused TensorFlow.
.venv/tools: .venv/library
	$(INSTALL) --editable '.[test]'
	$(INSTALL) --no-deps neural-tangents frozendict
	touch $@

# DoWhy requires an older SciPy, so the peers have their own environment, with every other pin of
# constraints.txt. The tests import few of its modules, so --no-compile saves time.
.venv-ecosystem/ready: pyproject.toml constraints.txt tests/ecosystem/requirements.txt
	$(PYTHON) -m venv .venv-ecosystem
	grep -v '^scipy==' constraints.txt > .venv-ecosystem/constraints.txt
	$(ECOSYSTEM_BIN)/python -m pip install --quiet --no-compile --editable . \
		--constraint .venv-ecosystem/constraints.txt --requirement tests/ecosystem/requirements.txt
	touch $@
